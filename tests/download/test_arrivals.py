import threading
from contextlib import closing

import pytest

from ffcv_dsbias.common.errors import DsbError, Unusable
from ffcv_dsbias.download.arrivals import Arrivals


class Downloads:
    """Gives its outcomes through one connection, and lets the others end once it has."""

    def __init__(self, contents, error=None):
        self.turn = threading.Lock()
        self.pending = list(enumerate(contents))
        self.error = error
        self.started = threading.Semaphore(0)
        self.done = threading.Event()

    def outcomes(self):
        with self.turn:
            while self.pending:
                outcome = self.pending.pop(0)
                self.started.release()
                yield outcome
            self.done.set()
            if self.error:
                raise self.error


def ids(taken):
    return [identity for identity, _ in taken]


def test_what_has_arrived_is_taken_together_within_the_limits():
    downloads = Downloads([b"a", Unusable("http_404"), b"b", b"large", b"c", b"d"])
    with closing(Arrivals(downloads, 8, threading.Event())) as arrivals:
        assert downloads.done.wait(60)
        assert [ids(arrivals.take(3, 4)) for _ in range(4)] == [[0, 1, 2], [3], [4, 5], []]


def test_a_failure_is_raised_only_after_all_that_came_before_it_is_taken():
    downloads = Downloads([b"a", b"b"], DsbError("throttled"))
    stop = threading.Event()
    with closing(Arrivals(downloads, 4, stop)) as arrivals:
        assert stop.wait(60)
        assert ids(arrivals.take(9, 9)) == [0, 1]
        with pytest.raises(DsbError, match="throttled"):
            arrivals.take(9, 9)


def test_downloads_wait_for_room_until_they_are_stopped():
    downloads = Downloads([b"a"] * 10)
    stop = threading.Event()
    with closing(Arrivals(downloads, 2, stop)):
        for _ in range(3):  # two that wait, and one that has no room
            assert downloads.started.acquire(timeout=60)
        went_on = downloads.started.acquire(timeout=0.2)
        stop.set()
    assert not went_on and downloads.done.is_set()
