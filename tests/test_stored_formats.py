"""Files in tests/stored were written by earlier releases. Never write them again."""

import pytest

from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.models import checkpoint
from ffcv_dsbias.report.runs.study import read_study
from ffcv_dsbias.runs.run_folder import RunFolder
from ffcv_dsbias.store.source import Source, fingerprint
from ffcv_dsbias.studies.game.game_file import GameFile
from ffcv_dsbias.studies.reports import write_report

from support import REPOSITORY, batches, levels

V1 = REPOSITORY / "tests/stored/v1"


def test_a_version_1_source_is_whole_and_gives_the_stream_that_runs_resume_on(engine):
    assert list(Source(V1, "tiny").find_damage()) == []
    ((images, _),) = batches(1, "tiny", V1, batch_size=4, resolution=8, start_step=5, engine=engine)
    expected = [81.16, 137.04, 123.83, 97.84]
    assert levels(images).mean(axis=(1, 2, 3)) == pytest.approx(expected, abs=0.02)


def test_a_version_1_run_opens_and_still_recognises_its_data():
    record = RunFolder(V1 / "run").read_record()
    assert record.config.experiment() == load_config(V1 / "run/config.yaml", {}).experiment()
    assert record.fingerprints == {"tiny/train": fingerprint(Source(V1, "tiny").open("train"))}
    assert (record.config.training.steps, record.storage["quality"]) == (600, 90)
    tensors, facts = checkpoint.load(V1 / "checkpoint.safetensors", "")
    assert (tensors["model/weight"].tolist(), facts["step"]) == ([0, 1, 2], 7)


def test_version_1_results_still_make_a_report(tmp_path):
    results = V1 / "results"
    others = [results / name for name in ("audit", "anatomy", "blend", "game")]
    page = write_report(results / "sweep", tmp_path, images=False, also=others).read_text()
    for heading in (
        "Audit of a, b",
        "Anatomy",
        "Blends",
        "People naming a, b",
        "Where test_resnet",
    ):
        assert f"<h2>{heading}" in page
    (row,) = read_study(results / "sweep").rows
    assert row.status == "done" and row.predictions()["logits"].shape == (4, 2)
    assert [player["answered"] for player in GameFile(results / "game").players()] == [1]
    assert list(Source.at(results / "blend").find_damage()) == []
