"""Fills a segment as train.beton will be laid out, so that it can be renamed instead of copied.

1. While a folder's training images are fetched, `InPlace` puts their outcomes back into rank
   order, and gives each image that will probably be drawn the offset that it would have in
   train.beton.
2. That is only a guess at the draw. Afterwards `placed_prefix` finds how much of it was right.
3. `trim_to_prefix` clears the rest, and the assembly renames the segment and copies the other
   images. So the bytes are the same with all this and without.

It spares a copy's room on the disk, and makes a write about 1.15 times as fast. On 2 cores of an
AMD EPYC, 4,800 ImageNet photographs took 8.9 s with it and 10.1 s without at quality 90, and
16.7 s against 19.5 s raw (medians of 3 alternating rounds).
"""

import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...images.worker import Sample
from ...store.phash import HashIndex, perceptual_hashes
from ...store.writer import first_place, next_place
from .journal import Journal, JournalEntry, Place, iter_fields

_MOST_HELD_BYTES = 256 << 20
_MOST_HELD_SECONDS = 20


def capacity_for(count: int) -> int:
    """Return the rows to leave room for: a power of two, as skipped images may lower `count`."""
    return 1 << max(count - 1, 0).bit_length()


class InPlace:
    """Stands before the journal, and holds each outcome back until those before it have come.

    It gives up when one is too slow. From then on, images go into ordinary segments.
    """

    def __init__(
        self,
        journal: Journal,
        wanted: int,
        seen: Iterable[bytes],
        barred: set[int],
        val: HashIndex | None,
    ) -> None:
        """`seen` are the digests of the images already drawn, and `barred` ids that cannot be.

        Nor can the near copies of `val`.
        """
        self._val = val
        self._journal = journal
        self._seen = set(seen)
        self._barred = barred
        self._segment = journal.new_segment()
        self._end = first_place(capacity_for(wanted))  # of the last image that was placed
        self._lock = threading.Lock()
        self._due: deque[int] = deque()  # the ids that are still to pass, in rank order
        self._held: dict[int, JournalEntry] = {}  # the outcomes that came early, by id
        self._held_bytes = 0
        self._moved_at = 0.0  # when an outcome last passed
        self._given_up = False

    def expect(self, ids: np.ndarray) -> None:
        """Note the candidates that are about to be fetched, in rank order."""
        self._due = deque(ids.tolist())
        self._moved_at = time.monotonic()

    def add(self, entries: Sequence[JournalEntry]) -> np.ndarray:
        """Take outcomes from any thread, and return the records of those that could pass."""
        copies = self._copies_among(entries)
        with self._lock:
            self._barred.update(copies)
            self._hold(entries)
            ready = self._take_ready()
            stuck = time.monotonic() - self._moved_at > _MOST_HELD_SECONDS
            try:
                records = self._journal.add(ready, self._place)
            except BaseException:
                self._given_up = True  # whatever came after the lost ones would be out of place
                raise
            if self._given_up or stuck or self._held_bytes > _MOST_HELD_BYTES:
                return np.concatenate([records, self.let_go()])
            return records

    def let_go(self) -> np.ndarray:
        """Put what is held into ordinary segments, and return its records."""
        held = list(self._held.values())
        self._held = {}
        self._held_bytes = 0
        if held:
            self._given_up = True  # the images after these would be out of place
        return self._journal.add(held)

    def _copies_among(self, entries: Sequence[JournalEntry]) -> list[int]:
        if not self._val:
            return []
        samples = {identity: one for identity, _, one in entries if isinstance(one, Sample)}
        hashes = perceptual_hashes(b"".join(one.original.thumbnail for one in samples.values()))
        return list(itertools.compress(samples, self._val.has_copy(hashes)))

    def _hold(self, entries: Sequence[JournalEntry]) -> None:
        for entry in entries:
            self._held[entry.id] = entry
        self._held_bytes += _bytes_of(entries)

    def _take_ready(self) -> list[JournalEntry]:
        """Remove and return the held outcomes that no missing one precedes."""
        ready = []
        while self._due and self._due[0] in self._held:
            ready.append(self._held.pop(self._due.popleft()))
        if ready:
            self._moved_at = time.monotonic()
            self._held_bytes -= _bytes_of(ready)
        return ready

    def _place(self, identity: int, sample: Sample) -> Place | None:
        """Return the next place in the segment, or None if the image is not to go there."""
        if self._given_up or identity in self._barred or sample.sha256 in self._seen:
            return None
        self._seen.add(sample.sha256)
        size = len(sample.stored.data)
        offset = next_place(self._end, size)
        self._end = offset + size
        return self._segment, offset


def _bytes_of(entries: Sequence[JournalEntry]) -> int:
    return sum(len(outcome.stored.data) for _, _, outcome in entries if isinstance(outcome, Sample))


@dataclass(frozen=True)
class PlacedPrefix:
    """The first training images, as far as they lie in one segment as train.beton needs them."""

    segment: int
    count: int
    end: int  # of the last of them
    gaps: list[tuple[int, int]]  # the start and stop of each stretch before it that has no image


def placed_prefix(records: np.ndarray) -> PlacedPrefix:
    """Compare where the drawn training images lie with where they belong."""
    first_segment = int(records["segment"][0])
    end = first_place(capacity_for(len(records)))
    gaps = [(0, end)]  # the room for the index
    count = 0
    for segment, offset, size in iter_fields(records, "segment", "offset", "size"):
        if segment != first_segment or offset != next_place(end, size):
            break
        if offset > end:  # the image starts a new page
            gaps.append((end, offset))
        end = offset + size
        count += 1
    return PlacedPrefix(first_segment, count, end, gaps)


def trim_to_prefix(path: Path, prefix: PlacedPrefix) -> None:
    """Clear a segment of all but the prefix's images, as if only they had been written."""
    with path.open("r+b") as file:
        for start, stop in prefix.gaps:
            zeros = bytes(stop - start)
            file.seek(start)
            # Most gaps are holes, which take no room until they are written.
            if file.read(len(zeros)) != zeros:
                file.seek(start)
                file.write(zeros)
        file.truncate(prefix.end)
        os.fsync(file.fileno())
