"""Joins our cached kernels to FFCV's compiled pipelines.

FFCV compiles each operation anew for every Loader, with fast-math. A kernel that it called would
be compiled with it, slowly and to other pixels. So the code that we give FFCV only steps back into
Python, once a batch, where `run` hands the batch to threads that work without the GIL.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Real
from typing import Any

import numpy as np
from ffcv.pipeline.operation import Operation
from numba import njit, objmode

from ..common.errors import DsbError

_of_this_thread = threading.local()


class Epoch:
    """One pass of an `ffcv.Loader`, which FFCV runs in a thread of its own."""

    def __init__(self, producer: Any) -> None:
        loader = self.loader = producer.loader
        self._memory = producer.memory_allocations["operation"]
        self.operations: list[Any] = list(loader.graph.operation_to_node)
        self._number = loader.next_epoch - 1
        self._pool = ThreadPoolExecutor(loader.num_workers, "dsb-ffcv")

    def seed(self, operation: Any, indices: np.ndarray) -> int:
        """Return an operation's seed for a batch. Two operations of one kind get different ones."""
        alike = [other for other in self.operations if type(other) is type(operation)]
        name = type(operation).__name__, alike.index(operation), int(self.loader.seed), self._number
        digest = hashlib.sha256(repr(name).encode() + indices.tobytes()).digest()
        return int.from_bytes(digest[:8]) >> 1

    def output_shape(self, operation: Any) -> tuple[int, ...]:
        """Return the shape of one sample that an operation gives in this epoch."""
        node = self.loader.graph.operation_to_node[operation][0]
        return self._memory[node.id].shape[2:]  # after the batches ahead, and the slots

    def run_workers(self, work: Callable[[np.ndarray], None]) -> None:
        """Call `work(ticket)` in every worker, and wait. They take their slots from the ticket."""
        ticket = np.zeros(1, np.int64)
        tasks = [self._pool.submit(work, ticket) for _ in range(self.loader.num_workers)]
        wait(tasks)
        for task in tasks:
            task.result()


class BatchOperation(Operation):
    """An operation whose work on a batch is a Python method."""

    def run(self, epoch: Epoch, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` from `inputs`, for the samples at `indices` of the file."""
        raise NotImplementedError

    def generate_code(self) -> Callable[..., np.ndarray]:
        identity = id(self)

        def transform(inputs: np.ndarray, out: np.ndarray, indices: np.ndarray) -> np.ndarray:
            _run_in_python(identity, indices, inputs, out)
            return out

        transform.with_indices = True  # type: ignore[attr-defined]
        return transform


class BatchDecoder(BatchOperation):
    """A decoder whose `inputs` are each sample's address and size in FFCV's memory."""

    def generate_code(self) -> Callable[..., np.ndarray]:
        identity = id(self)
        read = self.memory_read

        def decode(indices: np.ndarray, out: np.ndarray, metadata: Any, storage: Any) -> np.ndarray:
            places = np.empty((len(indices), 2), np.int64)
            for slot in range(len(indices)):
                data = read(metadata[indices[slot]]["data_ptr"], storage)
                places[slot, 0] = data.ctypes.data
                places[slot, 1] = len(data)
            _run_in_python(identity, indices, places, out)
            return out

        return decode


class _Failure:
    """Takes a batch's place in FFCV's queue, and raises an error when the consumer unpacks it."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __iter__(self) -> Iterator[Any]:
        raise self._error


@njit  # apart from FFCV's code, in which Numba would warn that this takes the GIL
def _run_in_python(identity: int, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    with objmode():
        _run(identity, indices, inputs, out)


def _run(identity: int, indices: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """Run the operation with this id. Numba would pickle the operation itself into FFCV's code."""
    producer: Any = threading.current_thread()
    try:
        if not hasattr(_of_this_thread, "epoch"):
            _of_this_thread.epoch = Epoch(producer)
        epoch = _of_this_thread.epoch
        (operation,) = (one for one in epoch.operations if id(one) == identity)
        operation.run(epoch, indices.astype(np.int64), np.ascontiguousarray(inputs), out)
    except Exception as error:
        # An error that left FFCV's thread would leave the training loop waiting for ever.
        producer.output_queue.put(_Failure(error))
        raise StopIteration from None


def require_rgb_bytes(name: str, state: Any) -> None:
    """Raise DsbError unless a pipeline holds H x W x 3 uint8 arrays at this point."""
    if not (state.jit_mode and state.dtype == np.uint8 and tuple(state.shape)[2:] == (3,)):
        raise DsbError(
            f"{name} works on uint8 arrays of H x W x 3. Put it after the image's decoder, and "
            "before ToTensor and NormalizeImage."
        )


def require_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Return `value` as a float, or say what `name` accepts."""
    if isinstance(value, Real) and low <= float(value) <= high and math.isfinite(value):
        return float(value)
    bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise DsbError(f"{name} must be a number {bounds}, not {value!r}.")
