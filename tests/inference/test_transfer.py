"""Runs on other sources and folders, and the cross matrix. A class is a colour channel.

`first` and `second` agree on what a cat is. `swapped` calls the dog's colour a cat, and the cat's
a dog. So every accuracy is known.
"""

import csv
import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.inference import image_files
from ffcv_dsbias.runs.transfer import score_by_name
from ffcv_dsbias.studies.sweep import cross, local, slurm_task, worker

from support import class_folders, dsb, keys, pictures, put, tar_of, write_small

KEYS = {
    "model.arch": "test_resnet",
    "data.resolution": 16,
    "augment.level": "none",
    "training.steps": 30,
    "training.batch_size": 12,
    "training.learning_rate": 0.003,
    "training.device": "cpu",
    "training.precision": "fp32",
}
CLASSES = {
    "first": ("cat", "dog"),
    "second": ("Cat", "Dog", "Ant"),  # Ant is its label 0
    "swapped": ("dog", "cat"),
}


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    root = tmp_path_factory.mktemp("pets")
    for seed, (name, classes) in enumerate(CLASSES.items()):
        folder = class_folders(root / "raw" / name, 16, classes, seed)
        write_small(folder, root, name, classes=True, n_val=6 * len(classes))
    train("small_cpu", KEYS | {"data.root": root, "data.sources": "first"})
    return root


@pytest.fixture
def evaluate(pets, capsys):
    def evaluate(*words, run=pets / "runs/small_cpu"):
        capsys.readouterr()
        assert dsb("eval", run, *words) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in words else " ".join(out.split())

    return evaluate


def test_scores_by_name_have_a_known_answer():
    logits = np.array([[0, 0, 3], [0, 4, 3], [3, 0, 0], [0, 0, 3], [3, 0, 0], [9, 0, 0]])
    names = ["Z", "Z", "x", "x", "x", "new"]
    scores = score_by_name(["x", "y", "z"], logits, names, {"Z": "z", "x": "x"})
    assert scores["per_class"] == pytest.approx({"Z": 1 / 2, "x": 2 / 3})
    assert (scores["accuracy"], scores["restricted_accuracy"]) == pytest.approx((7 / 12, 5 / 6))
    assert (scores["only_in_run"], scores["only_in_target"]) == (["y"], ["new"])
    assert scores["counts"] == {"Z": [0, 1, 1], "new": [1, 0, 0], "x": [2, 0, 1]}


def test_another_source_is_scored_by_the_names_of_its_classes(evaluate):
    second, swapped = evaluate("--sources", "second,swapped", "--json")
    assert (second["accuracy"], second["only_in_target"], second["warnings"]) == (1, ["Ant"], [])
    assert swapped["accuracy"] == 0
    text = evaluate("--sources", "second")
    assert "Accuracy 100.0%" in text and "The run has no class Ant" in text
    assert "Cat for cat, Dog for dog" in text


def test_trained_images_and_other_storage_are_warned_of(pets, evaluate, tmp_path):
    root = shutil.copytree(pets, tmp_path / "moved")
    write_small(pets / "raw/first", root, "again", quality=50, n_val=0)
    text = evaluate("--sources", "again", "--split", "train", "--root", root)
    assert "no accuracy" in text and "again 12 50.0% 50.0%" in text and "has no labels" in text
    assert "not scored: 20 of again" in text and "quality 50, not 90" in text
    shutil.rmtree(root / "beton/first")
    text = evaluate("--sources", "second", "--root", root)
    assert "Accuracy 100.0%" in text and "not known whether the run trained on" in text


def test_a_run_that_names_sources_is_scored_by_source_without_its_patients(evaluate, tmp_path):
    views = {f"{patient}{view}.jpg": (patient, view) for patient in range(8) for view in "xyz"}
    folder = put(tmp_path / "raw", pictures(views))
    lines = [f"{file},{patient},{view}" for file, (patient, view) in views.items()]
    (tmp_path / "table.csv").write_text("\n".join(["file,patient,view", *lines]))
    table = {"table": tmp_path / "table.csv", "file_column": "file", "patient_column": "patient"}
    for view, n_val in (("x", 2), ("y", 2), ("z", 7)):
        write_small(folder, tmp_path, view, filter=f"view={view}", n_val=n_val, **table)
    result = train(
        "small_cpu", KEYS | {"data.root": tmp_path, "data.sources": "x,y", "training.steps": 1}
    )
    (scores,) = evaluate("--sources", "z,y", "--json", run=tmp_path / "runs/small_cpu")
    assert scores["counts"]["y"] == result["confusion"][1]
    assert scores["per_class"] == {"y": result["per_source"]["y"]}
    assert (scores["only_in_run"], scores["only_in_target"]) == (["x"], ["z"])
    trained, scored = keys(tmp_path / "beton/x", "train"), keys(tmp_path / "beton/z", "val")
    shared = {key[0] for key in trained} & {key[0] for key in scored}
    assert shared and sum(scores["counts"]["z"]) == 7 - len(shared)
    assert f"not scored: {len(shared)} of z." in " ".join(scores["warnings"])


