import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.config.input_spec import InputSpec
from ffcv_dsbias.config.loading import load_config, to_yaml
from ffcv_dsbias.config.paper_recipe import departures
from ffcv_dsbias.config.schedule import learning_rate


@pytest.mark.parametrize(("name", "arch"), [("rn50", "resnet50"), ("convnext", "convnext_tiny")])
def test_the_shipped_configs_are_the_papers_recipe_from_any_folder(
    name, arch, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    config = load_config(f"{name}_ycd.yaml", {})
    assert config.input_spec(training=True) == InputSpec() and config.objective.kind == "classify"
    assert not (config.data.match or config.data.drop_duplicates or config.data.view != "plain")
    recipe = {
        "data.sources": ["yfcc", "cc", "datacomp"],
        "data.n": None,
        "data.pseudo": None,
        "data.corruption": "none",
        "data.resolution": 224,
        "data.resolution_stages": [1],
        "model.arch": arch,
        "augment.level": "full",
        "training.steps": 93_600,
        "training.batch_size": 4096,
        "training.micro_batch": 128,
        "training.seed": 0,
        "training.learning_rate": 1e-3,
        "training.final_learning_rate": 1e-6,
        "training.warmup_share": 6240 / 93_600,
        "training.weight_decay": 0.3,
        "training.beta1": 0.9,
        "training.beta2": 0.95,
        "training.label_smoothing": 0.1,
        "training.precision": "auto",
    }
    assert {key: config.experiment()[key] for key in recipe} == recipe
    assert config.run.dir == str(tmp_path / f"dsb-data/runs/{name}_ycd")
    assert departures(config, has_batch_norm=True) == []


@pytest.mark.parametrize(("steps", "warmup"), [(None, 6240), (150, 10)])
def test_the_rate_rises_to_its_peak_and_falls_by_a_cosine_at_any_length(steps, warmup):
    training = load_config("rn50_ycd.yaml", {"training.steps": steps}).training
    last = training.total_steps
    rates = [learning_rate(training, s) for s in (0, warmup - 1, (warmup + last) // 2, last)]
    assert rates == pytest.approx([0, 1e-3, (1e-3 + 1e-6) / 2, 1e-6])
    assert learning_rate(training, warmup - 2) < 1e-3 > learning_rate(training, warmup + 1)


def test_a_real_file_wins_and_can_extend_the_shipped_one_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "extends: rn50_ycd.yaml\ndata:\n  sources: [no, 007]\ntraining.learning_rate: 3e-4\n"
    (tmp_path / "rn50_ycd.yaml").write_text(text, encoding="utf-16")
    config = load_config("rn50_ycd.yaml", {"training.compile": "false", "data.n": "1e4"})
    assert (config.data.sources, config.model.arch) == (("no", "007"), "resnet50")
    assert (config.training.learning_rate, config.data.n) == (3e-4, 10_000)
    assert config.training.compile is False


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_break_spaces_lay_a_file_out_and_are_kept_inside_values(tmp_path, encoding):
    text = "extends: small_cpu\ndata:\n__root: /my_photos_# pasted\n _n:_12\nrun:\n_ dir: '/a_b'\n"
    text = text.replace("_", "\u00a0").replace("small\u00a0cpu", "small_cpu")
    (tmp_path / "mine.yaml").write_text(text, encoding)
    config = load_config(tmp_path / "mine.yaml", {})
    assert (config.data.root, config.data.n, config.run.dir) == ("/my\u00a0photos", 12, "/a\u00a0b")


def test_a_file_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("data: {root: /café}", "latin-1")
    with pytest.raises(DsbError, match="Save it as UTF-8"):
        load_config(tmp_path / "mine.yaml", {})


def test_a_saved_config_loads_as_itself_and_loads_share_no_state(tmp_path):
    config = load_config("small_cpu", {"augment.level": "none", "data.sources": "null,1"})
    (tmp_path / "config.yaml").write_text(to_yaml(config))
    assert load_config(tmp_path / "config.yaml", {}) == config
    assert load_config("small_cpu", {"training.steps": "null"}).augment.level == "full"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {bach_size: 3}", r"training\.bach_size in .*Did you mean training\.batch_size"),
        ("trainig: {seed: 3}", r"Did you mean training\.seed"),
        ("training: {lr: 3}", r"Did you mean training\.learning_rate"),
        ("training: {steps: 2.5}", "whole number"),
        ("training: {steps: '1,000'}", "without separators"),
        ("training: {steps: 1.000}", "without separators"),
        ("training: {seed: }", "whole number"),
        ("training: {learning_rate: nan}", "must be a number"),
        ("training: {epochs: 0}", "less than one step"),
        ("training: {compile: maybe}", "true or false"),
        ("training: {seed: 1}\ntraining: {steps: 2}", "line 3.*given twice"),
        ("training: {seed: 1}\ntraining.seed: 2", "given twice"),
        ("training: {seed: {a: 1}}", "must be a value"),
        ("augment: {level: heavy}", "none, crop, randaug, full"),
        ("data: {sources: [a]}", "at least two"),
        ("data: {sources: [a, a]}", "listed twice"),
        ("data:\n\tn: 3", "line 3.*indented with spaces"),
        ("format_version: 2", "Upgrade"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(f"extends: rn50_ycd.yaml\n{text}\n")
    with pytest.raises(DsbError, match=message):
        load_config(tmp_path / "mine.yaml", {})


def test_a_circle_of_extends_and_a_missing_file_are_named(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    with pytest.raises(DsbError, match="extends itself"):
        load_config(tmp_path / "a.yaml", {})
    with pytest.raises(DsbError, match=r"Did you mean rn50_ycd\.yaml"):
        load_config("rn50.yaml", {})


def test_a_path_is_unset_only_by_null(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    config = load_config("small_cpu", {"run.dir": "none", "data.root": "~"})
    assert (config.run.dir, config.data.root) == (str(tmp_path / "none"), str(tmp_path / "home"))


def test_the_later_layer_gives_the_length_whether_in_steps_or_in_epochs(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("extends: small_cpu.yaml\ntraining: {epochs: 2}")
    epoch = 1_281_167 // 64
    assert load_config(mine, {}).training.total_steps == 2 * epoch
    assert load_config(mine, {"training.steps": 7}).training.total_steps == 7
    assert load_config("small_cpu", {"training.epochs": 3}).training.total_steps == 3 * epoch


def nested_aliases(depth, width):
    value = "&a0 [x]"
    for level in range(1, depth):
        value = f"&a{level} [{value}{f', *a{level - 1}' * width}]"
    return value


@pytest.mark.parametrize(
    "value",
    [
        "[" * 600 + "]" * 600,
        nested_aliases(10, 8),
        f"{{{nested_aliases(10, 8)}: 1}}".replace("{", "{? "),
        "[&a0 [x], " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(2000)) + "]",
    ],
    ids=["deep", "wide", "as a key", "deep by aliases"],
)
def test_yaml_of_no_human_size_is_refused(tmp_path, value):
    (path := tmp_path / "c.yaml").write_text(f"data:\n  n: {value}\n")
    with pytest.raises(DsbError, match=r"c\.yaml, line 2: .*nested over 20 deep"):
        load_config(path, {})


def test_an_alias_may_repeat_a_value_but_not_hold_itself(tmp_path):
    (path := tmp_path / "c.yaml").write_text("data: {sources: &s [a, b], n: &n 5, workers: *n}")
    assert load_config(path, {}).data.workers == 5
    path.write_text("data: &d {sources: *d}")
    with pytest.raises(DsbError, match="recursive"):
        load_config(path, {})
