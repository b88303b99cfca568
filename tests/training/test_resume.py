import signal
import subprocess
import sys

import pytest
import torch

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.models import checkpoint
from ffcv_dsbias.training.learner import Learner
from ffcv_dsbias.training.objectives.classifier import Classifier

from support import crash_at, flags_of, flip_bit, logged_steps, wait_for_step


def start(overrides):
    command = [sys.executable, "-m", "ffcv_dsbias", "train", *flags_of(overrides)]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def freeze_after(process, run, step):
    """Frozen, it cannot finish while the test looks."""
    wait_for_step(process, run, step)
    process.send_signal(signal.SIGSTOP)


def weights(run):
    return (run / "model.safetensors").read_bytes()


def test_a_run_that_is_killed_and_terminated_ends_with_the_same_weights(tiny, tmp_path):
    options = {**tiny, "training.steps": 120, "training.log_every": 1, "training.micro_batch": 6}
    options["data.resolution"] = 16
    run = options["run.dir"]
    train("small_cpu.yaml", {**options, "run.dir": tmp_path / "alone"})

    process = start({**options, "training.checkpoint_every": 7, "training.eval_every": 5})
    try:
        freeze_after(process, run, 10)
        with pytest.raises(DsbError, match="Another process"):
            train("small_cpu.yaml", options)
    finally:
        process.kill()
        process.wait()

    process = start({**options, "training.checkpoint_every": 0, "data.engine": "portable"})
    try:
        freeze_after(process, run, 50)
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 143
    finally:
        process.kill()
    saved_at = checkpoint.load(run / "checkpoint.safetensors", "")[1]["step"]
    assert 50 <= saved_at == logged_steps(run)[-1] < 120

    train(run / "config.yaml", {"data.workers": 3})
    assert weights(run) == weights(tmp_path / "alone")
    assert logged_steps(run) == list(range(1, 121))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_dropout_and_the_loss_scale_resume_exactly_too(tiny, tmp_path, monkeypatch, precision):
    build_model = Classifier.build_model

    def with_dropout(objective):
        return torch.nn.Sequential(torch.nn.Dropout(), build_model(objective))

    monkeypatch.setattr(Classifier, "build_model", with_dropout)
    options = {**tiny, "training.precision": precision, "data.resolution": 16}
    train("small_cpu.yaml", {**options, "run.dir": tmp_path / "alone"})
    crash_at(monkeypatch, 3, options)
    train("small_cpu.yaml", options)
    assert weights(tiny["run.dir"]) == weights(tmp_path / "alone")


def test_a_changed_experiment_or_changed_data_is_refused(tiny, own_root, monkeypatch):
    crash_at(monkeypatch, 3, tiny)
    before = {path: path.read_bytes() for path in tiny["run.dir"].iterdir()}
    for key, value in {"training.seed": 1, "data.sources": "b,a,c", "training.steps": 9}.items():
        with pytest.raises(DsbError, match=f"{key} was"):
            train("small_cpu.yaml", {**tiny, key: value})
    moved = {**tiny, "data.root": own_root}
    write("b", root=own_root, n=13, n_val=5, seed=1, overwrite=True)
    with pytest.raises(DsbError, match=r"data in b/train\.beton changed"):
        train("small_cpu.yaml", moved)
    assert {path: path.read_bytes() for path in tiny["run.dir"].iterdir()} == before
    write("b", root=own_root, n=13, n_val=5, overwrite=True)
    assert train("small_cpu.yaml", moved)["steps"] == 4


def test_a_run_that_was_moved_resumes_where_it_now_lies(tiny, tmp_path, monkeypatch):
    crash_at(monkeypatch, 3, tiny)
    moved = tiny["run.dir"].rename(tmp_path / "moved")
    train(moved / "config.yaml")
    assert (moved / "result.json").exists() and not tiny["run.dir"].exists()


def test_a_finished_run_is_not_trained_again(tiny, monkeypatch):
    result = train("small_cpu.yaml", tiny)
    monkeypatch.delattr(Learner, "step")
    assert train("small_cpu.yaml", tiny) == result
    (tiny["run.dir"] / "result.json").unlink()  # as after a kill in the last validation
    assert train("small_cpu.yaml", tiny) == result


def test_a_damaged_checkpoint_is_refused_and_kept(tiny, monkeypatch):
    crash_at(monkeypatch, 3, tiny)
    path = tiny["run.dir"] / "checkpoint.safetensors"
    flip_bit(path, path.stat().st_size // 2)
    for content in (path.read_bytes(), path.read_bytes()[:-9], b"cos\nsystem\n(S'true'\ntR."):
        path.write_bytes(content)
        with pytest.raises(DsbError, match=r"checkpoint\.safetensors is missing or damaged"):
            train("small_cpu.yaml", tiny)
        assert path.read_bytes() == content
