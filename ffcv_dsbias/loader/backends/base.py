"""What every backend shares. A backend turns a plan into a batch, with more or less of a GPU."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...config.input_spec import InputSpec
from ..cpu.sample import LoadSlot
from ..engines.base import Engine
from ..plan.planner import class_shares
from ..runtime.batches import Batch, BatchMaker
from ..runtime.side_stream import SideStream
from ..transforms.apply import Transform
from ..transforms.finish import as_dtype


@dataclass(frozen=True)
class Backend(ABC):
    """Makes a batch in two halves: one on the host's workers, and one on the side stream.

    The reference's input takes `prepare` and then `finish`, whose fused kernels also mix and
    normalise. Any other input is finished on the host by a `Transform`, which gets its augmented
    images from `slot_loader`.
    """

    engine: Engine
    side: int
    dtype: torch.dtype
    side_stream: SideStream
    kernels: ClassVar[str]

    def make(
        self,
        plan: np.ndarray,
        maker: BatchMaker,
        input_spec: InputSpec,
        num_classes: int,
        soft_targets: bool,
    ) -> Batch:
        """Return a plan's batch, without its guests. On a GPU the work is queued, not finished.

        This runs in the producer's thread.
        """
        count = len(plan) - int(plan["guest"].sum())
        if input_spec.seeds_as_targets:
            targets = plan["sample_seed"]
        elif soft_targets:
            targets = class_shares(plan, num_classes)
        else:
            targets = plan["label"]

        if input_spec.is_transformed:
            prepared = self._transformed(plan, maker, input_spec)
            finish = self._send
        else:
            prepared = self.prepare(plan, maker)
            finish = self.finish
        with self.side_stream.entered():
            images = finish(prepared, plan, len(plan) if input_spec.unfinished else count)
            return Batch(
                images=images.permute(0, 3, 1, 2),
                targets=self.side_stream.send(targets[:count]),
                ready=self.side_stream.mark(),
                plan=plan,
            )

    @abstractmethod
    def prepare(self, plan: np.ndarray, maker: BatchMaker) -> Any:
        """Do the host's half, and return what `finish` takes."""

    @abstractmethod
    def finish(self, prepared: Any, plan: np.ndarray, count: int) -> Tensor:
        """Return the first `count` slots on the device, mixed and normalised, N x H x W x 3."""

    @abstractmethod
    def slot_loader(self, plan: np.ndarray, maker: BatchMaker) -> LoadSlot:
        """Return what gives a worker a slot's bytes, augmented but neither mixed nor normalised."""

    def _transformed(self, plan: np.ndarray, maker: BatchMaker, input_spec: InputSpec) -> Tensor:
        if input_spec.unfinished:
            plan = plan.copy()
            plan["partner"] = np.arange(len(plan))
        transform = Transform(input_spec, self.side)
        images = self._host_images(maker, len(plan), transform.channels, torch.float32)
        maker.run_workers(plan, transform.work, self.slot_loader(plan, maker), plan, images.numpy())
        return images

    def _host_images(
        self, maker: BatchMaker, slots: int, channels: int, dtype: torch.dtype
    ) -> Tensor:
        """Return room on the host for N x H x W x C finished images."""
        shape = slots, self.side, self.side, channels
        if self.side_stream.device.type == "cuda":
            return self.side_stream.host_buffer(shape, dtype)
        memory = maker.recycler.take(math.prod(shape) * dtype.itemsize)
        return torch.from_numpy(memory).view(dtype).view(shape)

    def _send(self, prepared: Tensor, plan: np.ndarray, count: int) -> Tensor:
        return as_dtype(self.side_stream.send(prepared)[:count], self.dtype)

    def _render(self, plan: np.ndarray, maker: BatchMaker, out: Tensor) -> None:
        """Have the engine's workers fill `out` with float32 images or with uint8 pixels."""
        as_floats = out.dtype == torch.float32
        rows = out.numpy().reshape(len(plan), -1).view(np.uint8)
        maker.run_workers(plan, self.engine.work, maker.files, plan, rows, as_floats)
