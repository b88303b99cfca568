import json
import re

import pytest
import torch
from functorch.compile import make_boxed_func
from safetensors.torch import load_file
from torch._dynamo.backends.common import aot_autograd

from ffcv_dsbias import DsbError, sweep, train
from ffcv_dsbias.loader import device
from ffcv_dsbias.loader.engines import nvjpeg_engine
from ffcv_dsbias.studies.sweep import worker
from ffcv_dsbias.training import run
from ffcv_dsbias.training.loss import SummedLoss
from ffcv_dsbias.training.objectives.classifier import Classifier
from ffcv_dsbias.training.torch_setup import torch_setup
from ffcv_dsbias.training.tuning import cpu_speed
from ffcv_dsbias.training.tuning.compile_check import wrong_gradient

from pretend_cuda import pretend_cuda
from support import crash_at, objective_of


@pytest.mark.parametrize("wheel", ["13.0", None])
def test_gpus_that_torch_cannot_use_are_an_error(tiny, small, tmp_path, monkeypatch, wheel):
    (tmp_path / "version").write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.161.08")
    for name in ("nvidia0", "nvidia1", "nvidiactl"):
        (tmp_path / name).touch()
    monkeypatch.setattr(device, "_DRIVER_FILE", tmp_path / "version")
    monkeypatch.setattr(device, "_DEVICE_FILES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", wheel)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2 if wheel else 0)
    message = rf"2 NVIDIA GPUs.*535\.161\.08.*built for {'CUDA 13.0' if wheel else 'the CPU'}"
    for name in ("auto", "cuda"):
        with pytest.raises(DsbError, match=message):
            train("small_cpu.yaml", tiny | {"training.device": name})
    with pytest.raises(DsbError, match=message):
        sweep("triples", small | {"training.device": "auto"})
    assert device.find_device("cpu").type == "cpu"
    if not wheel:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert device.find_device("auto").type == "cpu"


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_fault_in_the_compiler_is_caught_and_the_run_trains_as_in_eager_mode(
    tiny, tmp_path, monkeypatch, capsys, backend
):
    """The model is really compiled, with the backward graph's products turned into sums."""

    def plant(graph):
        if any("tangents" in node.name for node in graph.nodes):
            for node in graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor):
                node.target = torch.ops.aten.add.Tensor

    def without_inductor(module, _inputs):
        plant(module.graph)
        module.recompile()
        return make_boxed_func(module)

    def small_model(_objective):
        layers = (
            torch.nn.Flatten(),
            torch.nn.Linear(12, 8),
            torch.nn.Dropout(),
            torch.nn.Linear(8, 3),
        )
        return torch.nn.Sequential(*layers)

    monkeypatch.setattr(Classifier, "build_model", small_model)
    if backend == "aot_eager":
        faulty = aot_autograd(fw_compiler=without_inductor)
        compile_with = torch.compile
        monkeypatch.setattr(
            torch, "compile", lambda model, **_: compile_with(model, backend=faulty)
        )
    options = tiny | {"data.resolution": 2}
    train("small_cpu.yaml", options | {"run.dir": tmp_path / "eager"})
    torch.compiler.reset()
    with torch._inductor.config.patch(post_grad_custom_post_pass=plant):
        result = train("small_cpu.yaml", options | {"training.compile": True})
    torch.compiler.reset()
    assert not result["compiled"] and "gives wrong gradients" in capsys.readouterr().err
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("run", "eager")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("arch", "layer"),
    [("test_resnet", "layer2.0.conv1"), ("convnext_w8-8-8-8_d1-1-1-1", "stages.1.blocks.0.norm")],
)
def test_one_wrong_gradient_is_found_even_behind_a_scale_of_zero(arch, layer, precision):
    objective = objective_of({"model.arch": arch}, precision)
    model, eager = objective.model, SummedLoss(objective)
    weight = model.get_submodule(layer).weight
    batch = torch.randn(32, 3, 32, 32), torch.arange(32) % 3
    before = {name: value.clone() for name, value in model.state_dict().items()}
    exact = SummedLoss(objective_of({"model.arch": arch}))
    exact._objective.model = model  # it rounds differently, as compiled code does

    hooks = []

    def wrong(images, targets):
        hooks.append(weight.register_hook(lambda gradient: gradient.flip(0)))
        return exact(images, targets)

    assert wrong_gradient(model, eager, exact, *batch) is None
    assert wrong_gradient(model, eager, wrong, *batch).startswith(f"{layer}.weight is off by")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_resnet_50_whose_first_half_loses_its_gradient_is_caught():
    """Its gradients are so noisy that five times the noise is more than a whole gradient."""
    objective = objective_of({"model.arch": "resnet50"})
    model, eager = objective.model, SummedLoss(objective)
    batch = torch.randn(8, 3, 64, 64), torch.arange(8) % 3

    def losing(images, targets):
        with model.layer2.register_forward_hook(lambda _m, _i, out: out.detach() + 0 * out):
            return eager(images, targets)

    def rounding_otherwise(images, targets):
        return eager(images.bfloat16().float(), targets)

    assert wrong_gradient(model, eager, rounding_otherwise, *batch) is None
    found = wrong_gradient(model, eager, losing, *batch)
    assert re.fullmatch(r"(conv1|bn1|layer1|layer2)\S+ is off by 100%", found)


