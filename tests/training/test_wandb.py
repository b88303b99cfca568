"""run.wandb, offline. The logs are read back from the files that `wandb sync` would send."""

import json
import os
import signal
import sys

import pytest

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.runs.metrics_file import read_metrics
from ffcv_dsbias.training.learner import Learner

from support import crash_at


@pytest.fixture
def offline(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for switch in ("STATS", "META", "MACHINE_INFO"):
        monkeypatch.setenv(f"WANDB_X_DISABLE_{switch}", "true")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "wandb-home"))
    wandb = pytest.importorskip("wandb")
    yield
    wandb.teardown()


def records_of(run):
    """The records of a run's files, the oldest first. A file is in LevelDB's log format."""
    from wandb.proto.wandb_internal_pb2 import Record

    sys.modules["wandb"].teardown()  # before which an older one keeps the files' ends to itself
    for path in sorted(run.glob("wandb/offline-run-*/*.wandb")):
        data, at, message = path.read_bytes(), 7, b""
        while at + 7 <= len(data):
            if -at % 32768 in range(1, 7):  # a block's padding
                at += -at % 32768
                continue
            length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
            message += data[at + 7 : at + 7 + length]
            at += 7 + length
            if kind in (1, 4):  # a whole record, or its last part
                yield Record.FromString(message)
                message = b""


def values_of(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(run):
    """The W&B runs that were opened, the rows of their history, and their summary."""
    opened, rows, summary = [], [], {}
    for record in records_of(run):
        if record.HasField("run"):
            opened.append(record.run)
        if record.HasField("history"):
            rows.append(values_of(record.history.item))
        summary |= values_of(record.summary.update)
    return opened, rows, summary


@pytest.mark.usefixtures("offline")
def test_a_resumed_run_is_one_run_with_every_metric_and_only_a_crash_fails_it(
    tiny, monkeypatch, capsys
):
    run = tiny["run.dir"]
    tiny |= {"training.log_every": 1}
    crash_at(monkeypatch, 2, tiny)
    tiny |= {"run.wandb": "team/bias"}
    crash_at(monkeypatch, 3, tiny)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Learner, "step", lambda *_: signal.raise_signal(signal.SIGTERM))
        train("small_cpu", tiny)
    result = train("small_cpu", tiny)
    assert train("small_cpu", tiny) == result  # which logs nothing more

    opened, rows, summary = logged(run)
    assert len(opened) == 3 and len({(r.entity, r.project, r.run_id) for r in opened}) == 1
    exit_codes = [record.exit.exit_code for record in records_of(run) if record.HasField("exit")]
    assert sorted(exit_codes) == [0, 0, 1] and "Traceback" not in capsys.readouterr().err
    assert (opened[0].entity, opened[0].project) == ("team", "bias")
    assert values_of(opened[0].config.update)["model.arch"] == "test_resnet"
    *training, validation = read_metrics(run / "metrics.jsonl")
    losses = {row["step"]: row["train/loss"] for row in rows if "train/loss" in row}
    assert losses == {record["step"]: record["loss"] for record in training} and len(losses) == 4
    assert (rows[-1]["step"], rows[-1]["val/loss"]) == (4, validation["loss"])
    assert (summary["accuracy"], summary["ci95"]) == (result["accuracy"], result["ci95"])


@pytest.mark.usefixtures("offline")
def test_a_finished_run_is_logged_when_it_is_given_a_project(tiny):
    result = train("small_cpu", tiny)
    assert train("small_cpu", tiny | {"run.wandb": "bias"}) == result
    _, rows, summary = logged(tiny["run.dir"])
    assert rows[-1]["val/accuracy"] == summary["accuracy"] == result["accuracy"]


def test_a_missing_extra_is_named_before_a_run_begins(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(DsbError, match=r"pip install '\.\[wandb\]'"):
        train("small_cpu", tiny | {"run.wandb": "bias"})
    assert not tiny["run.dir"].exists()


@pytest.mark.parametrize("project", [True, "a/b/c", "what?"])
def test_what_is_no_projects_name_is_refused(project):
    with pytest.raises(DsbError, match=r"run\.wandb must be a project's name"):
        load_config("small_cpu", {"run.wandb": project})
