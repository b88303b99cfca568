import pytest

from ffcv_dsbias import sweep, train
from ffcv_dsbias.studies.sweep import timing

from support import crash_at, dsb, flags_of


@pytest.fixture
def rates(monkeypatch):
    """Images a second in training and of the loader alone. The steps still run."""
    rates = {2: 8.0, timing.MAX_BATCHES_AHEAD: 100.0}
    monkeypatch.setattr(timing, "_rate", lambda counts, skip: next(counts) and rates[skip])
    return rates


def dry_run(capsys, verb, *flags, status=0):
    """Returns the table's rows by name, and all that was printed, without line breaks."""
    capsys.readouterr()
    assert dsb(verb, *flags, "--dry-run") == status
    out, err = capsys.readouterr()
    rows = [line.split() for line in out.partition("\n\n")[0].splitlines()[1:]]
    return rows, " ".join((out + err).split())


def test_a_sweep_is_projected_from_its_timing_and_nothing_is_written(small, trained, capsys, rates):
    overrides = small | {"sweep.combinations": 2, "training.eval_every": 0}
    sweep("triples", overrides | {"data.sources": "a,b"})
    size = sum(path.stat().st_size for path in small["run.dir"].glob("runs/*/*.safetensors"))
    before = sorted(small["run.dir"].parent.rglob("*"))
    del overrides["training.steps"]
    flags = [*flags_of(overrides), "--config=triples", "--sweep.grid.training.steps=2,7200"]
    (*rows, total), _ = dry_run(capsys, "sweep", *flags)
    assert [row[2] for row in rows] == ["done"] + ["pending"] * 5
    assert float(rows[-1][-2]) == 3.0 and float(total[-2]) == 9.0  # 7,200 steps of 1.5 s
    assert float(rows[-1][-1]) == pytest.approx(size / 1e6, rel=0.05)
    assert sorted(small["run.dir"].parent.rglob("*")) == before
    dry_run(capsys, "sweep", *flags, "--data.n=14", status=2)


def test_one_run_says_what_limits_it_and_leaves_nothing(tiny, capsys, rates):
    flags = flags_of(tiny | {"training.steps": 2400, "training.eval_every": 0})
    (row,), text = dry_run(capsys, "train", *flags)
    assert row[:4] == ["run", "pending", "2,400", "1.0"] and not tiny["run.dir"].exists()
    assert "The model limits the speed" in text
    assert "b has 13 training images, where the paper has 1,000,000" in text
    assert "about 738 times" in text  # 2,400 steps of 4, over 13
    rates[timing.MAX_BATCHES_AHEAD] = 8.2
    assert "The loader limits the speed" in dry_run(capsys, "train", *flags)[1]


def test_one_run_fails_every_check_that_the_real_one_would(tiny, capsys, rates, monkeypatch):
    crash_at(monkeypatch, 3, tiny)
    assert dry_run(capsys, "train", *flags_of(tiny))[0][0][1] == "started"
    fresh = {"run.dir": tiny["run.dir"].parent / "fresh"}
    for change, message in [
        ({"training.seed": 1}, "holds a different experiment"),
        (fresh | {"training.batch_size": 4097, "training.micro_batch": 128}, "cannot hold all 3"),
        (fresh | {"model.arch": "resnet_50"}, "Did you mean"),
        (fresh | {"data.sources": "a,bb"}, "Not written yet"),
    ]:
        assert message in dry_run(capsys, "train", *flags_of(tiny | change), status=2)[1]
    train("small_cpu.yaml", tiny)
    assert dry_run(capsys, "train", *flags_of(tiny))[0][0][1] == "done"


@pytest.mark.parametrize(
    ("verb", "config", "runs"), [("train", "rn50_ycd", 1), ("sweep", "triples", 20)]
)
def test_the_papers_runs_are_planned_before_their_data_exist(tmp_path, capsys, verb, config, runs):
    pytest.importorskip("submitit")
    flags = [f"--config={config}", f"--data.root={tmp_path}", "--model.arch=test_resnet"]
    rows, text = dry_run(capsys, verb, *flags)
    assert rows[-1][-2] == "?" and "dsb-write" in text
    assert f"about {185 if runs == 1 else 370} GB" in text  # 1,010,000 images of 61 KB for each

    flags += ["--assume-rate=4000", "--launcher=slurm", "--slurm.nodes=2"]
    flags += ["--slurm.gres=gpu:h100:4", "--slurm.setup=module load cuda\nexport A='b c'"]
    rows, text = dry_run(capsys, verb, *flags, "--slurm.options=--exclusive mail-type=END")
    hours = 93_600 * 4096 / 4000 / 8 / 3600
    assert float(rows[-1][-2]) == pytest.approx(runs * hours, rel=0.01) and "has 8 GPUs" in text
    for option in ("gres=gpu:h100:4", "ntasks-per-node=4", "exclusive", "mail-type=END", "nodes=2"):
        assert f"#SBATCH --{option} " in text
    assert "module load cuda export A='b c'" in text and "gpus-per-node" not in text
    assert list(tmp_path.iterdir()) == []
    assert "reads 183 GB of images at random, 128 times over" in text and "--n 1000000" in text
    assert "Set slurm.memory to 215, or data.stage_dir" in text


def test_an_estimate_is_one_run_before_its_data_exist(tmp_path, capsys):
    flags = ["--config=triples_one_gpu", f"--data.root={tmp_path}", "--model.arch=test_resnet"]
    (row,), text = dry_run(capsys, "sweep", *flags, "--estimate", "--assume-rate=2500")
    assert float(row[-2]) == pytest.approx(2 * 21_960 * 4096 / 2500 / 3600, rel=0.01)
    assert "about 40 GB" in text and "--n 100000 " in text  # 110,000 images of 61 kB for each
    flags += ["--launcher=slurm", "--slurm.memory=64", "--sweep.combinations=6"]
    rows, text = dry_run(capsys, "sweep", *flags, "--sweep.grid.data.n=1000,100000")
    assert len(rows) == 3 and "slurm.memory" not in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--assume-rate=9", "Add --dry-run"),
        ("--dry-run --assume-rate=0", "must be above 0"),
        ("--dry-run --assume-rate=nan", "must be above 0"),
        ("--slurm.gpus=2", "needs --launcher slurm"),
        ("--launcher=slurm --slurm.gpu=2", "Did you mean slurm.gpus"),
        ("--launcher=slurm --slurm.gpus=2 --slurm.gres=gpu:4", "asks for 4 GPUs"),
        ("--launcher=slurm --slurm.options=mem=9G", "set slurm.memory"),
        ("--launcher=slurm --slurm.options=job-name=x", "leave out job-name"),
        ("--launcher=slurm --slurm.options=-N2", "long options of sbatch"),
    ],
)
def test_a_flag_that_would_do_nothing_or_harm_is_refused(tiny, capsys, flags, message):
    assert dsb("train", *flags_of(tiny), *flags.split()) == 2
    assert message in capsys.readouterr().err