@pytest.mark.parametrize(
    ("failure", "free", "message"),
    [
        (
            "no kernel image is available",
            9e9,
            r"no code for this GPU, a V100 \(sm_70\).*sm_75, sm_90",
        ),
        ("CUDNN_STATUS_NOT_INITIALIZED", 9e9, "seem not to match.*LD_LIBRARY_PATH puts those in"),
        ("FIND was unable to find an engine", 9e9, "seem not to match"),
        ("CUDNN_STATUS_NOT_INITIALIZED", 1e7, "memory of cuda:0 is full"),
    ],
)
def test_a_gpu_that_fails_at_its_first_work_has_the_cause_named(
    tmp_path, monkeypatch, failure, free, message
):
    def fail(_device):
        raise RuntimeError(failure)

    (tmp_path / "libcudnn.so.9").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(device, "_try_libraries", fail)
    device._require_working_gpu.cache_clear()
    with pretend_cuda(monkeypatch), pytest.raises(DsbError, match=message):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (free, 16e9))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "V100")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
        device.find_device("auto")


@pytest.mark.parametrize(("free", "message"), [(9e9, "seem not to match"), (1e7, "out of memory")])
def test_a_library_that_does_not_start_lacks_memory_only_if_the_gpu_is_full(
    monkeypatch, free, message
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (free, 16e9))
    with pytest.raises(DsbError, match=message), torch_setup(torch.device("cpu"), 0):
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED")


@pytest.fixture
def cpu_with_bf16(monkeypatch, tmp_path):
    """Returns the seconds that a pass takes in each precision, for the test to set."""
    seconds = {"fp32": 1.0, "bf16": 1.3}
    monkeypatch.setattr(cpu_speed, "cache_dir", lambda: tmp_path)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(
        cpu_speed, "time_pass", lambda objective, _: seconds[objective.precision.name]
    )
    return seconds


def test_auto_takes_the_faster_precision_and_a_run_keeps_its_own(
    tiny, tmp_path, monkeypatch, cpu_with_bf16
):
    options = tiny | {"training.precision": "auto"}
    crash_at(monkeypatch, 3, options)
    cpu_with_bf16["bf16"] = 0.7
    assert train("small_cpu.yaml", options | {"run.dir": tmp_path / "a"})["precision"] == "fp32"
    monkeypatch.setattr(cpu_speed, "cache_dir", lambda: tmp_path / "a")  # as on another machine
    assert train("small_cpu.yaml", options | {"run.dir": tmp_path / "b"})["precision"] == "bf16"
    assert train("small_cpu.yaml", options)["precision"] == "fp32"


def test_a_run_of_the_first_release_goes_on_in_bf16(tiny, monkeypatch, cpu_with_bf16):
    options = tiny | {"training.precision": "auto"}
    crash_at(monkeypatch, 3, options)
    record = json.loads((path := tiny["run.dir"] / "run.json").read_text())
    del record["precision"]
    path.write_text(json.dumps(record))
    assert train("small_cpu.yaml", options)["precision"] == "bf16"


@pytest.mark.parametrize(("steps", "warning"), [(43_200, None), (216_000, "about 2.5 days")])
def test_a_run_of_days_on_a_cpu_says_so_before_its_first_step(
    tiny, monkeypatch, capsys, cpu_with_bf16, steps, warning
):
    crash_at(monkeypatch, 0, tiny | {"training.steps": steps})  # at a second for each
    said = capsys.readouterr().err
    assert warning in said if warning else "days" not in said


@pytest.mark.parametrize(
    "message", ["CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "FIND was unable to find an engine"]
)
def test_a_librarys_lack_of_memory_is_taken_for_one(tiny, monkeypatch, message):
    summed_loss = Classifier.summed_loss

    def with_room_for_four(objective, images, targets):
        if len(images) > 4:
            raise RuntimeError(message)
        return summed_loss(objective, images, targets)

    monkeypatch.setattr(Classifier, "summed_loss", with_room_for_four)
    with pytest.raises(DsbError, match=f"out of memory .{message}.*training.micro_batch"):
        train("small_cpu.yaml", tiny)
    options = tiny | {"model.arch": "test_vit", "training.micro_batch": "auto"}
    assert train("small_cpu.yaml", options)["micro_batch"] == 4


def test_every_rank_of_a_job_logs_its_error(monkeypatch, capsys):
    def fail(_config):
        raise DsbError("b/train.beton is damaged")

    monkeypatch.setattr(run, "run", fail)
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"):
        monkeypatch.setenv(name, "3")
    assert worker.attempt({}) == "b/train.beton is damaged"
    assert capsys.readouterr().err == "Process 3: b/train.beton is damaged\n"


def test_a_torchcodec_with_the_race_is_passed_over(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torchcodec"), "__version__", "0.16.0")
    assert nvjpeg_engine.find_decoder.__wrapped__()[0] == "torchvision"
