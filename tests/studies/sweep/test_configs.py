import csv
import re

import pytest

from ffcv_dsbias import DsbError, sweep, train, write
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.report.runs.paper import PaperFigures
from ffcv_dsbias.studies.sweep.expand import expand
from ffcv_dsbias.studies.sweep.settings import load_settings

from support import REPOSITORY, fill_folder, manual, real

PAPERS_SIX = ["yfcc", "cc", "datacomp", "wit", "laion", "imagenet"]
ROWS = {
    **{"triples": 20, "more_sources": 4, "architectures": 5, "model_size": 6},
    **{"training_size": 8, "augmentation": 12, "corruptions": 9, "pseudo": 8, "imagenet_v2": 1},
    **{"cues": 8, "xray_views": 12, "xray_augmentation": 12, "xray_ablations": 7},
    **{"cross_mae": 7, "cross_moco": 7},
}


def rows_of(config, overrides=None, estimate=False):
    return expand(load_settings(config, overrides or {}), estimate)


def at_full_scale(config):
    images = config.data.n or (8000 if "imagenetv2" in config.data.sources else 1_000_000)
    images = 80_000 if "nih" in config.data.sources else images
    images //= len(config.data.sources) if config.data.pool else 1
    counts = dict.fromkeys(config.data.classes, images)
    return {"synthetic": False, "train_images": counts, "variants": {"imagenet": "ImageNet-21K"}}


@pytest.mark.parametrize("name", ROWS)
def test_each_of_the_papers_figures_has_a_run_that_is_its_experiment(name):
    rows, table = rows_of(name), REPOSITORY / "train" / f"{name}.csv"
    figures = [PaperFigures(table).beside(row.asked, at_full_scale(row.asked)) for row in rows]
    assert len(rows) == ROWS[name]
    assert sum(map(bool, figures)) == len(table.read_text().splitlines()) - 1
    differences = {text for figure in figures if figure for text in figure["differences"]}
    assert all(text.endswith("are ours") or text.startswith("their code") for text in differences)


def test_table_2_is_copied_as_the_paper_has_it():
    lines = real("../papers/dataset-bias.txt").read_text().splitlines()
    ticked = [line.split("\t") for line in lines if "✓" in line]
    theirs = [
        ("+".join(name for name, tick in zip(PAPERS_SIX, cells, strict=False) if tick), cells[-1])
        for cells in ticked
    ]
    tables = (REPOSITORY / f"train/{name}.csv" for name in ("triples", "more_sources"))
    ours = [row for path in tables for row in csv.DictReader(path.read_text().splitlines())]
    assert [(row["data.sources"], row["accuracy"]) for row in ours] == theirs


def test_the_papers_figure_needs_its_sources_and_names_what_differs():
    def beside(overrides, **about):
        config = load_config("convnext_ycd", overrides)
        return PaperFigures(REPOSITORY / "train/triples.csv").beside(
            config, at_full_scale(config) | about
        )

    assert beside({"data.sources": "yfcc,cc,mine"}) is None and beside({}, synthetic=True) is None
    overrides = {"data.sources": "imagenet,cc,yfcc", "data.n": 200, "training.steps": 9}
    found = beside(overrides, variants={"imagenet": "ImageNet-1K"})
    assert found["accuracy"] == 0.927
    assert found["differences"] == [
        "200 training images a source, not 1,000,000",
        "training.steps 9, not 93600",
        "imagenet looks like ImageNet-1K, not the 14M images of ImageNet-21K",
    ]


@pytest.mark.parametrize(
    ("inherited", "later", "steps"),
    [
        ("training: {steps: 5}", {"sweep.grid.training.epochs": "1,2"}, [312, 624]),
        ("sweep: {grid: {training.steps: [5, 6]}}", {"training.epochs": 1}, [312]),
        ("sweep: {cases: {short: {training.steps: 5}}}", {"training.epochs": 1}, [312]),
        ("sweep: {grid: {training.epochs: [1, 2]}}", {"training.steps": 5}, [5]),
        ("sweep: {cases: {short: {training.epochs: 1}}}", {"training.steps": 5}, [5]),
    ],
)
def test_a_later_length_beats_an_inherited_one_in_a_sweep_too(tmp_path, inherited, later, steps):
    (path := tmp_path / "mine.yaml").write_text(f"extends: convnext_ycd.yaml\n{inherited}")
    assert [row.asked.training.total_steps for row in rows_of(path, later)] == steps


def test_the_model_sizes_start_at_7k():
    models = [build_model(row.asked.model.arch, 3, 32) for row in rows_of("model_size")[:2]]
    assert [round(sum(p.numel() for p in m.parameters()), -3) for m in models] == [7000, 62_000]


