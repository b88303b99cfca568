"""Executes plans on a pool of threads, whichever engine schedules them."""

import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..beton.reader import BetonFile
from .sample import FAULTS

Work = Callable[[Sequence[BetonFile], np.ndarray, int, np.ndarray, np.ndarray, np.ndarray], None]
"""An engine's (files, plan, side, batch, ticket, faults): it takes slots until none is left."""

_NO_MORE_SLOTS = 1 << 40
MOST_AHEAD = 4
_BYTES_AHEAD = 300_000_000


@dataclass(frozen=True)
class Batch:
    plan: np.ndarray
    images: torch.Tensor  # slots x height x width x 3


class _Recycler:
    """Hands out float32 arrays, and reuses one's memory once nothing refers to it any more.

    Faulting in a fresh batch's pages costs more than normalising into them.
    """

    def __init__(self) -> None:
        self._spare: list[np.ndarray] = []
        self._open = True

    def take(self, count: int) -> np.ndarray:
        memory = self._spare.pop() if self._spare else None
        if memory is None or len(memory) < count * 4 + 64:
            memory = np.empty(count * 4 + 64, np.uint8)
        # Through a memoryview, so that views of this array keep it alive, not only `memory`.
        array = np.frombuffer(memory.data, np.float32, count, offset=-memory.ctypes.data % 64)
        weakref.finalize(array, self._give_back, memory).atexit = False
        return array

    def _give_back(self, memory: np.ndarray) -> None:
        if self._open and len(self._spare) < 2:
            self._spare.append(memory)

    def close(self) -> None:
        self._open = False
        self._spare.clear()


class BatchMaker:
    """One iteration's threads and buffers. An engine's producer thread calls `make`."""

    def __init__(
        self,
        work: Work,
        files: Sequence[BetonFile],
        size: int,
        side: int,
        workers: int,
        device: torch.device,
    ) -> None:
        self.failure: BaseException | None = None
        self._work, self._files, self._side = work, files, side
        self._workers, self._device = workers, device
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="dsb-loader-worker")
        self._recycler = _Recycler()
        self._ticket = np.zeros(1, np.int64)
        self._stopping = False
        # Counts the batch being made too, which a full queue would not.
        ahead = min(max(_BYTES_AHEAD // (size * side * side * 12), 1), MOST_AHEAD)
        self.room = threading.Semaphore(ahead)

    def make(self, plan: np.ndarray) -> Batch:
        """Waits for room, which the consumer releases as it takes each batch."""
        self.room.acquire()
        side = self._side
        ticket = self._ticket = np.zeros(1, np.int64)
        self._quit_if_stopping()
        images = self._allocate(len(plan) * side * side * 3)
        rows, faults = images.numpy().reshape(len(plan), -1), np.zeros(len(plan), np.int64)
        tasks = [
            self._pool.submit(self._work, self._files, plan, side, rows, ticket, faults)
            for _ in range(min(self._workers, len(plan)))
        ]
        wait(tasks)
        for task in tasks:
            task.result()
        self._quit_if_stopping()
        if faults.any():
            slot = np.flatnonzero(faults)[0]
            file = self._files[plan["source"][slot]]
            raise file.damage(FAULTS[faults[slot]], int(plan["index"][slot]))
        return Batch(plan, images.view(len(plan), side, side, 3))

    def _allocate(self, count: int) -> torch.Tensor:
        if self._device.type != "cuda":
            return torch.from_numpy(self._recycler.take(count))
        # torch recycles pinned memory itself, and only once the copy out of it has finished.
        with torch.cuda.device(self._device):
            return torch.empty(count, dtype=torch.float32, device="cpu", pin_memory=True)

    def _quit_if_stopping(self) -> None:
        if self._stopping:
            raise RuntimeError("the loader was closed")

    @contextmanager
    def producing(self, output: queue.Queue[Any]) -> Iterator[None]:
        """Wraps a producer's loop, so that an error ends the queue instead of starving it."""
        threading.current_thread().name = "dsb-loader"
        try:
            yield
        except BaseException as error:
            if self._stopping:
                error.__traceback__ = None  # its frames hold a batch, in a reference cycle
            else:
                self.failure = error
            output.put(None)

    def stop(self, producer: Any) -> None:
        """End the producer and the workers, and drop every batch that was not handed out."""
        if threading.current_thread().name.startswith("dsb-loader"):
            # The garbage collector can call this from a thread that it would have to wait for.
            threading.Thread(target=self.stop, args=(producer,)).start()
            return
        self._stopping = True
        self._ticket[0] = _NO_MORE_SLOTS
        self.room.release()
        self._recycler.close()
        while producer.is_alive() or not producer.output_queue.empty():
            with suppress(queue.Empty):
                producer.output_queue.get_nowait()
            producer.join(0.002)
        self._pool.shutdown()
        self.failure = None
