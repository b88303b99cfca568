"""Worker processes, any of which may die."""

import queue
from collections.abc import Sequence
from contextlib import suppress

from ..common.child import HUNG_UP, Child
from ..common.errors import DsbError
from ..config.storage import Storage
from .worker import Sample

_START_TRIES = 3
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then keeps an image's memory for the next, which spares a page fault for every 4 kB.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_CODE = f"from {__package__}.worker import serve; serve()"


class _Worker:
    """One process that runs `worker.serve`. Another takes over if it dies."""

    def __init__(self, settings: tuple[Storage, int]) -> None:
        self.expected = 0  # files, since it was made
        self._settings = settings
        self._child: Child | None = None

    def _start(self) -> Child:
        for _ in range(_START_TRIES):
            self._child = Child(_CODE, _ENVIRONMENT)
            with suppress(*HUNG_UP):
                self._child.ask(self._settings)
                return self._child
            self.end()
        raise DsbError("A worker process cannot start. See its message above, or lower --workers.")

    def prepare(self, files: Sequence[bytes]) -> list[Sample | str] | None:
        """Return each file's outcome, or None if the process dies."""
        child = self._child or self._start()
        try:
            answer = child.ask((files, self.expected))
        except HUNG_UP:
            self.end()
            return None
        if isinstance(answer, DsbError):
            raise answer
        return answer

    def end(self) -> None:
        if child := self._child:
            self._child = None
            child.end()


class Workers:
    """A pool that any number of threads may use. A process starts when it is first needed."""

    def __init__(self, count: int, storage: Storage, max_pixels: int) -> None:
        self.count = count
        self.storage = storage
        self._all = [_Worker((storage, max_pixels)) for _ in range(count)]
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._all:
            self._idle.put(worker)

    def start(self) -> None:
        """Start every process."""
        for worker in self._all:
            worker.prepare([])

    def expect(self, files: int) -> None:
        """Say that so many more files will come, which may be worth loading Numba for."""
        for worker in self._all:
            worker.expected += files // self.count

    def prepare(self, files: Sequence[bytes]) -> list[Sample | str]:
        """Return each file's sample, or the reason to skip it.

        After a death each file is tried alone, so only one that kills again is lost.
        """
        worker = self._idle.get()
        try:
            outcomes = worker.prepare(files)
            if outcomes is None:
                outcomes = []
                for file in files:
                    outcomes += worker.prepare([file]) or ["crashed"]
            return outcomes
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """End every process."""
        for worker in self._all:
            worker.end()
