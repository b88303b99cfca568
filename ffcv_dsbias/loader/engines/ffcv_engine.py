"""The `ffcv` engine. Call `ffcv_problem` before importing this module.

It takes two things from FFCV: the Loader's producer thread, which calls our one operation for each
batch, and the libturbojpeg that FFCV links to, for the JPEGs that our decoder declines. FFCV's
compiler, memory manager, traversal orders, decoders and transforms are switched off or unused.

One FFCV Loader serves all the sources, since each batch mixes them: its batches of indices are
plans, and the operation reads whichever file a row names.
"""

import importlib.util
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ffcv._libffcv
import ffcv.loader.loader
import numba
import numpy as np
import torch
from ffcv.pipeline import Compiler, PipelineSpec
from ffcv.pipeline.operation import Operation

from ...store.reader import BetonFile
from ..runtime.batches import MAX_BATCHES_AHEAD, Batch, BatchMaker, MakeBatch
from .turbojpeg import TurboJpeg

_GLOBALS_LOCK = threading.Lock()


def _epoch_iterator_without_cuda() -> Any:
    """Return FFCV's EpochIterator class, made to believe that there is no GPU.

    Wherever there is one, the stock class takes memory on the first, even for a CPU run. This one
    comes from a private copy of the module, so that stock loaders keep their streams.
    """
    spec: Any = importlib.util.find_spec("ffcv.loader.epoch_iterator")
    module: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.IS_CUDA = False
    return module.EpochIterator


EpochIterator: Any = _epoch_iterator_without_cuda()


class _MakeBatchOperation(Operation):
    """Stands in for FFCV's image decoder, and makes the whole batch.

    It asks FFCV for no memory, since FFCV reuses its slots and the caller keeps what it is given.
    """

    def declare_state_and_memory(self, previous_state: Any) -> tuple[Any, None]:
        return previous_state, None

    def generate_code(self) -> Callable[..., Batch]:
        # FFCV passes a decoder its batch of indices and its storage state. _FfcvProducer has put
        # a plan in place of the first, and the function that makes a batch in place of the second.
        return lambda plan, _memory, _metadata, make: make(plan)


class _NoMemoryManager(nullcontext):
    """Stands in for FFCV's, which builds Python sets for every sample. The workers do the reads."""

    state = None

    def compile_reader(self) -> None: ...

    def start_batch(self, _number: int) -> None: ...

    def schedule_epoch(self, _batches: Any) -> "_NoMemoryManager":
        return self


class _FfcvProducer(EpochIterator):
    """FFCV's producer thread, going through plans in place of batches of indices."""

    def __init__(
        self, loader: Any, plans: Iterator[np.ndarray], make: MakeBatch, maker: BatchMaker
    ) -> None:
        self._plans = plans
        self._make = make
        self._maker = maker
        self._torch_threads = torch.get_num_threads()
        self._compiler_threads = Compiler.num_threads
        super().__init__(loader, order=())  # which calls `start`

    def start(self) -> None:
        self.iter_ixes = self._plans_with_threads_restored()
        self.storage_state = self._make
        super().start()

    def _plans_with_threads_restored(self) -> Iterator[np.ndarray]:
        """Yield the plans, after undoing the thread counts that FFCV's loop has just set."""
        Compiler.num_threads = self._compiler_threads
        torch.set_num_threads(self._torch_threads)
        yield from self._plans

    def run(self) -> None:
        with self._maker.producing(self.output_queue):
            super().run()
        del self.iter_ixes  # it refers back to this object


def _ffcv_loader(path: Path, pipelines: dict[str, Any]) -> Any:
    """Return FFCV's Loader on a file, without its compiler and its memory manager."""
    with (
        _GLOBALS_LOCK,
        # Our kernels are compiled and cached already; FFCV's compiler takes seconds each time.
        patch.object(Compiler, "is_enabled", False),
        patch.object(Compiler, "set_num_threads"),
        patch.object(ffcv.loader.loader, "OSCacheManager", _NoMemoryManager),
    ):
        loader = ffcv.Loader(
            str(path),
            batch_size=1,
            num_workers=1,
            os_cache=True,
            seed=0,
            indices=[0],
            batches_ahead=MAX_BATCHES_AHEAD,
            pipelines=pipelines,
        )
    del loader.reader.alloc_table  # only the memory manager reads it
    return loader


class FfcvEngine:
    """Implements Engine on FFCV's Loader, which is built on `file` and reads no sample of it."""

    name = "ffcv"
    package = "ffcv"

    def __init__(self, file: BetonFile) -> None:
        turbojpeg = TurboJpeg(ffcv._libffcv.__file__)
        self.work = turbojpeg.work
        self.slot_loader = turbojpeg.slot_loader
        pipelines: dict[str, Any] = dict.fromkeys(file.field_names)
        pipelines[file.image_field] = PipelineSpec(file.image_field, decoder=_MakeBatchOperation())
        try:
            self._loader = _ffcv_loader(file.held.alias(), pipelines)
        except (ValueError, TypeError, KeyError, IndexError, AssertionError, SyntaxError) as error:
            # FFCV parses parts of the header that we have no use for, and so have not checked.
            raise file.damage(f"FFCV cannot read its header ({error})") from None

    def start(
        self, plans: Iterator[np.ndarray], make: MakeBatch, maker: BatchMaker
    ) -> _FfcvProducer:
        # FFCV sets torch's thread count to this, for the moment until the producer restores it.
        # So it is as near to that count as Numba allows.
        self._loader.num_workers = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        return _FfcvProducer(self._loader, plans, make, maker)