def test_a_folder_is_scored_by_its_sub_folders_as_its_files_would_be(
    pets, evaluate, tmp_path, monkeypatch
):
    folder = tmp_path / "dog"  # whose own name must not be taken for every image's class
    shutil.copytree(pets / "raw/second", folder / "test")
    (folder / "test/Cat/0.png").rename(folder / "test/Cat/no_suffix")
    (folder / "test/loop").symlink_to(folder)
    put(folder, {"test/Dog/bad.jpg": b"no image", "notes.txt": b"text", "more.tar": tar_of({})})
    scores = evaluate(folder, "--json")
    assert (scores["images"], scores["accuracy"], scores["only_in_target"]) == (48, 1, ["Ant"])
    assert set(scores["skipped"]) == {str(folder / "test/Dog/bad.jpg"), str(folder / "more.tar")}
    assert evaluate(*(file["file"] for file in scores["files"]), "--json") == scores["files"]
    monkeypatch.setattr(image_files, "_FILES_WORTH_WORKERS", 0)
    monkeypatch.setattr(image_files, "worker_count", lambda _: 1)
    assert evaluate(folder, "--json") == scores
    monkeypatch.undo()
    text = evaluate(pets / "raw/first/cat")
    assert "Accuracy 100.0%" in text and "No image is of the run's class dog" in text
    assert "in training are not scored" in text


@pytest.fixture
def crossed(pets, tmp_path, trained, monkeypatch):
    """The keys of a cross sweep that runs in this process."""
    monkeypatch.setattr(local.Worker, "score", lambda _, c, on, _log: worker.attempt(c.flat(), on))
    monkeypatch.setattr("ffcv_dsbias.report.runs.details.details_of", lambda *_: [])
    monkeypatch.setattr("ffcv_dsbias.report.runs.plots._paged", lambda *_: [])
    root = shutil.copytree(pets, tmp_path / "workspace")
    return KEYS | {
        "data.root": root,
        "data.sources": ",".join(CLASSES),
        "sweep.cross": True,
        "run.dir": tmp_path / "sweep",
    }


def flags(keys):
    return [
        "sweep",
        "--config=small_cpu.yaml",
        *(f"--{key}={value}" for key, value in keys.items()),
    ]


def test_the_cross_matrix_has_the_known_answer_and_resumes(crossed, trained, capsys, monkeypatch):
    save = cross.save_transfer

    def fail_on_swapped(path, scores):
        if scores["target"] == "swapped":
            raise OSError("the disk is full")
        save(path, scores)

    with monkeypatch.context() as patch:
        patch.setattr(cross, "save_transfer", fail_on_swapped)
        rows = sweep("small_cpu", crossed)
    assert {(row["status"], row["error"], row["self"]) for row in rows} == {
        ("failed", "the disk is full", None)
    }
    assert [config.data.labels for config in trained] == [("Cat", "Dog"), ("cat", "dog")]
    assert dsb(*flags(crossed), "--dry-run", "--assume-rate=1") == 0
    assert capsys.readouterr().out.count("to test") == 3

    assert dsb(*flags(crossed)) == 0
    assert len(trained) == 2  # `first` was dsb-train's, and none is trained again
    text = " ".join(capsys.readouterr().out.split())
    assert (
        "first second swapped self mean of others percent drop "
        "first 100.0 100.0 0.0 100.0 50.0 50.0 "
        "second 100.0 100.0 0.0 100.0 50.0 50.0 "
        "swapped 0.0 0.0 100.0 100.0 0.0 100.0 "
        "mean of others 50.0 50.0 0.0"
    ) in text
    assert "Left out of second: the images of Ant." in text
    folder = crossed["run.dir"]
    stored = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    assert [float(row["percent_drop"]) for row in stored] == [50, 50, 100]
    page = (folder / "report.html").read_text()
    assert "percent drop" in page and "on the source that it was trained on, and" in page
    assert (folder / "plots/cross.png").exists()

    monkeypatch.setattr("ffcv_dsbias.report.runs.plots.plots_of", lambda _: [])
    root = crossed["data.root"]  # a score belongs to one version of its source
    write_small(root / "raw/second", root, "swapped", classes=True, n_val=18, seed=1)
    rows = sweep("small_cpu", crossed)
    assert (rows[0]["accuracy_on_swapped"], len(trained)) == (1, 3)


def test_a_slurm_job_tests_the_run_that_it_trains(crossed, no_plots, monkeypatch):
    submitit = pytest.importorskip("submitit")

    def run_here(_executor, task):
        task()
        return SimpleNamespace(job_id=0, paths=SimpleNamespace(stdout=""), done=lambda: True)

    job = SimpleNamespace(_usr_sig=lambda: 0, num_tasks=1, global_rank=0)
    monkeypatch.setattr(submitit.LocalExecutor, "submit", run_here)
    monkeypatch.setattr(submitit, "JobEnvironment", lambda: job)
    monkeypatch.setattr(slurm_task, "signal", Mock())
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    crossed |= {"data.sources": "first,swapped", "slurm.executor": "local", "slurm.gpus": 0}
    rows = sweep("small_cpu", crossed, launcher="slurm")
    assert [(row["self"], row["mean_others"]) for row in rows] == [(1, 0), (1, 0)]


def test_a_cross_sweep_refuses_what_cannot_be_compared(crossed, root):
    for changes, words in [
        ({"data.labels": "cat,ant"}, "first has no class ant"),
        ({"data.sources": "first"}, "two or more"),
        ({"data.root": root, "data.sources": "a,b"}, "none in a, b"),
    ]:
        with pytest.raises(DsbError, match=words):
            sweep("small_cpu", crossed | changes)
