import json
import shlex

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from ffcv_dsbias import train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.store.reader import BetonFile

from support import fill_folder, flip_bit, keys, python, stored


@pytest.fixture
def dsb(capsys):
    def dsb(*words, status=0):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return dsb


def test_help_imports_neither_torch_nor_numba():
    code = """
import contextlib, sys
from ffcv_dsbias.cli.main import VERBS, main
for words in ([], *([verb] for verb in VERBS)):
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
assert not {"torch", "numba"} & set(sys.modules)
"""
    assert python(code).stdout.count("usage: dsb") == 16


def test_the_help_has_the_main_job_first_and_the_side_studies_last(capsys):
    assert main([]) == 2
    *_, first, _, _, last, _ = capsys.readouterr().err.split("\n\n")
    assert [line.split()[0] for line in first.splitlines()[1:4]] == ["write", "train", "sweep"]
    assert last.startswith("the papers' side studies:") and "  game " in last


def test_the_commands_that_missing_data_prints_make_the_run_work(dsb, tmp_path):
    command = ["train", "--config", "small_cpu.yaml", "--data.root", tmp_path / "it's $here"]
    command += ["--data.resolution=16", "--training.steps", 2, "--training.compile", "false"]
    printed = [line for line in dsb(*command, status=2).splitlines() if "  dsb-write" in line]
    assert len(printed) == 3
    for seed, line in enumerate(printed):
        images = fill_folder(tmp_path / str(seed), 12, seed)
        out = dsb("write", *shlex.split(line.replace("IMAGE_FOLDER", str(images)))[1:])
        assert "10 training and 2 validation" in out
    assert "on 6 validation images" in dsb(*command)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean train"),
        ("write --source a", "differs in --path, --n, --n-val"),
        ("write --source a --quality 101", "1 to 100, keep or raw"),
        ("write --source a --n 0", "--n must be"),
        ("write --source a/b", "cannot name a source"),
        ("write --source new --path nowhere", "does not exist"),
        ("write --source new --path beton/a/samples.parquet", "has 0 images"),
        ("write --source new --path raw/a --root beton/a/val.beton", "Check the path"),
        ("train --config small_cpu --training.step 3", "Did you mean training.steps"),
        ("train --config small_cpu --training.steps", "needs a value"),
        ("train --config small_cpu --data.sources a b", "a,b,c"),
        ("inspect aa", "Did you mean a?"),
        ("inspect a --out sheet.txt", ".png or .jpg"),
        ("eval beton", "not a run"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(dsb, own_root, monkeypatch, words, message):
    monkeypatch.chdir(own_root)
    monkeypatch.setenv("DSB_ROOT", ".")
    assert message in dsb(*words.split(), status=2)


@pytest.mark.parametrize(
    "splits",
    [
        ("train", "test"),
        ("Training", "Validation"),
        ("trainset", "TestImages"),
        ("train", "valid", "test"),
    ],
)
def test_splits_above_the_sources_are_followed_whatever_their_names(dsb, tmp_path, splits):
    for number, split in enumerate(splits):
        for seed, name in enumerate(["REAL", "FAKE"]):
            fill_folder(tmp_path / "data" / split / name, 5 - number, 2 * number + seed)
    command = ["write", "--path", tmp_path / "data", "--root", tmp_path, "--source", "REAL,FAKE"]
    assert "would be read whole" in dsb(*command, "--classes", status=2)
    assert ("'test/REAL'" in dsb(*command)) == (len(splits) == 3)
    for name in ("REAL", "FAKE"):
        for ours, theirs, count in (("train", splits[0], 5), ("val", splits[1], 4)):
            found = [key.split("/")[:2] for key in keys(tmp_path / "beton" / name, ours)]
            assert found == [[theirs, name]] * count


def test_two_folders_for_one_split_are_refused(dsb, tmp_path):
    for seed, split in enumerate(["train", "val", "dev"]):
        fill_folder(tmp_path / "data" / split / "a", 2, seed)
    command = ["write", "--path", tmp_path / "data", "--root", tmp_path, "--source", "a"]
    assert "dev/a and val/a name the same split" in dsb(*command, status=2)


def test_one_call_imports_the_papers_layout_and_goes_on_where_it_stopped(dsb, tmp_path):
    for seed, folder in enumerate(["train/cc", "val/cc", "train/imagenet", "val/imagenet"]):
        fill_folder(tmp_path / "data" / folder, 3 if "val" in folder else 5, seed)
    command = ["write", "--path", tmp_path / "data", "--root", tmp_path, "--source"]
    assert "mine: Looked for" in dsb(*command, "cc,mine", status=2)
    fill_folder(tmp_path / "data/mine", 6, 9)
    out = dsb(*command, "cc,mine,imagenet")
    assert "cc is already written" in out and "the paper used the 14M" in out
    for split, count in (("train", 5), ("val", 3)):
        split_keys = keys(tmp_path / "beton/imagenet", split)
        assert [key.split("/")[0] for key in split_keys] == [split] * count
    assert "cc: " in dsb(*command, "cc,mine", "--seed", 1, status=2)
    listed = {
        line.split()[0]: line for line in dsb("write", "--list", "--root", tmp_path).splitlines()
    }
    assert (
        "5 + 3 images" in listed["cc"]
        and "5 + 1" in listed["mine"]
        and "not written" in listed["nih"]
    )


def test_inspect_prints_facts_and_saves_sheets(dsb, root, tmp_path):
    out = dsb("inspect", "a", "--root", root, "--out", tmp_path / "plain.png", "--count", 1)
    assert "train: 20 images" in out and "quality 90" in out and "all match" in out
    sheet = Image.open(tmp_path / "plain.png")
    first = stored(root / "beton/a")[0]
    x, y = 4 + (160 - first.width) // 2, 4 + (160 - first.height) // 2
    np.testing.assert_array_equal(sheet.crop((x, y, x + first.width, y + first.height)), first)
    dsb(
        "inspect", "--source", "a", "--root", root, "--out", tmp_path / "x.png", "--augment", "full"
    )
    assert Image.open(tmp_path / "x.png").size == (8 * 164 + 4, 4 * 164 + 4)


def test_inspect_names_a_damaged_sample_and_its_original(dsb, own_root):
    path = own_root / "beton/a/train.beton"
    flip_bit(path, BetonFile(path).entries[17]["offset"] + 700)
    key = keys(path.parent, "train")[17]
    assert f"sample 17 ('{key}')" in dsb("inspect", "a", "--root", own_root, status=2)


def test_eval_repeats_the_runs_score_and_names_files_as_validation_did(dsb, tiny, root, own_root):
    result = train("small_cpu.yaml", {**tiny, "data.n": 9})
    run = tiny["run.dir"]
    again = json.loads(dsb("eval", run, "--json", "--device", "cpu"))
    assert all(again[key] == result[key] for key in ("accuracy", "ci95", "confusion"))
    assert "on 27 training images" in dsb("eval", run, "--split", "train")

    files = [root / "raw/a" / key for key in keys(root / "beton/a", "val")]
    predictions = json.loads(dsb("eval", run, "--json", "--device", "cpu", *files))
    logits = torch.tensor(pq.read_table(run / "predictions.parquet")["logits"].to_pylist()[:7])
    probabilities = torch.tensor([list(item["probabilities"].values()) for item in predictions])
    torch.testing.assert_close(probabilities, logits.softmax(dim=1))
    assert [item["source"] for item in predictions] == ["abc"[i] for i in logits.argmax(dim=1)]
    assert str(files[0]) in dsb("eval", run, files[0])

    assert "no usable image" in dsb("eval", run, run / "result.json", status=2)
    write("a", root=own_root, seed=5, overwrite=True)
    assert "a/val.beton changed" in dsb("eval", run, "--root", own_root, status=2)


@pytest.mark.parametrize("size", ["reduced", pytest.param("whole", marks=pytest.mark.slow)])
def test_the_demo_finds_its_planted_differences(dsb, tmp_path, monkeypatch, size):
    if size == "reduced":
        monkeypatch.setattr("ffcv_dsbias.studies.demo._N_TRAIN", 100)
        monkeypatch.setattr("ffcv_dsbias.studies.demo._STEPS", 50)
    out = dsb("demo", "--root", tmp_path)
    result = json.loads((tmp_path / "demo/runs/demo/result.json").read_text())
    assert result["accuracy"] > (0.9 if size == "whole" else 0.75) and result["synthetic"]
    assert f"Accuracy {result['accuracy']:.1%}" in out and "300 synthetic" in out
    assert out.endswith(f"The report is {tmp_path / 'demo/runs/demo/report.html'}\n")
