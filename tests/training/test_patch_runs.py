"""Runs of patches.yaml, and what takes them."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from ffcv_dsbias import DsbError, Loader, load_run, sweep, train, write
from ffcv_dsbias.config.loading import load_config

from support import crash_at, dsb, jpeg_of, picture, put

CONFIG = "patches.yaml"
SENTENCE = "reads the files' history along with their content"
SMALL = {"model.arch": "spectra_w32", "data.resolution": 32, "data.patches": 6}


def with_history(seed, quality):
    """A PNG of a picture that was once a JPEG of some quality."""
    file = io.BytesIO()
    Image.open(io.BytesIO(jpeg_of(picture(seed), quality=quality))).save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    """Sources of like pictures. Two were compressed at quality 50, and one at 75."""
    root = tmp_path_factory.mktemp("histories")
    for number, (name, quality) in enumerate({"low": 50, "also_low": 50, "high": 75}.items()):
        files = {f"{i}.png": with_history([number, i], quality) for i in range(140)}
        put(root / "raw" / name, files)
        write(name, root=root, n=40, n_val=100, workers=1 + number % 2)
    return root


def options_for(root, sources, folder):
    training = {"training.steps": 60, "training.device": "cpu"}
    return SMALL | training | {"data.root": root, "data.sources": sources, "run.dir": folder}


@pytest.fixture(scope="module")
def finished(histories, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(CONFIG, options_for(histories, "low,high", folder))
    return load_run(folder, device="cpu")


def test_an_earlier_compression_is_read_and_the_result_says_so(finished):
    assert finished.result["accuracy"] > 0.9
    assert SENTENCE in finished.result["departures"][0]


def test_sources_of_one_history_are_at_chance(histories, tmp_path):
    accuracy = train(CONFIG, options_for(histories, "low,also_low", tmp_path))["accuracy"]
    assert abs(accuracy - 0.5) < 0.14  # four standard errors


def test_an_images_score_is_the_mean_of_its_patches_logits(finished, histories):
    loader = Loader("low,high", histories, "val", resolution=32, fit="patch", patches=6)
    with torch.no_grad():
        logits = torch.cat([finished.model(images) for images, _ in loader])
    expected = logits.reshape(200, 6, 2).mean(dim=1).softmax(dim=1)
    found = finished.predictions["probabilities"].to_pylist()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_files_are_predicted_as_their_stored_images_were(finished, histories):
    rows = finished.predictions.to_pylist()[::20]
    again = finished.predict([histories / "raw" / row["source"] / row["key"] for row in rows])
    expected = [row["probabilities"] for row in rows]
    np.testing.assert_allclose(again["probabilities"].to_pylist(), expected, atol=1e-4)


def test_eval_explain_and_the_report_take_the_run(finished, capsys, no_plots):
    assert not dsb("eval", finished.path)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"{finished.result['accuracy']:.1%}" in printed and SENTENCE in printed
    assert not dsb("explain", finished.path, "--count", 2, "--mean-of", 2)
    shown = json.loads((finished.path / "explain.json").read_text())["images"][0]
    pooled = finished.predictions["probabilities"][0].as_py()
    assert shown["confidence"] == pytest.approx(max(pooled), abs=1e-5)
    assert not dsb("report", finished.path)
    page = (finished.path / "report.html").read_text().replace("&#39;", "'")
    assert SENTENCE in page and "shown by their centres" in page


def test_the_game_does_not_set_one_patch_against_many(finished, capsys):
    assert dsb("game", "--run", finished.path) == 2
    assert "many patches" in capsys.readouterr().err


@pytest.mark.parametrize("estimate", [False, True])
def test_a_sweep_finds_which_pairs_differ(histories, tmp_path, trained, no_plots, estimate):
    options = options_for(histories, "low,also_low,high", tmp_path) | {"sweep.combinations": 2}
    rows = sweep(CONFIG, options, estimate=estimate)
    assert [row["accuracy"] > 0.8 for row in rows] == [False, True, True]


def test_a_run_with_muon_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    options = tiny | SMALL | {"training.steps": 6}
    assert load_config(CONFIG, options).training.optimizer == "muon"
    train(CONFIG, options | {"run.dir": tmp_path / "alone"})
    train(CONFIG, options | {"run.dir": tmp_path / "adamw", "training.optimizer": "adamw"})
    crash_at(monkeypatch, 3, options, CONFIG)
    train(CONFIG, options)
    resumed, alone, adamw = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("run", "alone", "adamw")
    )
    assert resumed == alone != adamw


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"data.fit": "crop"}, "data.patches needs data.fit patch"),
        ({"augment.least_crop": 0.5}, "A patch is not a crop"),
        ({"objective.kind": "mae"}, "Only a classifier takes patches"),
    ],
)
def test_keys_that_patches_would_ignore_are_refused(tiny, values, words):
    with pytest.raises(DsbError, match=words):
        train(CONFIG, tiny | values)
