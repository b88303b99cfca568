"""Holds a compiled model's gradients to eager mode's, on one pass.

Inductor has given wrong gradients without an error, and a run would then only learn less.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ...models.undisturbed import undisturbed

Loss = Callable[[Tensor, Tensor], Tensor]
_NUDGE = 2**-7  # of the input, which is a step of bf16
# A gradient may be off by this many times what the nudge changes, and by this share of itself.
_TIMES_THE_NOISE = 5
_SHARE = 0.02
_SHARE_ALONG = 0.25  # of itself, that it may always be off by in its own direction
_FAINT_SCALE = 0.01
_RAISED_SCALE = 0.1


def wrong_gradient(
    model: nn.Module, eager: Loss, compiled: Loss, images: Tensor, targets: Tensor
) -> str | None:
    """Describe the parameter whose compiled gradient is furthest off, or return None if none is.

    How far rounding can move a gradient depends on the model and the precision. So that is
    measured too, by an eager pass on slightly different images.

    Behind ReLU and BatchNorm that noise is a third of the gradient, and a few times as much would
    let a gradient of zero pass. But noise points every way, and little of it lies along the
    gradient. So the error in that one direction has a limit of its own.
    """
    parameters = {name: value for name, value in model.named_parameters() if value.requires_grad}

    def gradients(loss: Loss, inputs: Tensor) -> list[Tensor]:
        with undisturbed(model), torch.random.fork_rng([inputs.device] if inputs.is_cuda else []):
            _wake_silent_layers(parameters)
            value = loss(inputs, targets) / len(inputs)
            return list(torch.autograd.grad(value, [*parameters.values()], materialize_grads=True))

    def distances(first: list[Tensor], second: list[Tensor]) -> Tensor:
        return torch.stack([(a - b).norm() for a, b in zip(first, second, strict=True)]).cpu()

    expected = gradients(eager, images)
    sizes = torch.stack([gradient.norm() for gradient in expected]).cpu()
    noise = distances(gradients(eager, _nudged(images)), expected)
    actual = gradients(compiled, images)
    errors = distances(actual, expected)
    rounding = torch.finfo().eps * sizes.max() + torch.finfo().tiny
    limits = _TIMES_THE_NOISE * noise + _SHARE * sizes + rounding

    products = [((a - e) * e).sum() for a, e in zip(actual, expected, strict=True)]
    errors_along = torch.stack(products).cpu().abs() / (sizes + rounding)
    lengths = torch.tensor([gradient.numel() for gradient in expected])
    noise_along = noise * (1 + _TIMES_THE_NOISE / lengths.sqrt())
    limits_along = torch.maximum(noise_along, _SHARE_ALONG * sizes) + rounding

    excess = torch.maximum(errors / limits, errors_along / limits_along)
    excess = torch.where(limits.isfinite(), excess.nan_to_num(torch.inf), 0)
    worst = int(excess.argmax())
    if not excess[worst] > 1:
        return None
    return f"{list(parameters)[worst]} is off by {errors[worst] / sizes[worst]:.0%}"


def _nudged(images: Tensor) -> Tensor:
    noise = torch.randn(images.shape[1:], generator=torch.Generator().manual_seed(0))
    return (images * (1 + _NUDGE * noise.to(images.device))).to(images.dtype)


@torch.no_grad()
def _wake_silent_layers(parameters: dict[str, nn.Parameter]) -> None:
    """Raise the scales that start near 0, behind which a whole block would have no gradient."""
    for name, value in parameters.items():
        if value.ndim == 1 and not name.endswith("bias"):
            value.masked_fill_(value.abs() < _FAINT_SCALE, _RAISED_SCALE)
