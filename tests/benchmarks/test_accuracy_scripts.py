"""The benchmarks of accuracy run, at a size that measures nothing."""

import importlib

import pytest

from support import fill_folder, rows

pytestmark = pytest.mark.usefixtures("trained", "no_plots")

BRIEF = {"training.steps": 1, "training.batch_size": 8, "training.micro_batch": 8}
BRIEF |= {"data.resolution": 32, "training.precision": "fp32"}


@pytest.fixture
def datasets(run_here, tmp_path, monkeypatch):
    """Miniatures of PACS and CIFAKE. Sweeps have one run at a time."""
    samples = importlib.import_module("samples")
    monkeypatch.setattr(samples, "allowed_cores", lambda: 1)
    monkeypatch.setitem(samples.PACS_SIZES, "n", 6)
    monkeypatch.setitem(samples.PACS_SIZES, "n_val", 2)
    folders = [f"pacs/{name}" for name in samples.PACS]
    folders += [f"cifake/{split}/{name}" for split in ("train", "test") for name in samples.CIFAKE]
    for seed, folder in enumerate(folders):
        fill_folder(tmp_path / folder, 9, seed, width=32, height=32)


def test_a_curves_times_leave_out_the_earlier_validations(run_here):
    curve_of = importlib.import_module("time_to_accuracy").curve_of
    lines = [
        {"split": "train", "seconds": 10},
        {"split": "val", "seconds": 13, "accuracy": 0.5},
        {"split": "train", "seconds": 23},
        {"split": "val", "seconds": 26, "accuracy": 0.75},
    ]
    assert curve_of(lines, seconds=27) == [(13, 0.5), (24, 0.75)]


@pytest.mark.slow
def test_the_halves_of_every_control_share_no_image(run_here, datasets, tmp_path):
    figures = run_here("leaks", "--images pacs --seeds 1 --steps 1 --work work")
    assert [len(seeds) for seeds in figures["accuracies"].values()] == [1] * 4
    for control in ("alike", "unlike", "alternate"):
        halves = [rows(tmp_path / f"work/beton/{control}0{half}") for half in "ab"]
        assert len({row["sha256"] for half in halves for row in half}) == 27


def test_learning_rates_are_tuned_on_training_images(run_here, datasets, tmp_path, monkeypatch):
    optimizers = importlib.import_module("optimizers")
    monkeypatch.setattr(optimizers, "SCALE", optimizers.SCALE | BRIEF | {"training.steps": 2})
    monkeypatch.setattr(optimizers, "RATES", (0.01,))
    figures = run_here("optimizers", "--pacs pacs --seeds 1 --work work")
    assert list(figures["runs"]) == ["adamw", "adamw in stages", "muon", "muon in stages"]
    tuning = {row["sha256"] for row in rows(tmp_path / "work/beton/tuning_photo")}
    assert tuning == {row["sha256"] for row in rows(tmp_path / "work/beton/photo", "train")}
