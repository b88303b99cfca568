"""Joins files, plans and an engine into a stream of tensors."""

import math
import weakref
from collections.abc import Generator, Iterator, Sequence

import numpy as np
import torch

from ..beton.reader import BetonFile
from ..errors import DsbError, require_choice
from ..host import worker_count
from .batches import Batch, BatchMaker
from .engines import open_engine
from .mix import soft_targets
from .plan import Planner, Sampling
from .recipe import ENGINES, MIXING_GROUP

Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]


def find_device(name: str | torch.device) -> torch.device:
    """`auto` is the GPU where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        return torch.empty(0, device=device).device
    except Exception as error:  # torch raises four kinds, by backend
        reason = str(error).splitlines()[0]
        raise DsbError(f"The device {name!r} cannot be used ({reason}). Try cpu.") from None


class Stream:
    """Batches from the first `limit` images of each of several files, one for each class."""

    def __init__(
        self,
        files: dict[str, BetonFile],
        sampling: Sampling,
        engine: str,
        workers: int | None,
        device: torch.device,
        limit: int | None = None,
    ) -> None:
        require_choice("engine", engine, ENGINES)
        for name, file in files.items():
            if not len(file):
                raise DsbError(
                    f"{file.path} has no images. Write {name} again with `dsb-write --overwrite`, "
                    "and --n and --n-val above 0."
                )
            if limit is not None and len(file) < limit:
                raise DsbError(
                    f"data.n is {limit:,}, but {file.path} has only {len(file):,} images. Lower "
                    f"it, or write {name} again with `dsb-write --n {limit} --overwrite`."
                )
        self.files: Sequence[BetonFile] = list(files.values())
        entries = [file.entries[:limit] for file in self.files]
        self.counts = [len(source) for source in entries]
        self.planner = Planner(list(files), entries, sampling)
        self._sampling, self._workers, self._device = sampling, worker_count(workers), device
        self.engine = open_engine(engine, self.files[0])

    def training(self, start_step: int, micro_batch: int | None = None) -> Batches:
        """Endless. With `micro_batch`, a step comes in parts that split evenly into that size."""
        size = self._sampling.batch_size
        if micro_batch:
            size = min(size, math.lcm(micro_batch, MIXING_GROUP))
        plans = self.planner.training(start_step, size)
        return self._run(plans, size, soft=self._sampling.augment == "full")

    def each_image_once(self) -> Batches:
        return self._run(self.planner.each_image_once(), self._sampling.batch_size, soft=False)

    def _run(self, plans: Iterator[np.ndarray], size: int, soft: bool) -> Batches:
        side = self._sampling.resolution
        maker = BatchMaker(self.engine.work, self.files, size, side, self._workers, self._device)
        producer = self.engine.start(plans, maker)
        # A finalizer, so that it also runs at exit, while the threads can still be ended.
        stop = weakref.finalize(maker, maker.stop, producer)
        try:
            for (batch,) in producer:
                maker.room.release()
                yield self._deliver(batch, soft)
            if maker.failure:
                raise maker.failure
        finally:
            stop()

    def _deliver(self, batch: Batch, soft: bool) -> tuple[torch.Tensor, torch.Tensor]:
        plan, images = batch.plan, batch.images.permute(0, 3, 1, 2)
        labels = soft_targets(plan, len(self.files)) if soft else plan["source"].copy()
        targets = torch.from_numpy(labels)
        if self._device.type != "cuda":
            return images.to(self._device), targets.to(self._device)
        targets = targets.pin_memory().to(self._device, non_blocking=True)
        return images.to(self._device, non_blocking=True), targets
