import copy

import pytest
import torch
from timm.data.mixup import mixup_target
from timm.loss import SoftTargetCrossEntropy
from torch.overrides import TorchFunctionMode

from ffcv_dsbias import DsbError
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.models.numerics.precision import Precision
from ffcv_dsbias.training.learner import Learner

from support import objective_of


def lone_learner(arch, **training):
    values = {f"training.{name}": value for name, value in training.items()}
    objective = objective_of({"model.arch": arch} | values)
    return Learner(objective, objective.shard())


def test_accumulated_steps_equal_a_plain_loop_on_the_whole_batch():
    learner = lone_learner(
        "test_vit", steps=3, batch_size=10, micro_batch=4, final_learning_rate=1e-3
    )
    model = learner.model.double()
    plain = copy.deepcopy(model)
    named = dict(plain.named_parameters())
    exempt = {name for name in named if named[name].ndim < 2} | {"pos_embed", "cls_token"}
    optimizer = torch.optim.AdamW(
        [
            {"params": [named[name] for name in exempt], "weight_decay": 0},
            {"params": [named[name] for name in set(named) - exempt], "weight_decay": 0.3},
        ],
        lr=1e-3,
        betas=(0.9, 0.95),
    )
    for step in range(3):
        images, labels = torch.randn(10, 3, 32, 32).double(), torch.randint(3, (10,))
        soft = mixup_target(labels, 3, 0.7)
        loss = learner.step(step, zip(images.split(8), soft.split(8), strict=True))
        expected = SoftTargetCrossEntropy()(plain(images), mixup_target(labels, 3, 0.7, 0.1))
        optimizer.zero_grad()
        expected.backward()
        optimizer.step()
        assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    # By the median, since Adam magnifies rounding where a gradient is nearly 0. A wrong weight
    # decay would move it by about 1e-5.
    for name, weight in model.named_parameters():
        assert (weight - named[name]).abs().median() < 1e-8, name


class HostReads(TorchFunctionMode):
    """Notes each call that would make the host wait for a GPU."""

    WAITS = ("item", "tolist", "cpu", "numpy", "nonzero", "__bool__", "__int__", "__float__")

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        if name in self.WAITS or (name == "to" and "cpu" in args[1:]):
            self.calls.append(name)
        return func(*args, **(kwargs or {}))


def test_a_step_never_reads_a_value_from_the_device():
    learner = lone_learner("test_resnet", steps=9, batch_size=4)
    batch = torch.zeros(4, 3, 32, 32), torch.zeros(4, dtype=torch.long)
    with HostReads() as reads:
        loss = learner.step(0, iter([batch]))
        assert reads.calls == []
        loss.cpu().tolist()
    assert reads.calls == ["cpu", "tolist"]


@pytest.mark.parametrize(
    ("capability", "expected"), [((7, 0), "fp16"), ((8, 0), "bf16"), ((9, 0), "bf16")]
)
def test_a_gpu_gets_bf16_where_it_is_native(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert Precision.choose("auto", torch.device("cuda")).name == expected


@pytest.mark.parametrize(("native", "expected"), [(False, "fp32"), (True, "bf16")])
def test_a_cpu_gets_bf16_where_it_is_native(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert Precision.choose("auto", torch.device("cpu")).name == expected


@pytest.mark.parametrize("arch", ["alexnet", "resnet50", "convnext_tiny", "vit_small_patch16_224"])
def test_the_papers_models_build_channels_last_at_any_resolution(arch):
    model = build_model(arch, 3, 64)
    assert model(torch.zeros(2, 3, 64, 64)).shape == (2, 3)
    kernels = [weight for weight in model.parameters() if weight.ndim == 4]
    assert all(weight.is_contiguous(memory_format=torch.channels_last) for weight in kernels)


def test_a_model_that_cannot_be_built_is_explained():
    with pytest.raises(DsbError, match="Did you mean resnet50"):
        build_model("resnet_50", 3, 64)
    with pytest.raises(DsbError, match=r"alexnet cannot be built for 16 px.*data\.resolution"):
        build_model("alexnet", 3, 16)
