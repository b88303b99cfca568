import os
import signal
import subprocess
import sys
import time

import pytest

from ffcv_dsbias import train
from ffcv_dsbias.common.signals import StopRequest
from ffcv_dsbias.models import checkpoint
from ffcv_dsbias.training import checkpointer, stopping
from ffcv_dsbias.training.objectives.classifier import Classifier

from support import flags_of


def weights(run):
    return (run / "model.safetensors").read_bytes()


def saved_step(run):
    path = run / "checkpoint.safetensors"
    return checkpoint.load(path, "")[1]["step"] if path.exists() else 0


@pytest.mark.parametrize(
    ("long_step", "signal_at", "passes", "step"),
    [
        (0, 10, 10, 2),  # a long step is dropped after the pass that had the signal
        (0, 12, 12, 3),  # unless that was its last
        (99, 10, 12, 3),  # a short one is finished
        (99, 2, 2, 0),  # and the first is dropped at once
    ],
)
def test_a_stop_keeps_the_last_whole_step_and_resumes_exactly(
    tiny, tmp_path, monkeypatch, long_step, signal_at, passes, step
):
    options = tiny | {"training.micro_batch": 3}  # four passes a step, with BatchNorm
    train("small_cpu.yaml", options | {"run.dir": tmp_path / "alone"})
    summed_loss = Classifier.summed_loss
    seen = []

    def signalled(objective, images, targets):
        seen.append(images)
        if len(seen) == signal_at:
            signal.raise_signal(signal.SIGTERM)
        return summed_loss(objective, images, targets)

    monkeypatch.setattr(stopping, "_LONG_STEP_SECONDS", long_step)
    monkeypatch.setattr(Classifier, "summed_loss", signalled)
    with pytest.raises(SystemExit, match="143"):
        train("small_cpu.yaml", options)
    assert (len(seen), saved_step(options["run.dir"])) == (passes, step)
    train("small_cpu.yaml", options)
    assert weights(options["run.dir"]) == weights(tmp_path / "alone")


def test_a_stop_ends_a_validation_and_saves(tiny, monkeypatch):
    build_model = Classifier.build_model
    scored = []

    def signal_when_scoring(model, _inputs):
        if not model.training:
            scored.append(1)
            signal.raise_signal(signal.SIGINT)

    def watched(objective):
        model = build_model(objective)
        model.register_forward_pre_hook(signal_when_scoring)
        return model

    monkeypatch.setattr(Classifier, "build_model", watched)
    with pytest.raises(KeyboardInterrupt):
        train("small_cpu.yaml", tiny | {"training.eval_every": 3, "training.micro_batch": 3})
    assert (len(scored), saved_step(tiny["run.dir"])) == (1, 3)


TWO_RANKS = """
import os, signal, sys
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.training import stopping
from ffcv_dsbias.training.objectives.classifier import Classifier

stopping._LONG_STEP_SECONDS = 0
summed_loss, seen = Classifier.summed_loss, []

def signalled(objective, images, targets):
    seen.append(1)
    if (os.environ["RANK"], len(seen)) == ("1", 7):
        signal.raise_signal(signal.SIGTERM)
    return summed_loss(objective, images, targets)

Classifier.summed_loss = signalled
try:
    main(sys.argv[1:])
finally:
    print(len(seen))
"""


def test_one_ranks_signal_drops_the_step_on_both(tiny, tmp_path):
    """Rank 0 has four passes in a step, and rank 1 has three."""
    flags = flags_of(tiny | {"training.batch_size": 42, "training.micro_batch": 6})
    shared = {"WORLD_SIZE": "2", "DSB_RENDEZVOUS": (tmp_path / "meet").as_uri()}
    shared |= {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", TWO_RANKS, "train", *flags],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    assert [int(rank.communicate(timeout=200)[0]) for rank in ranks] == [9, 7]
    assert [rank.returncode for rank in ranks] == [143, 143] and saved_step(tiny["run.dir"]) == 2


def test_a_signal_is_acknowledged_and_the_process_is_left_as_it_was(capfd):
    with StopRequest("Heard you.") as stop:
        os.kill(os.getpid(), signal.SIGTERM)
    assert stop.signal == signal.SIGTERM and capfd.readouterr().err == "\nHeard you.\n"
    assert signal.set_wakeup_fd(-1) == -1 and StopRequest.innermost is None


def test_checkpoints_are_spaced_so_that_they_take_under_a_hundredth(tiny, monkeypatch, notices):
    """By a clock on which a step takes 10 s and a checkpoint 2 s."""
    now = [0.0]
    saves = []
    summed_loss = Classifier.summed_loss

    def step(*arguments):
        now[0] += 10
        return summed_loss(*arguments)

    def save(path, _tensors, metadata):
        now[0] += 2
        saves.append(metadata.get("step"))

    monkeypatch.setattr(checkpointer, "time", type(time)("time"))
    checkpointer.time.monotonic = lambda: now[0]
    monkeypatch.setattr(Classifier, "summed_loss", step)
    monkeypatch.setattr(checkpoint, "save", save)
    options = {"training.steps": 110, "training.checkpoint_every": 1, "training.batch_size": 3}
    train("small_cpu.yaml", tiny | options | {"data.resolution": 8})
    assert saves == [1, 60, 100, 110, None]  # the last is the model's file
    assert "come less often" in notices.text
