"""timm's Muon for runs that are not in bf16."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim import Muon
from torch.overrides import TorchFunctionMode


class _NoBfloat16(TorchFunctionMode):
    """Gives float32 wherever bfloat16 is asked for."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs.get("dtype") is torch.bfloat16:
            kwargs["dtype"] = torch.float32
        return function(*args, **kwargs)


class Float32Muon(Muon):
    """Orthogonalises in float32, for which neither timm nor torch has an option.

    Their bf16 makes the update fifteen times as slow on a processor that lacks it.
    """

    def step(self, closure: Any = None) -> Any:
        with _NoBfloat16():
            return super().step(closure)
