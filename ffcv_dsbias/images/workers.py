"""Worker processes, any of which may die."""

import pickle
import queue
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..common.errors import DsbError
from ..common.host import child_environment, end_process
from .encode import Storage
from .worker import Sample

_START_TRIES = 3
_PIPE_BYTES = 1 << 20
_DEATH = (EOFError, BrokenPipeError, pickle.UnpicklingError)
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then keeps an image's memory for the next, which spares a page fault for every 4 kB.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_COMMAND = [sys.executable, "-P", "-c", f"from {__package__}.worker import serve; serve()"]


def _widen(*pipes: Any) -> None:
    """Enlarge pipes where the system allows it, so that a message passes in one piece."""
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        for pipe in pipes:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class _Worker:
    """One process that runs `worker.serve`.

    It is not multiprocessing's, which would fork our threads or import the caller's script.
    """

    def __init__(self, settings: tuple[Storage, int]) -> None:
        self.expected = 0  # files, since it was made
        self._settings = settings
        self._process: Any = None

    def _exchange(self, request: Any) -> Any:
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _start(self) -> None:
        environment = child_environment(_ENVIRONMENT)
        for _ in range(_START_TRIES):
            # In a session of its own, so that Ctrl-C is not taken for a crash.
            self._process = subprocess.Popen(
                _COMMAND,
                env=environment,
                start_new_session=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            _widen(self._process.stdin, self._process.stdout)
            with suppress(*_DEATH):
                self._exchange(self._settings)
                return
            self.end()
        raise DsbError("A worker process cannot start. See its message above, or lower --workers.")

    def prepare(self, files: Sequence[bytes]) -> list[Sample | str] | None:
        """Return each file's outcome, or None if the process dies."""
        if self._process is None:
            self._start()
        try:
            answer = self._exchange((files, self.expected))
        except _DEATH:
            self.end()
            return None
        if isinstance(answer, DsbError):
            raise answer
        return answer

    def end(self) -> None:
        process = self._process
        if process:
            self._process = None
            end_process(process)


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
