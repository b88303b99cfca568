"""The backend that needs no GPU."""

import numpy as np
import torch
from torch import Tensor

from ..cpu.sample import LoadSlot
from ..runtime.batches import BatchMaker
from .base import Backend


class CpuBackend(Backend):
    """Has the CPU kernels do every step. Only the result crosses to the device."""

    kernels = "cpu"

    def prepare(self, plan: np.ndarray, maker: BatchMaker) -> Tensor:
        dtype = torch.float32 if self.dtype.is_floating_point else torch.uint8
        images = self._host_images(maker, len(plan), 3, dtype)
        self._render(plan, maker, images)
        return images

    def finish(self, prepared: Tensor, plan: np.ndarray, count: int) -> Tensor:
        return self._send(prepared, plan, count)

    def slot_loader(self, plan: np.ndarray, maker: BatchMaker) -> LoadSlot:
        return self.engine.slot_loader(maker.files, plan)
