"""Mixed precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from ...common.errors import DsbError
from .cpu_bf16 import SafeConvolutions

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Precision:
    """fp32, bf16 or fp16, on a device."""

    name: str
    device: torch.device

    @classmethod
    def choose(cls, requested: str, device: torch.device) -> "Precision":
        """Resolve training.precision.

        `auto` is bf16 where that is native, or else fp16 on a GPU and fp32 on a CPU. A new run on
        a CPU then times both, in `RunComponents.choose_precision`.
        """
        if device.type == "cuda":
            native = torch.cuda.get_device_capability(device) >= (8, 0)
            if requested == "bf16" and not native:
                raise DsbError("This GPU has no bf16. Set training.precision to auto or fp16.")
            fallback = "fp16"
        else:
            features = torch.cpu.get_capabilities()
            native = device.type == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
            fallback = "fp32"
        if requested != "auto":
            return cls(requested, device)
        return cls("bf16" if native else fallback, device)

    @classmethod
    def resumed(cls, begun: str, device: torch.device) -> "Precision":
        """Return the precision in which a run began, or raise DsbError if the device lacks it."""
        precision = cls.for_evaluation(begun, device)
        if precision.name != begun:
            raise DsbError(
                f"This run began in {begun}, which this GPU lacks. Resume it on another."
            )
        return precision

    @classmethod
    def for_evaluation(cls, trained: str, device: torch.device) -> "Precision":
        """Return a run's precision, or fp32 on a GPU that could not have trained it."""
        try:
            return cls.choose(trained, device)
        except DsbError:
            return cls("fp32", device)

    @property
    def input_dtype(self) -> torch.dtype:
        """The dtype of the loader's images, which on a GPU is what autocast would convert to."""
        return _DTYPES[self.name] if self.device.type == "cuda" else torch.float32

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a block's operations in this precision."""
        mixed = self.name != "fp32"
        cpu_bf16 = self.name == "bf16" and self.device.type == "cpu"
        with (
            torch.autocast(self.device.type, _DTYPES[self.name] if mixed else None, mixed),
            SafeConvolutions() if cpu_bf16 else nullcontext(),
        ):
            yield

    def scaler(self) -> torch.amp.GradScaler:
        """Return a loss scaler, which does nothing unless the precision is fp16."""
        return torch.amp.GradScaler(self.device.type, enabled=self.name == "fp16")
