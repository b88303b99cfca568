"""Work that an early build of 0.1.0 left half done, kept in tests/stored/v1/unfinished."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from ffcv_dsbias import __version__, sweep, train, write

STORED = Path(__file__).parents[1] / "stored" / "v1" / "unfinished"
EXPECTED = json.loads((STORED / "expected.json").read_text())
MODIFIED = 1_700_000_000


def losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_an_unfinished_run_resumes_and_ends_as_if_it_had_never_stopped(tmp_path, capfd):
    root = shutil.copytree(STORED / "workspace", tmp_path / "workspace")
    (run,) = (root / "runs" / "sweep" / "runs").iterdir()
    result = train(run / "config.yaml", {"data.root": root})
    assert "Resuming from step 4." in capfd.readouterr().err
    assert result["steps"] == 8
    assert losses(run) == pytest.approx(EXPECTED["losses"], rel=3e-4)


def test_a_sweep_knows_its_unfinished_run_and_takes_it_up(tmp_path, capfd):
    root = shutil.copytree(STORED / "workspace", tmp_path / "workspace")
    (run,) = (root / "runs" / "sweep" / "runs").iterdir()
    (row,) = sweep(root / "sweep.yaml", {"data.root": root})
    assert (row["status"], row["run"]) == ("done", str(run))
    assert "Resuming from step 4." in capfd.readouterr().err


@pytest.mark.parametrize("stage", ["fetching", "assembling"])
def test_a_half_done_write_finishes_with_the_released_bytes(tmp_path, stage):
    assert __version__ not in EXPECTED["journal_settings"]  # another release began the write
    raw = shutil.copytree(STORED / "raw", tmp_path / "raw")
    stored = EXPECTED["writes"][stage]
    for path in raw.iterdir():
        if path.name in stored["already_read"]:  # so that reading it again would show
            path.write_bytes(bytes(path.stat().st_size))
        os.utime(path, (MODIFIED, MODIFIED))
    # The journal's folder is named after the settings and the images' absolute path.
    settings = EXPECTED["journal_settings"].replace("RAW", str(raw))
    journal = hashlib.sha256(settings.encode()).hexdigest()[:16]
    beton = tmp_path / "beton"
    shutil.copytree(STORED / stage / "work", beton / ".a.work" / journal)
    if stage == "assembling":
        shutil.copytree(STORED / stage / "partial", beton / ".a.partial")
    folder = write("a", path=raw, root=tmp_path, n=10, n_val=2)
    for name in ("train.beton", "val.beton"):
        released = STORED / "workspace" / "beton" / "a" / name
        assert (folder / name).read_bytes() == released.read_bytes()
