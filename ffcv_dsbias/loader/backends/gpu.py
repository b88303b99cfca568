"""The two backends that augment with Triton kernels. They differ in who decodes and resizes.

The kernels are imported where they are used, since a CPU run must work without Triton.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cpu.sample import GOOD, LoadSlot
from ..engines.cuts import Cuts, cut_all
from ..engines.nvjpeg_engine import Decoder
from ..plan.operations import SKIP
from ..plan.schema import NO_CORRUPTION
from ..runtime.batches import BatchMaker
from ..transforms.finish import as_dtype
from .base import Backend


class _TritonBackend(Backend):
    """Has the GPU do every step that follows the resize."""

    kernels = "triton"

    @abstractmethod
    def resized(self, prepared: Any) -> Tensor:
        """Return every slot's resized crop on the device, as N x H x W x 3 bytes."""

    def finish(self, prepared: Any, plan: np.ndarray, count: int) -> Tensor:
        from ..gpu.augment import augment
        from ..gpu.corrupt import corrupt

        pixels = corrupt(self.resized(prepared), plan, self.side_stream)
        floats = self.dtype if self.dtype.is_floating_point else torch.float32
        return as_dtype(augment(pixels, plan, count, floats, self.side_stream), self.dtype)

    def slot_loader(self, plan: np.ndarray, maker: BatchMaker) -> LoadSlot:
        """Augment the whole plan on the device, and bring it back to the host."""
        from ..gpu.augment import flip_and_randaug
        from ..gpu.corrupt import corrupt

        prepared = self.prepare(plan, maker)
        with self.side_stream.entered():
            pixels = corrupt(self.resized(prepared), plan, self.side_stream)
            images = flip_and_randaug(pixels, plan, self.side_stream).flatten(1).cpu().numpy()

        def load(slot: int, out: np.ndarray) -> int:
            out[: images.shape[1]] = images[slot]
            return GOOD

        return load


class GpuAugmentBackend(_TritonBackend):
    """Has the host cut, decode and resize. The resized bytes cross to the GPU."""

    def prepare(self, plan: np.ndarray, maker: BatchMaker) -> Tensor:
        resize_only = plan.copy()
        resize_only["corruption"] = NO_CORRUPTION
        resize_only["flip"] = False
        resize_only["operation"] = SKIP
        resize_only["luma_is_enough"] = False
        resize_only["partner"] = np.arange(len(plan))
        pixels = self.side_stream.host_buffer((len(plan), self.side, self.side, 3), torch.uint8)
        self._render(resize_only, maker, pixels)
        return pixels

    def resized(self, prepared: Tensor) -> Tensor:
        return self.side_stream.send(prepared)


@dataclass(frozen=True)
class GpuDecodeBackend(_TritonBackend):
    """Has the host only cut. The small JPEGs cross to the GPU, which decodes and resizes them."""

    decode: Decoder

    def prepare(self, plan: np.ndarray, maker: BatchMaker) -> Cuts:
        return cut_all(plan, self.side, maker, self.side_stream)

    def resized(self, prepared: Cuts) -> Tensor:
        from ..gpu.resize import resize

        # nvJPEG ignores the order of our stream, and may be handed memory that the last batch's
        # kernels still read (pytorch/vision#9606).
        self.side_stream.drain()
        decoded = self.decode(prepared.jpegs, self.side_stream.device)
        return resize(decoded, prepared, self.side, self.side_stream)
