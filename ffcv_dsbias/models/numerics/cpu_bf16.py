"""Keeps the convolutions that oneDNN gets wrong in bf16 out of a CPU's autocast.

With torch 2.14 on AVX-512, some that have a stride or one column of output return wrong values,
read stale memory into the weights' gradient, or corrupt the heap. Some depthwise ones with a kernel
of 16 never return. In fp32 they are all right.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_WIDEST_KERNEL = 7  # ConvNeXt's


def _largest(value: int | Sequence[int]) -> int:
    return value if isinstance(value, int) else max(value)


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: Any = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    layout = stride, padding, dilation, groups
    reach = _largest(dilation) * (weight.shape[-1] - 1) + 1
    lowered = torch.is_autocast_enabled("cpu") and input.dtype != torch.float64
    is_safe = _largest(stride) == 1 and reach <= _WIDEST_KERNEL and reach < input.shape[-1]
    if is_safe or not lowered:
        return torch.conv2d(input, weight, bias, *layout)
    with torch.autocast("cpu", enabled=False):
        exact = torch.conv2d(
            input.float(), weight.float(), None if bias is None else bias.float(), *layout
        )
    return exact.to(torch.bfloat16)


class SafeConvolutions(TorchFunctionMode):
    """Computes in fp32 where there is a stride, a wide kernel, or a map no wider than it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        function = _conv2d if func is torch.conv2d else func
        return function(*args, **(kwargs or {}))
