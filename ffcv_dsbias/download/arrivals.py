"""Runs a batch of downloads in threads of their own, and hands over what has arrived."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from ..common.errors import Unusable
from ..common.host import until_one_fails
from .downloader import Downloader

Arrival = tuple[int, bytes | Unusable]  # a URL's id, and its content or failure
_POLL_SECONDS = 0.5


class Arrivals:
    """The outcomes of a downloader's batch, which any number of threads may take.

    A connection goes on to its next URL while its last image is prepared. It waits once there
    are as many outcomes waiting as connections.
    """

    def __init__(self, downloader: Downloader, connections: int, stop: threading.Event) -> None:
        self._downloader = downloader
        self._connections = connections
        self._stop = stop
        self._waiting: deque[Arrival] = deque()
        self._has_ended = False
        lock = threading.Lock()
        self._arrived = threading.Condition(lock)
        self._taken = threading.Condition(lock)
        self._thread = ThreadPoolExecutor(1)
        self._downloads = self._thread.submit(self._run)

    def _run(self) -> None:
        count = self._connections
        try:
            until_one_fails(self._download, range(count), count, self._stop)
        finally:
            with self._arrived:
                self._has_ended = True
                self._arrived.notify_all()

    def _download(self, _connection: int) -> None:
        for arrival in self._downloader.outcomes():
            with self._taken:
                while len(self._waiting) >= self._connections and not self._stop.is_set():
                    self._taken.wait(_POLL_SECONDS)
                self._waiting.append(arrival)
                self._arrived.notify()

    def take(self, most: int, most_bytes: int) -> list[Arrival]:
        """Wait for an outcome, and return up to `most`, or fewer once they pass `most_bytes`.

        When all have been taken it returns none, or raises what stopped the downloads.
        """
        taken: list[Arrival] = []
        size = 0
        with self._arrived:
            self._arrived.wait_for(lambda: self._waiting or self._has_ended)
            while self._waiting and len(taken) < most and size <= most_bytes:
                taken.append(self._waiting.popleft())
                _, content = taken[-1]
                size += len(content) if isinstance(content, bytes) else 0
            self._taken.notify(len(taken))
        if not taken:
            self._downloads.result()
        return taken

    def close(self) -> None:
        """Wait for the threads. The batch must be done, or `stop` be set."""
        self._thread.shutdown()
