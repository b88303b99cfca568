"""Joins files, a planner and a backend into a stream of tensors."""

import math
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import numpy as np
import torch

from ..common.errors import DsbError, say_once
from ..common.host import loader_threads, worker_count
from ..config.reference import MIXING_GROUP
from ..store.reader import BetonFile
from .backends.gpu import GpuDecodeBackend
from .backends.select import LoaderOptions, select_backend
from .plan.planner import Planner, StreamSpec
from .runtime.batches import MAX_BATCHES_AHEAD, Batch, BatchMaker
from .runtime.reading import read_ahead
from .transforms.apply import Transform

Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]
# The memory that batches made in advance may take.
_HOST_BYTES_AHEAD = 300_000_000
_GPU_BYTES_AHEAD = 700_000_000
_GPU_PART = 512  # with fewer images, many workers would spend their time waiting for the last one


class Stream:
    """Makes batches of `(images, targets)` from .beton files.

    Args:
        files: Each source's file, by its name. An image's class is its file's position here.
        stream_spec: What the batches hold.
        options: How they are made.
        labels: The class of each image of the files, end to end, in place of that.
        num_classes: The number of those classes, some of which may have no image here.
    """

    def __init__(
        self,
        files: dict[str, BetonFile],
        stream_spec: StreamSpec,
        options: LoaderOptions,
        labels: np.ndarray | None = None,
        num_classes: int | None = None,
    ) -> None:
        for name, file in files.items():
            file.require_images(name)
        Transform(stream_spec.input_spec, stream_spec.resolution)  # fails now, not in a thread

        self.files: Sequence[BetonFile] = list(files.values())
        entries = [file.entries for file in self.files]
        self.counts = [len(source) for source in entries]
        self.planner = Planner(list(files), entries, stream_spec, labels)
        self.batch_size = stream_spec.batch_size
        self.patches = stream_spec.input_spec.patches  # the rows of each image in evaluation
        self._num_classes = num_classes or len(files)
        self._stream_spec = stream_spec
        self._workers = worker_count(options.workers)
        if options.workers is None:
            self._workers = loader_threads(self._workers)
        self.selection = select_backend(self.files, stream_spec, options)
        self.engine = self.selection.backend.engine
        self.decodes_on_gpu = isinstance(self.selection.backend, GpuDecodeBackend)
        if options.gpu_decodes and not self.decodes_on_gpu:
            say_once(
                "This run was trained on nvJPEG's pixels, and the host decodes here. Its colours "
                "differ a little, so the scores may differ too."
            )

    def training(
        self, start_step: int, micro_batch: int | None = None, slots: range | None = None
    ) -> Batches:
        """Yield training batches without end.

        Args:
            start_step: The first step.
            micro_batch: If given, a step comes in parts that split evenly into this size.
            slots: The positions in each step's batch to make. The default is all of them.
        """
        slots = slots or range(self.batch_size)
        part_size = min(self._part_size(micro_batch), len(slots)) if micro_batch else len(slots)
        plans = self.planner.training(start_step, part_size, slots)
        return _as_pairs(self.run(plans, part_size, soft_targets=self._stream_spec.mixes))

    def each_image_once(self, images: range | None = None) -> Batches:
        """Yield evaluation views. `images` are positions in all the files, laid end to end."""
        plans = self.planner.each_image_once(images)
        return _as_pairs(self.run(plans, self.batch_size * self.patches, soft_targets=False))

    def _part_size(self, micro_batch: int) -> int:
        """Return a multiple of the micro-batch, within the memory budget if one micro-batch is.

        Whole mixing groups are best, since a part of a group must also make its guests.
        """
        most = self._images_in_budget()
        whole_groups = math.lcm(micro_batch, MIXING_GROUP)
        if whole_groups <= most:
            wanted = _GPU_PART if self.selection.backend.kernels == "triton" else 0
            return whole_groups * max(min(wanted, most) // whole_groups, 1)
        if self._stream_spec.mixes:
            most = max(most - MIXING_GROUP, most // 2)
        return micro_batch * max(most // micro_batch, 1)

    def _images_in_budget(self) -> int:
        backend = self.selection.backend
        input_spec = self._stream_spec.input_spec
        on_gpu = backend.side_stream.device.type == "cuda"
        budget = _GPU_BYTES_AHEAD if on_gpu else _HOST_BYTES_AHEAD
        is_made_on_host = backend.kernels == "cpu" or input_spec.is_transformed
        value_bytes = torch.float32.itemsize if is_made_on_host else backend.dtype.itemsize
        return budget // (backend.side**2 * input_spec.output_channels * value_bytes)

    def _batches_ahead(self, part_size: int) -> int:
        has_guests = self._stream_spec.mixes and part_size % MIXING_GROUP
        rows = part_size + (min(part_size, MIXING_GROUP) if has_guests else 0)
        return min(max(self._images_in_budget() // rows, 1), MAX_BATCHES_AHEAD)

    def run(
        self, plans: Iterator[np.ndarray], part_size: int, soft_targets: bool
    ) -> Generator[Batch, None, None]:
        """Have a producer thread turn each plan into a batch, and yield those.

        Args:
            plans: Plans from this stream's planner.
            part_size: The most images in a plan, guests aside.
            soft_targets: Whether the targets are shares of each class, in place of its number.
        """
        backend = self.selection.backend
        input_spec = self._stream_spec.input_spec
        maker = BatchMaker(self.files, self._workers, self._batches_ahead(part_size))
        unchecked = [file for file in self.files if not file.has_checksums]

        def make(plan: np.ndarray) -> Batch:
            return backend.make(plan, maker, input_spec, self._num_classes, soft_targets)

        maker.start(read_ahead(plans, self.files, maker.readers), make)
        # A finalizer, so that it also runs at exit, while the threads can still be ended.
        stop = weakref.finalize(maker, maker.close)
        try:
            while batch := maker.take():
                backend.side_stream.hand_over(batch.ready, batch.images, batch.targets)
                for file in unchecked:
                    file.require_unchanged()
                yield batch
                if maker.is_forked:
                    raise DsbError(
                        "This iterator was begun before the process forked, and its threads "
                        "stayed in the parent. Call iter(loader) again in this process."
                    )
        finally:
            stop()


def _as_pairs(batches: Generator[Batch, None, None]) -> Batches:
    with closing(batches):
        for batch in batches:
            yield batch.images, batch.targets
