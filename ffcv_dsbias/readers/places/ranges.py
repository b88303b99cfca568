"""Reads only the wanted stretches of a file, with many requests in flight."""

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ...common.files import Positioned

Span = tuple[int, int]  # a start and a stop, in bytes
ReadRange = Callable[[int, int], bytes]
Expect = Callable[[Iterable[Span]], None]
"""A function that takes the spans which are about to be read."""

_REQUESTS_AHEAD = 16
_BYTES_AHEAD = 8 << 20
_LONGEST_REQUEST = 2 << 20
_LONGEST_GAP = 8 << 10  # that is read over, to spare a request
_BUFFER_BYTES = 1 << 10  # what a look at a header costs
_FIRST_BLOCK = 64 << 10
_LARGEST_BLOCK = 8 << 20


@dataclass
class _Request:
    start: int
    stop: int
    answer: Future[bytes] | None = None


class _Ranges(Positioned):
    """Serves reads from the requests that were made ahead, or else by a new request."""

    def __init__(self, read_range: ReadRange, size: int, reads_ahead: bool) -> None:
        self._read_range = read_range
        super().__init__(size)
        self._reads_ahead = reads_ahead
        self._requests: deque[_Request] = deque()
        self._pool = ThreadPoolExecutor(_REQUESTS_AHEAD, "dsb-range")
        self._block = b""  # the answer to the last request that was not made ahead
        self._block_start = 0

    def expect(self, spans: Iterable[Span]) -> None:
        requests = [*self._requests, *_requests_for(spans, self._size)]
        self._requests = deque(sorted(requests, key=lambda request: request.start))
        self._send_ahead()

    def _send_ahead(self) -> None:
        in_flight = 0
        for request in itertools.islice(self._requests, _REQUESTS_AHEAD):
            if in_flight >= _BYTES_AHEAD:
                break
            in_flight += request.stop - request.start
            if request.answer is None:
                request.answer = self._pool.submit(self._read_range, request.start, request.stop)

    def _request_at_position(self) -> _Request | None:
        """Drop the requests that have been passed, and return the one that is being read."""
        requests = self._requests
        if requests and requests[0].stop <= self._at:
            while requests and requests[0].stop <= self._at:
                requests.popleft()
            self._send_ahead()
        return requests[0] if requests and requests[0].start <= self._at else None

    def readinto(self, buffer: Any) -> int:
        stop = min(self._at + len(buffer), self._size)
        if stop <= self._at:
            return 0
        request = self._request_at_position()
        if request and request.answer:
            answer = memoryview(request.answer.result())
            data = answer[self._at - request.start : stop - request.start]
        else:
            if not 0 <= self._at - self._block_start < len(self._block):
                self._read_block(stop)
            data = memoryview(self._block)[self._at - self._block_start : stop - self._block_start]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def _read_block(self, stop: int) -> None:
        """Request from here to `stop`. Reading ahead, it asks for more while the reads go on."""
        if self._reads_ahead:
            gap = self._at - self._block_start - len(self._block)
            goes_on = -_FIRST_BLOCK <= gap <= _LONGEST_REQUEST
            length = min(2 * len(self._block), _LARGEST_BLOCK) if goes_on else 0
            stop = min(max(stop, self._at + max(length, _FIRST_BLOCK)), self._size)
        self._block = self._read_range(self._at, stop)
        self._block_start = self._at

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._requests.clear()
        super().close()


def _requests_for(spans: Iterable[Span], size: int) -> Iterator[_Request]:
    """Join the spans that lie close together, and cut up the long ones."""
    joined: list[list[int]] = []
    for start, stop in sorted(spans):
        if joined and start - joined[-1][1] <= _LONGEST_GAP:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    for start, stop in joined:
        stop = min(stop, size)
        for at in range(start, stop, _LONGEST_REQUEST):
            yield _Request(at, min(at + _LONGEST_REQUEST, stop))


class RangedFile(io.BufferedReader):
    """A file that reads little more than it is asked for.

    Args:
        read_range: Returns the bytes from a start to a stop. Several threads call it at once.
        size: The file's length.
        reads_ahead: Whether it is probably to be read through, so that long requests pay.
    """

    def __init__(self, read_range: ReadRange, size: int, reads_ahead: bool = False) -> None:
        self._ranges = _Ranges(read_range, size, reads_ahead)
        super().__init__(self._ranges, io.DEFAULT_BUFFER_SIZE if reads_ahead else _BUFFER_BYTES)

    def expect(self, spans: Iterable[Span]) -> None:
        """Start fetching some spans. They should then be read in the order in which they lie."""
        self._ranges.expect(spans)


def expect_within(expect: Expect, position: int, size: int) -> Expect:
    """Return `expect` for a file that lies at `position` in another."""
    return lambda spans: expect(
        (position + start, position + min(stop, size)) for start, stop in spans
    )
