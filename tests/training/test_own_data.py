"""A run keeps to the images that it began with, and to their corruption."""

import json
import shutil

import pyarrow.parquet as pq
import torch

from ffcv_dsbias import train, write
from ffcv_dsbias.inference.trained_run import TrainedRun
from ffcv_dsbias.loader.plan.corruption import Corruption
from ffcv_dsbias.training.learner import Learner

from support import crash_at, keys

NOISE = {"data.corruption": "noise:0.5", "model.arch": "test_vit"}


def weights(options):
    return (options["run.dir"] / "model.safetensors").read_bytes()


def test_a_run_ends_as_it_would_have_though_its_sources_change(
    tiny, own_root, tmp_path, monkeypatch
):
    tiny |= {"data.resolution": 64, "data.resolution_stages": "0.5,1"}
    expected = train("small_cpu", tiny)
    step = Learner.step

    def rewrite_and_step(self, number, parts):
        if number == 0:
            write("a", root=own_root, n_val=2, seed=1, overwrite=True)
            shutil.rmtree(own_root / "beton/b")
        return step(self, number, parts)

    monkeypatch.setattr(Learner, "step", rewrite_and_step)
    disturbed = tiny | {"data.root": own_root, "run.dir": tmp_path / "disturbed"}
    assert train("small_cpu", disturbed)["confusion"] == expected["confusion"]
    assert weights(disturbed) == weights(tiny)


def test_a_file_gets_the_noise_of_the_same_validation_image_in_any_company(tiny, root):
    train("small_cpu", tiny | NOISE)
    saved = pq.read_table(tiny["run.dir"] / "predictions.parquet")["logits"].to_pylist()
    files = [root / "raw/a" / key for key in keys(root / "beton/a", "val")]
    named = TrainedRun(tiny["run.dir"], "cpu", None).name_sources(files[::-1])[::-1]
    probabilities = torch.tensor([list(file["probabilities"].values()) for file in named])
    expected = torch.tensor(saved[: len(files)]).softmax(dim=1)
    assert torch.allclose(probabilities, expected, atol=1e-5)


def test_a_run_of_the_first_release_resumes_and_is_scored_with_noise_by_offset(tiny, monkeypatch):
    crash_at(monkeypatch, 3, tiny | NOISE)
    path = tiny["run.dir"] / "run.json"
    record = json.loads(path.read_text())
    assert record.pop("corruption_seed") == "image"
    path.write_text(json.dumps(record))

    seedings = set()
    add_to = Corruption.add_to

    def note_and_add(self, *arguments):
        seedings.add(self.by_offset)
        add_to(self, *arguments)

    monkeypatch.setattr(Corruption, "add_to", note_and_add)
    result = train("small_cpu", tiny | NOISE)
    assert TrainedRun(tiny["run.dir"], "cpu", None).score("val")["confusion"] == result["confusion"]
    assert seedings == {True}
    assert json.loads(path.read_text())["corruption_seed"] == "offset"
