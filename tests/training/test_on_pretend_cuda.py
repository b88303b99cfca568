"""The lines that only a GPU reaches. tests/pretend_cuda.py says what that does not show."""

import importlib
import json
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.config.input_spec import CUES, InputSpec
from ffcv_dsbias.loader.backends import select
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.runtime.side_stream import SideStream
from ffcv_dsbias.training.objectives.classifier import Classifier

from support import REPOSITORY, crash_at, dsb, fill_folder, flags_of, open_stream


@pytest.fixture
def cuda(monkeypatch):
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("there is a real GPU")
    from pretend_cuda import pretend_cuda

    with pretend_cuda(monkeypatch) as device:
        yield device


@pytest.fixture
def on_gpu(cuda, tiny, monkeypatch):
    """Overrides for a run. The loader's check is slow in the interpreter, and has its own test."""
    monkeypatch.setattr(select, "check", lambda *_: 0.0)
    sizes = {
        "data.resolution": 16,
        "training.steps": 2,
        "training.batch_size": 6,
        "data.workers": 4,
    }
    return tiny | sizes | {"training.device": "auto", "training.precision": "auto"}


PRETRAINING = {"model.arch": "test_vit", "data.resolution": 32, "augment.level": "crop"}
PROBE = {"objective.kind": "probe", "objective.backbone": "random:test_resnet"}
RUNS = {
    "classify": {},
    "nvjpeg and fp16": {"data.engine": "nvjpeg", "training.precision": "fp16"},
    "corrupted": {"data.corruption": "blur:1", "training.micro_batch": 3},
    "auto micro-batch": PRETRAINING | {"training.micro_batch": "auto"},
    "mae": PRETRAINING | {"objective.kind": "mae"},
    "moco": PRETRAINING | {"objective.kind": "moco"},
    "feature probe": PROBE | {"augment.level": "none"},
    "paper probe": PROBE | {"objective.protocol": "paper", "augment.level": "crop"},
    "x-ray": {"data.channels": 1, "data.normalise": "z_score", "augment.intensity": 0.5},
}


@pytest.mark.parametrize("name", RUNS)
def test_every_objective_trains_and_is_scored_again(on_gpu, thumbnails, name, capsys):
    result = train("small_cpu.yaml", on_gpu | {"data.root": thumbnails} | RUNS[name])
    assert (result["device"], result["device_name"]) == ("cuda:0", "a pretend GPU")
    assert result["kernels"] == ("cpu" if name in ("moco", "x-ray") else "triton")
    assert (result["engine"] == "nvjpeg") == ("nvjpeg" in name)
    assert result["precision"] == ("fp16" if "fp16" in name else "bf16")
    assert result["compiled"] == (name != "feature probe")
    capsys.readouterr()
    assert dsb("eval", on_gpu["run.dir"], "--json") == 0
    score = "loss" if name in ("mae", "moco") else "accuracy"
    assert json.loads(capsys.readouterr().out)[score] == pytest.approx(result[score], abs=0.06)


def test_a_run_that_is_resumed_ends_with_the_cpus_weights(on_gpu, tmp_path, monkeypatch):
    options = on_gpu | {"training.precision": "fp32", "training.steps": 4, "augment.level": "crop"}
    crash_at(monkeypatch, 3, options)
    train("small_cpu.yaml", options)
    train("small_cpu.yaml", options | {"training.device": "cpu", "run.dir": tmp_path / "cpu"})
    weights = [load_file(tmp_path / run / "model.safetensors") for run in ("run", "cpu")]
    torch.testing.assert_close(*weights, rtol=0, atol=3e-4)  # a step moves a weight by 1e-3


@pytest.mark.parametrize("kernels", ["auto", "triton"])
def test_every_input_is_the_cpus(root, cuda, monkeypatch, kernels):
    monkeypatch.setattr(select, "check", lambda *_: 0.0)
    x_ray = InputSpec(fit="whole", channels=1, z_score=True, corner_patch=30, intensity=0.5)
    for input_spec in [x_ray, InputSpec(two_views=True), *(InputSpec(cue=name) for name in CUES)]:
        spec = StreamSpec(3, 16, "crop", 0, None, input_spec)
        stream = open_stream(root, spec, cuda, "portable", kernels=kernels)
        images, targets = next(stream.training(0))
        expected, _ = next(open_stream(root, spec, torch.device("cpu")).training(0))
        assert images.is_cuda and targets.is_cuda
        assert torch.allclose(images.cpu(), expected, atol=1e-4), input_spec


