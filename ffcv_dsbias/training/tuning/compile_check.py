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
_FAINT_SCALE = 0.01
_RAISED_SCALE = 0.1


def wrong_gradient(
    model: nn.Module, eager: Loss, compiled: Loss, images: Tensor, targets: Tensor
) -> str | None:
    """Describe the parameter whose compiled gradient is furthest off, or return None if none is.

    How far rounding can move a gradient depends on the model and the precision. So that is
    measured too, by an eager pass on slightly different images.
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
    errors = distances(gradients(compiled, images), expected)
    limits = _TIMES_THE_NOISE * noise + _SHARE * sizes + torch.finfo().eps * sizes.max()
    excess = torch.where(limits.isfinite(), errors.nan_to_num(torch.inf) / limits, 0)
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
