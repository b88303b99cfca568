"""bf16 on a CPU against double precision, on shapes that oneDNN gets wrong."""

import copy

import pytest
import torch
from torch import nn

from ffcv_dsbias.models.numerics.precision import Precision
from ffcv_dsbias.training.learner import SummedLoss

from support import objective_of

BF16 = Precision("bf16", torch.device("cpu"))


def output_and_gradients(layer, images):
    images = images.clone().requires_grad_()
    with BF16.autocast():  # which leaves doubles as they are
        output = layer(images)
    return output, *torch.autograd.grad(output.square().sum(), (images, layer.weight))


@pytest.mark.parametrize(
    ("channels", "side", "kernel", "stride", "padding"),
    [(48, 1, 3, 2, 1), (3, 1, 7, 2, 3), (4, 16, 16, 16, 0), (48, 14, 7, 7, 3), (1, 2, 2, 1, 0)],
)
def test_a_convolution_and_its_gradients_are_right(channels, side, kernel, stride, padding):
    layer = nn.Conv2d(channels, 24, kernel, stride, padding).to(memory_format=torch.channels_last)
    images = torch.randn(2, channels, side, side).contiguous(memory_format=torch.channels_last)
    exact = output_and_gradients(copy.deepcopy(layer).double(), images.double())
    ours = output_and_gradients(layer, images)
    assert (ours[0].dtype, exact[0].dtype) == (torch.bfloat16, torch.float64)
    for value, expected in zip(ours, exact, strict=True):
        assert (value - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize(
    ("side", "kernel", "stride", "kept"),
    [(8, 7, 1, "c10::BFloat16"), (8, 3, 2, "float"), (3, 3, 1, "float"), (32, 16, 1, "float")],
)
def test_only_the_unsafe_ones_leave_bf16(side, kernel, stride, kept):
    """Holds the guard in place on processors that have none of the faults."""
    images, weight = torch.ones(1, 4, side, side), torch.ones(4, 4, kernel, kernel)
    with torch.profiler.profile(record_shapes=True) as profile, BF16.autocast():
        nn.functional.conv2d(images, weight, stride=stride)
    (event,) = (event for event in profile.events() if event.name == "aten::convolution")
    assert event.input_dtypes[:2] == [kept, kept]


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_the_loss_compiles_to_one_graph(precision):
    loss = SummedLoss(objective_of({"model.arch": "test_resnet"}, precision))
    batch = torch.randn(4, 3, 16, 16), torch.arange(4) % 3
    assert torch.equal(torch.compile(loss, fullgraph=True, backend="eager")(*batch), loss(*batch))