def test_the_start_up_check_passes_and_its_fallbacks_reach_the_device(
    root, cuda, monkeypatch, notices
):
    spec = StreamSpec(3, 8, "crop", 0)
    stream = open_stream(root, spec, cuda, "portable", dtype=torch.bfloat16)
    assert stream.selection.backend.kernels == "triton" and not notices.text
    for module in ("augment", "resize"):
        monkeypatch.setattr(f"ffcv_dsbias.loader.gpu.{module}.launch", lambda *_, **__: 1 / 0)
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.delenv("CC", raising=False)
    stream = open_stream(root, spec, cuda, "nvjpeg", dtype=torch.bfloat16)
    images, _ = next(stream.training(0))
    assert (images.device, images.dtype) == (cuda, torch.bfloat16)
    assert notices.text.count("need a C compiler") == 2


def test_a_tensor_that_is_left_on_the_host_fails(on_gpu, monkeypatch):
    summed_loss = Classifier.summed_loss
    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "summed_loss", lambda s, x, y: summed_loss(s, x, y.cpu()))
        with pytest.raises(RuntimeError, match="same device"):
            train("small_cpu.yaml", on_gpu)
    monkeypatch.setattr(SideStream, "send", lambda _, content: torch.as_tensor(content))
    with pytest.raises(ValueError, match="cpu tensor"):
        train("small_cpu.yaml", on_gpu)


def test_a_run_keeps_its_decoder_or_says_that_it_cannot(on_gpu, monkeypatch, notices):
    options = on_gpu | {"training.steps": 4, "augment.level": "none"}
    record = options["run.dir"] / "run.json"
    # The pixels do not matter here, and the interpreter is slow to resize them.
    monkeypatch.setattr("ffcv_dsbias.loader.gpu.resize.launch", lambda *_, **__: None)
    crash_at(monkeypatch, 3, options | {"data.engine": "nvjpeg"})
    before = record.read_text()
    with pytest.raises(DsbError, match="began with nvJPEG"):
        train("small_cpu.yaml", options | {"training.device": "cpu"})
    assert record.read_text() == before
    assert train("small_cpu.yaml", options | {"data.engine": "portable"})["engine"] == "nvjpeg"
    assert "so portable is not used" in notices.text

    train("small_cpu.yaml", options | {"training.device": "cpu"})  # which only looks it up
    assert json.loads(record.read_text())["decodes_on_gpu"]
    notices.clear()
    select.say_once.cache_clear()
    monkeypatch.setattr("ffcv_dsbias.common.host.allowed_cores", lambda: 16)  # so `auto` would not
    assert dsb("eval", options["run.dir"]) == 0 and not notices.text
    assert dsb("eval", options["run.dir"], "--device", "cpu") == 0
    assert "trained on nvJPEG's pixels" in notices.text


def test_a_dry_run_counts_the_gpus(on_gpu, monkeypatch, capsys):
    monkeypatch.setattr("ffcv_dsbias.studies.sweep.timing._SECONDS", 0)
    flags = [*flags_of(on_gpu | {"augment.level": "none"}), "--dry-run"]
    assert dsb("train", *flags, "--dist.world_size=2") == 2
    assert "this machine has 1" in capsys.readouterr().err
    assert dsb("train", *flags, "--launcher=slurm", "--slurm.nodes=2", "--slurm.gpus=3") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "a pretend GPU in bf16" in text and "A run has 6 GPUs" in text


def test_the_gpu_suite_runs_one_thing_at_a_time(on_gpu, tmp_path, monkeypatch):
    """Its processes run in this one. The `gpu` tests need a real GPU, so they are not run."""
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    throughput = importlib.import_module("throughput")
    unfinished = []

    class InThisProcess:
        def __init__(self, command, **_):
            assert not unfinished
            unfinished.append(self)
            self.words = list(map(str, command[1:]))

        def wait(self, _seconds):
            if "pytest" in self.words:
                counts = 'tests="9" failures="0" errors="0" skipped="1"'
                Path(self.words[-1].partition("=")[2]).write_text(f"<a><testsuite {counts}/></a>")
            else:
                monkeypatch.setattr(sys, "argv", self.words)
                throughput.main()
            unfinished.remove(self)
            return 0

    suite = importlib.import_module("gpu_suite")
    monkeypatch.setattr(suite, "Popen", InThisProcess)
    monkeypatch.setattr(suite, "CONFIGS", suite.CONFIGS[:1])
    monkeypatch.setattr("config_rates._AUGMENTED_BATCHES", (1, 4))
    flags = "--gpu-suite --no-peers --seconds 0 --rounds 1 --model.arch test_resnet"
    flags += " --data.resolution 8 --training.batch_size 3 --augment.level none"
    images = fill_folder(tmp_path / "images", 6, width=16, height=12)
    places = ["--images", images, "--out", tmp_path / "out.json"]
    monkeypatch.setattr(sys, "argv", ["throughput.py", *flags.split(), *map(str, places)])
    throughput.main()
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["tests"]["tests"] == 9
    timed = figures["rn50_ycd.yaml"]
    assert timed["about"]["kernels"] == "triton" and timed["augmentation_ms_per_256"] > 0
    assert {"portable", "nvjpeg"} <= set(timed["loader"])
