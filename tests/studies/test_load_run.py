import html
import shutil

import numpy as np
import pytest
import torch

from ffcv_dsbias import DsbError, load_run, train, write
from ffcv_dsbias.runs.predictions import load_predictions, save_predictions
from ffcv_dsbias.store.source import Source

from support import REPOSITORY, keys, tree

STORED = REPOSITORY / "tests/stored/v1/results/sweep"


@pytest.fixture(scope="module")
def finished(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data = {"root": root, "sources": "b,a", "resolution": 32}
    training = {"steps": 2, "batch_size": 8, "device": "cpu", "precision": "fp32"}
    train("small_cpu", {"data": data, "training": training, "run.dir": folder})
    return folder


def copy_with(finished, root, folder, names):
    """A copy of the run, whose predictions have these keys or, as in the first release, none."""
    shutil.copytree(finished, folder)
    path = folder / "predictions.parquet"
    stored = load_predictions(path)
    files = {name: Source(root, name).open("val") for name in "ba"}
    save_predictions(path, files, stored["logits"], stored["group"], names)
    return folder


def test_predictions_are_those_of_the_files_that_their_keys_name(finished, root):
    state = torch.get_rng_state()
    run = load_run(str(finished), device="cpu")
    assert run.classes == ["b", "a"]
    assert not any(module.training for module in run.model.modules())
    assert torch.equal(state, torch.get_rng_state())
    rows = run.predictions.to_pylist()[::-1]
    pairs = [(row["label"], row["prediction"]) for row in rows]
    assert [[pairs.count((x, y)) for y in "ba"] for x in "ba"] == run.result["confusion"]
    files = [root / "raw" / row["source"] / row["key"] for row in rows]
    again = run.predict(iter(files)).to_pydict()
    assert again["file"] == list(map(str, files))
    expected = [row["probabilities"] for row in rows]
    assert np.allclose(again["probabilities"], expected, atol=1e-6)
    assert not np.allclose(again["probabilities"], expected[::-1], atol=1e-6)
    assert (len(run.predict(files[0])), len(run.predict([]))) == (1, 0)
    with pytest.raises(DsbError, match="paths of image files"):
        run.predict(torch.zeros(1, 3, 32, 32))


def test_keys_never_come_from_another_version_of_a_source(finished, own_root, tmp_path, notices):
    expected = keys(own_root / "beton/b", "val") + keys(own_root / "beton/a", "val")
    with_keys = copy_with(finished, own_root, tmp_path / "new", np.array(expected))
    without = copy_with(finished, own_root, tmp_path / "old", None)
    for folder in (with_keys, without):
        (folder / "model.safetensors").unlink()
    assert load_run(without, root=own_root).predictions["key"].to_pylist() == expected
    write("a", root=own_root, n=20, n_val=7, seed=1, overwrite=True, workers=1)
    assert load_run(with_keys, root=own_root).predictions["key"].to_pylist() == expected
    assert "no keys" not in notices.text
    assert load_run(without, root=own_root).predictions["key"].null_count == len(expected)
    assert "a/val.beton changed" in notices.text


def test_a_run_of_the_first_release_opens_without_its_model_or_data(no_plots, notices, tmp_path):
    before = tree(STORED)
    run = load_run(STORED / "runs/a+b-5952c083", root=tmp_path)
    assert run.predictions["label"].to_pylist() == ["a", "a", "b", "b"]
    right = [row["label"] == row["prediction"] for row in run.predictions.to_pylist()]
    assert np.mean(right) == run.result["accuracy"]
    assert "have no keys" in notices.text
    assert f"a+b: {run.result['accuracy']:.1%}" in html.unescape(run._repr_html_())
    assert tree(STORED) == before


def test_what_is_no_finished_run_is_refused(tmp_path):
    unfinished = REPOSITORY / "tests/stored/v1/run"
    for path, words in [(STORED, "is a sweep"), (tmp_path, "not a run"), (unfinished, "Resume")]:
        with pytest.raises(DsbError, match=words):
            load_run(path)
