"""Reads candidates in the order that suits their containers, and has them prepared."""

import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import Unusable
from ...common.host import until_one_fails
from ...download.arrivals import Arrivals
from ...download.downloader import FORBIDDEN, ContactNeeded, Downloader, Outage
from ...download.network import Network
from ...download.schedule import SKIPPED_HOST, THROTTLED, Throttled
from ...images.workers import Workers
from ...readers.contents import Contents
from ...readers.items import Item
from ..scan.ranking import items_of
from .in_place import InPlace
from .journal import NO_RECORD, Journal, JournalEntry

FetchTask = list[tuple[int, Item]]  # the id and the item of each candidate in one file
# The most that one request to a worker holds.
_FILES_AT_ONCE = 16
_BYTES_AT_ONCE = 1 << 20
_THREADS_PER_WORKER = 2  # one waits for the worker while the other reads and stores
_OPEN_SHARDS = 4
_FEWEST_REMOTE_THREADS = 16
_ROWS_AT_ONCE = 4096
_PIPES_PER_WORKER = 2


class _Read(NamedTuple):
    id: int
    stamp: int  # of its file, or 0 for a URL
    data: bytes | Unusable


_Store = Callable[[list[_Read]], None]


class Fetcher:
    """Reads candidates in threads, has the workers prepare them, and fills the journal."""

    def __init__(
        self, contents: Contents, network: Network, workers: Workers, journal: Journal
    ) -> None:
        self._contents = contents
        self._network = network
        self._workers = workers
        self._journal = journal
        self._stop = threading.Event()
        self._downloader: Downloader | None = None
        self._forget(SKIPPED_HOST)  # an earlier process may have skipped other hosts

    def close(self) -> None:
        """Close any connections."""
        if self._downloader:
            self._downloader.close()

    def start_workers(self) -> None:
        """Start the worker processes now, and not when each is first needed."""
        self._workers.start()

    def forget_outdated(self, candidates: pa.Table) -> None:
        """Forget the records that an earlier process made of some candidates, if they are stale."""
        self._forget_changed_files(candidates)
        self.forget_skipped_hosts(candidates)

    def _forget_changed_files(self, candidates: pa.Table) -> None:
        journal = self._journal
        numbers = journal.find(candidates["id"].to_numpy())
        has_record = numbers != NO_RECORD
        stamp = functools.lru_cache(1 << 16)(self._contents.location.stamp)
        files = candidates["file"].filter(has_record).to_pylist()
        stamps = [stamp(os.fsdecode(file)) if file else 0 for file in files]
        known = numbers[has_record]
        stale = np.zeros(len(journal.records), bool)
        stale[known] = journal.records["stamp"][known] != stamps
        if self._contents.lost:
            keys = map(os.fsdecode, candidates["key"].filter(has_record).to_pylist())
            stale[known] |= np.array([bool(self._contents.loss_of(key)) for key in keys], bool)
        journal.forget(stale)

    def forget_skipped_hosts(self, candidates: pa.Table) -> None:
        """Forget what an earlier process fetched from the hosts that are now to be skipped."""
        if not self._network.skip_hosts or not len(candidates) or not are_urls(candidates):
            return
        numbers = self._journal.find(candidates["id"].to_numpy())
        has_record = numbers != NO_RECORD
        urls = map(os.fsdecode, candidates["key"].filter(has_record).to_pylist())
        unwanted = np.zeros(len(self._journal.records), bool)
        unwanted[numbers[has_record]] = [self._network.skips(url) for url in urls]
        self._journal.forget(unwanted)

    def fetch(
        self, candidates: pa.Table, in_place: InPlace | None, watch: Callable[[np.ndarray], None]
    ) -> None:
        """Give each candidate a record in the journal.

        `watch` sees the records as they come, and may raise.
        """
        if in_place:
            in_place.expect(candidates["id"].to_numpy())
        destination = in_place or self._journal
        self._workers.expect(len(candidates))

        def store(reads: list[_Read]) -> None:
            watch(destination.add(self._prepare(reads)))

        try:
            if are_urls(candidates):
                self._download(candidates, store)
            else:
                self._read_files(candidates, store)
        finally:
            with closing(self._journal):
                if in_place:
                    in_place.let_go()

    def _files_at_once(self, candidates: pa.Table) -> int:
        """Return how many files to give a worker at once, so that each worker gets some."""
        return min(_FILES_AT_ONCE, math.ceil(len(candidates) / self._workers.count))

    def _read_files(self, candidates: pa.Table, store: _Store) -> None:
        """Read loose or packed candidates, and pass them to `store` a few at a time."""
        threads = reader_count = _THREADS_PER_WORKER * self._workers.count
        at_once = self._files_at_once(candidates)
        if is_packed(candidates):
            candidates = in_reading_order(candidates)
            reader_count = min(reader_count, _OPEN_SHARDS)
        if self._contents.location.remote:
            threads = reader_count = max(threads, _FEWEST_REMOTE_THREADS)
        self._contents.location.heed(self._stop)
        tasks = _Shared(_tasks(candidates))
        # Several threads draw on each reader, since a source may be one shard.
        readers = [_Shared(self._reads(tasks)) for _ in range(reader_count)]

        def feed(thread: int) -> None:
            first = thread % reader_count
            for reader in readers[first:] + readers[:first]:
                while not self._stop.is_set() and (reads := reader.take(at_once, _size)):
                    store(reads)

        try:
            until_one_fails(feed, range(min(threads, len(candidates))), threads, self._stop)
        finally:
            for reader in readers:
                reader.close()

    def _download(self, candidates: pa.Table, store: _Store) -> None:
        """Download candidates, and pass them to `store` as they arrive."""
        downloader = self._begin_downloads(candidates)
        connections = min(downloader.connections, len(candidates))
        threads = _THREADS_PER_WORKER * self._workers.count
        at_once = self._files_at_once(candidates)
        arrivals = Arrivals(downloader, connections, self._stop)

        def feed(_thread: int) -> None:
            while taken := arrivals.take(at_once, _BYTES_AT_ONCE):
                store([_Read(identity, 0, content) for identity, content in taken])

        try:
            with closing(arrivals):
                until_one_fails(feed, range(threads), threads, self._stop)
        except Outage:
            # Only these: if a resumed job began with all the dead links, it would stop again.
            unanswered = np.array(downloader.unanswered, np.uint64)
            self._journal.close()
            self._journal.forget(np.isin(self._journal.records["id"], unanswered))
            raise
        except Throttled:
            self._forget(THROTTLED)
            raise
        except ContactNeeded:
            self._forget(FORBIDDEN)
            raise

    def _begin_downloads(self, candidates: pa.Table) -> Downloader:
        """Hand the candidates' URLs to the downloader, and return it."""
        if not self._downloader:
            self._downloader = Downloader(
                self._network,
                self._contents.limits.bytes,
                self._stop,
                reserved_files=_PIPES_PER_WORKER * self._workers.count,
                earlier=len(self._journal.records),
            )
        self._downloader.begin((identity, item.key) for identity, item in _pairs(candidates))
        return self._downloader

    def _forget(self, reason: str) -> None:
        """Delete the records of the candidates that were skipped for a reason."""
        self._journal.close()
        self._journal.forget(self._journal.records["outcome"] == reason.encode())

    def _reads(self, tasks: "_Shared") -> Iterator[_Read]:
        """Read one task after another, until none is left."""
        while taken := tasks.take(1):
            ids, items = zip(*taken[0], strict=True)
            stamp = self._contents.location.stamp(items[0].file)
            for identity, data in zip(ids, self._contents.read(items), strict=False):
                yield _Read(identity, stamp, data)

    def _prepare(self, reads: list[_Read]) -> list[JournalEntry]:
        if self._stop.is_set():  # a download that we cut short has not failed
            reads = [read for read in reads if isinstance(read.data, bytes)]
        files = [read.data for read in reads if isinstance(read.data, bytes)]
        prepared = iter(self._workers.prepare(files) if files else ())
        entries = []
        for identity, stamp, data in reads:
            outcome = next(prepared) if isinstance(data, bytes) else str(data)
            entries.append(JournalEntry(identity, stamp, outcome))
        return entries


