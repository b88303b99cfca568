"""Keeps the convolutions that oneDNN gets wrong in bf16 out of a CPU's autocast.

With torch 2.14 on AVX-512, some that have a stride or one column of output return wrong values,
read stale memory into the weights' gradient, or corrupt the heap. In fp32 they are right.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _most(value: int | Sequence[int]) -> int:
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
    reach = _most(dilation) * (weight.shape[-1] - 1) + 1
    lowered = torch.is_autocast_enabled("cpu") and input.dtype != torch.float64
    if not lowered or (_most(stride) == 1 and input.shape[-1] > reach):
        return torch.conv2d(input, weight, bias, *layout)
    with torch.autocast("cpu", enabled=False):
        exact = torch.conv2d(
            input.float(), weight.float(), None if bias is None else bias.float(), *layout
        )
    return exact.to(torch.bfloat16)


class SafeConvolutions(TorchFunctionMode):
    """Computes in fp32 where there is a stride, or the map is no wider than the kernel."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_conv2d if func is torch.conv2d else func)(*args, **(kwargs or {}))