@pytest.mark.usefixtures("trained", "no_plots")
@pytest.mark.parametrize(
    ("name", "overrides", "count"),
    [
        ("more_sources", {"data.sources": "a,b,c,d"}, 2),
        ("architectures", {"model.arch": "test_resnet,test_vit"}, 2),
        ("model_size", {"model.arch": "convnext_w4-6-8-16_d1-1-2-1,test_convnext"}, 2),
        ("training_size", {"data.n": "4,13"}, 2),
        ("augmentation", {"data.n": 5}, 4),
        ("corruptions", {}, 9),
        ("cues", {}, 8),
        ("pseudo", {"data.n": "2,6"}, 4),
        ("imagenet_v2", {"data.sources": "a,b"}, 1),
    ],
)
def test_each_config_runs_small_on_other_sources_by_overrides(small, name, overrides, count):
    write("d", path=fill_folder(small["data.root"] / "d", 6, 9), root=small["data.root"])
    rows = sweep(name, small | overrides)
    assert [(row["status"], row["paper_accuracy"]) for row in rows] == [("done", None)] * count
    assert len({row["run"] for row in rows}) == count
    assert all((row["train_accuracy"] is None) != (name == "pseudo") for row in rows)


def test_pseudo_datasets_are_disjoint_and_can_only_be_memorised(tmp_path, tiny):
    write(
        "a",
        path=fill_folder(tmp_path / "a", 160, width=16, height=16),
        root=tmp_path,
        n=10,
        n_val=150,
    )
    tiny |= {"data.root": tmp_path, "data.sources": "a", "data.pseudo": 2, "augment.level": "none"}
    result = train("small_cpu", tiny | {"training.steps": 50, "training.learning_rate": 0.01})
    assert (result["train_accuracy"], result["converged"]) == (1, True)
    assert result["train_images"] == {"a.1": 5, "a.2": 5} and 0.37 < result["accuracy"] < 0.63
    idle = {"training.learning_rate": 0, "run.dir": tmp_path / "idle"}
    assert train("small_cpu", tiny | idle)["converged"] is False


def test_cases_axes_and_seeds_multiply_and_a_later_layer_holds_or_replaces_them(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        """
extends: augmentation.yaml
augment: {level: crop}
sweep:
  seeds: [0, 1]
  grid: {data: {n: [5, 6]}}
  cases:
    small: {model.arch: test_vit, training.learning_rate: 1e-5}
    plain:
"""
    )
    rows = rows_of(tmp_path / "mine.yaml")
    assert len(rows) == 8 and rows[3].name == "small, n=6, seed=1"
    assert {row.asked.augment.level for row in rows} == {"crop"}
    assert [row.asked.training.learning_rate for row in rows[3:5]] == [1e-5, 1e-3]
    overrides = {"data.n": "7,8,null", "training.seed": 4, "model.arch": "resnet18"}
    rows = rows_of(tmp_path / "mine.yaml", overrides | {"sweep.grid.data.sources": "a,b;b,c"})
    assert [row.name for row in rows[-2:]] == ["plain, n=unset, a+b", "plain, n=unset, b+c"]
    assert {(r.asked.model.arch, r.asked.training.seed) for r in rows} == {("resnet18", 4)}
    assert len(rows_of("augmentation", {"sweep.grid.data.n": "null"})) == 4


def test_an_estimates_model_sees_each_source_as_often_as_a_three_way_run():
    rows = rows_of("triples", estimate=True)
    (pooled,) = {row.trained for row in rows}
    assert list(pooled.data.sources) == PAPERS_SIX and len(rows) == 20
    assert pooled.training.total_steps / 6 == rows[0].asked.training.total_steps / 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep: {combination: 3}", r"Did you mean sweep\.combinations"),
        ("sweep: {combinations: 4}", "names only 3"),
        ("sweep: {combinations: 1}", "at least two"),
        ("sweep: {grid: {training.lr: [1]}}", r"Did you mean training\.learning_rate"),
        ("sweep: {grid: [data.n]}", "must hold"),
        ("sweep: {grid: {data.n: [1, x]}}", "whole number"),
        ("sweep: {grid: {run.dir: [a, b]}}", "cannot vary"),
        ("sweep: {grid: {data.corruption: [noise:3]}}", "noise:X with X from 0 to 1"),
        ("sweep: {cases: [a]}", "give each case a name"),
        ("sweep: {figures: none.csv}", "not in"),
        ("sweep: {seeds: [0]}\nsweep.seeds: 1", "given twice"),
        ("slurm: {time: '12:00'}", "HH:MM:SS"),
        ('slurm: {partition: "a\\nb"}', "without spaces"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(f"extends: rn50_ycd.yaml\n{text}\n")
    with pytest.raises(DsbError, match=message):
        rows_of(tmp_path / "mine.yaml")


def test_a_sweep_is_not_a_run_and_an_estimate_needs_combinations():
    with pytest.raises(DsbError, match="dsb sweep"):
        load_config("triples", {})
    with pytest.raises(DsbError, match=r"Give sweep\.combinations"):
        rows_of("corruptions", estimate=True)


def test_the_manual_lists_every_sweep():
    named = set(re.findall(r"`([\w.]+)`", manual()))
    assert {f"{name}.yaml" for name in ROWS} <= named