def is_packed(candidates: pa.Table) -> bool:
    """Return whether any of the candidates lies inside a container."""
    return _has_any(candidates["place"])


def is_loose(candidates: pa.Table) -> bool:
    """Return whether the candidates are image files, and neither in containers nor URLs."""
    return not is_packed(candidates) and _has_any(candidates["file"])


def in_reading_order(candidates: pa.Table) -> pa.Table:
    """Return candidates by their files, and within a file as they lie in it."""
    order = pc.sort_indices(candidates, [("file", "ascending"), ("place", "ascending")])
    return candidates.take(order)


def are_urls(candidates: pa.Table) -> bool:
    """Return whether the candidates, of which there must be some, are URLs."""
    return not candidates["file"][0].as_py()


def _has_any(column: pa.ChunkedArray) -> bool:
    return bool(pc.max(pc.binary_length(column)).as_py())


def _size(read: _Read) -> int:
    return len(read.data) if isinstance(read.data, bytes) else 0


def _pairs(candidates: pa.Table) -> Iterator[tuple[int, Item]]:
    """Yield the id and the item of each candidate."""
    for start in range(0, len(candidates), _ROWS_AT_ONCE):
        part = candidates.slice(start, _ROWS_AT_ONCE)
        yield from zip(part["id"].to_pylist(), items_of(part), strict=True)


def _tasks(candidates: pa.Table) -> Iterator[FetchTask]:
    """Yield the candidates of each file together."""
    for _, run in itertools.groupby(_pairs(candidates), lambda pair: pair[1].file):
        yield list(run)


class _Shared:
    """A generator that several threads draw on."""

    def __init__(self, items: Any) -> None:
        self._items = items
        self._lock = threading.Lock()

    def take(self, most: int, size_of: Callable[[Any], int] = lambda _: 0) -> list[Any]:
        """Return up to `most` items, or fewer once their sizes pass _BYTES_AT_ONCE."""
        taken = []
        size = 0
        with self._lock:
            for item in itertools.islice(self._items, most):
                taken.append(item)
                size += size_of(item)
                if size > _BYTES_AT_ONCE:
                    break
        return taken

    def close(self) -> None:
        self._items.close()
