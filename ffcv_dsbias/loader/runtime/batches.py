"""One iteration's threads and buffers."""

import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...kernels.native import CACHE_LINE
from ...store.reader import BetonFile
from ..cpu.sample import FAULTS

MAX_BATCHES_AHEAD = 4
_PAST_EVERY_SLOT = 1 << 40
_MAX_SPARE_BUFFERS = 2
_READER_THREADS = 2
_THREAD_NAME = "dsb-loader"


@dataclass(frozen=True)
class Batch:
    """Holds a batch and its plan. On a GPU the tensors are complete once `ready` has passed."""

    images: torch.Tensor
    targets: torch.Tensor
    ready: torch.cuda.Event | None
    plan: np.ndarray


MakeBatch = Callable[[np.ndarray], Batch]
"""A function from a plan to its batch."""


class _Recycler:
    """Hands out arrays of bytes, and reuses one's memory once nothing refers to it any more.

    Faulting in a fresh batch's pages costs more than normalising into them.
    """

    def __init__(self) -> None:
        self._spare: list[np.ndarray] = []
        self._open = True

    def take(self, count: int) -> np.ndarray:
        """Return `count` uninitialised bytes that start on a cache line."""
        size = count + CACHE_LINE
        memory = self._spare.pop() if self._spare else None
        if memory is None or len(memory) < size:
            memory = np.empty(size, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        # Through a memoryview, so that views of this array keep it alive, not only `memory`.
        array = np.frombuffer(memory.data, np.uint8, count, offset=start)
        finalizer = weakref.finalize(array, self._give_back, memory)
        finalizer.atexit = False
        return array

    def _give_back(self, memory: np.ndarray) -> None:
        if self._open and len(self._spare) < _MAX_SPARE_BUFFERS:
            self._spare.append(memory)

    def close(self) -> None:
        """Free the spare memory, and keep none from now on."""
        self._open = False
        self._spare.clear()


class BatchMaker:
    """Holds the threads and the buffers of one iteration over a stream.

    Args:
        files: The files that plans refer to.
        workers: The number of worker threads.
        ahead: The number of batches that may be made before the consumer takes them.
    """

    def __init__(self, files: Sequence[BetonFile], workers: int, ahead: int) -> None:
        self.files = files
        self.recycler = _Recycler()
        self.readers = ThreadPoolExecutor(_READER_THREADS, f"{_THREAD_NAME}-reader")
        self._process_id = os.getpid()
        self._workers = workers
        self._pool = ThreadPoolExecutor(workers, f"{_THREAD_NAME}-worker")
        self._ticket = np.zeros(1, np.int64)
        self._stopping = False
        # The producer takes room for each batch that it starts, and the consumer gives it back. A
        # full queue would not count the batch being made.
        self._room = threading.Semaphore(ahead)
        self._made: queue.SimpleQueue[Batch | BaseException | None] = queue.SimpleQueue()
        self._producer: threading.Thread | None = None

    @property
    def is_forked(self) -> bool:
        """Whether this is a copy in a forked process, which has none of the threads."""
        return os.getpid() != self._process_id

    def run_workers(self, plan: np.ndarray, work: Callable[..., None], *arguments: Any) -> None:
        """Call `work(*arguments, ticket, faults)` in every worker, and wait for them all.

        `ticket` is a shared counter, from which `work` takes slots until it passes the plan's
        last. For a damaged sample `work` puts a key of FAULTS in `faults[slot]`, and the first of
        those is raised here.
        """
        ticket = np.zeros(1, np.int64)
        self._ticket = ticket
        self._quit_if_stopping()
        faults = np.zeros(len(plan), np.int64)
        tasks = [
            self._pool.submit(work, *arguments, ticket, faults)
            for _ in range(min(self._workers, len(plan)))
        ]
        wait(tasks)
        for task in tasks:
            task.result()
        self._quit_if_stopping()
        if faults.any():
            slot = np.flatnonzero(faults)[0]
            file = self.files[plan["source"][slot]]
            raise file.damage(FAULTS[faults[slot]], int(plan["index"][slot]))

    def _quit_if_stopping(self) -> None:
        if self._stopping:
            raise RuntimeError("the loader was closed")

    def start(self, plans: Iterator[np.ndarray], make: MakeBatch) -> None:
        """Start the producer, which is the thread that turns each plan into its batch."""
        self._producer = threading.Thread(
            target=self._produce, args=(plans, make), name=_THREAD_NAME, daemon=True
        )
        self._producer.start()

    def _produce(self, plans: Iterator[np.ndarray], make: MakeBatch) -> None:
        try:
            for plan in plans:
                self._room.acquire()
                self._made.put(make(plan))
            self._made.put(None)
        except BaseException as error:
            if not self._stopping:
                self._made.put(error)

    def take(self) -> Batch | None:
        """Return the next batch, or None after the last. The producer's error is raised here."""
        made = self._made.get()
        if isinstance(made, BaseException):
            raise made
        self._room.release()
        return made

    def close(self) -> None:
        """End all the threads, and drop every batch that was not handed out."""
        if self.is_forked:  # and a lock that a thread held at the fork is never released
            return
        if threading.current_thread().name.startswith(_THREAD_NAME):
            # The garbage collector can call this from a thread that it would have to wait for.
            threading.Thread(target=self.close).start()
            return
        self._stopping = True
        self._ticket[0] = _PAST_EVERY_SLOT
        self._room.release()
        self.recycler.close()
        if self._producer:
            self._producer.join()
        while not self._made.empty():
            self._made.get()
        self.readers.shutdown(cancel_futures=True)
        self._pool.shutdown()
