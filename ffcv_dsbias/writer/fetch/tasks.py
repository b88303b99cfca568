"""Fetches and encodes candidates in tasks, and takes their journals into the write's own."""

import hashlib
import heapq
import math
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...common.host import allowed_cores
from ...common.progress import tqdm
from ...config.storage import Storage
from ...download.network import Network
from ...download.schedule import limited_as
from ...images.workers import Workers
from ...readers.contents import Contents
from ..tasks import Tasks, folders_in, taken_over
from .fetcher import Fetcher, are_urls, in_reading_order
from .in_place import InPlace
from .journal import NO_RECORD, Journal, records_since

_WORTH_A_TASK = 1000  # candidates, once the first round has left only gaps to fill


class DividedFetcher(Fetcher):
    """A fetcher that has tasks do the work, if there are `tasks`.

    Either way, it first takes over whatever an earlier command's tasks have got done.
    """

    def __init__(
        self,
        contents: Contents,
        network: Network,
        workers: Workers,
        journal: Journal,
        tasks: Tasks | None,
    ) -> None:
        super().__init__(contents, network, workers, journal)
        self._tasks = tasks
        self._stage_folder = journal.folder / "fetching"

    def fetch(
        self, candidates: pa.Table, in_place: InPlace | None, watch: Callable[[np.ndarray], None]
    ) -> None:
        inherited = folders_in(self._stage_folder)
        parts = self._divide(candidates)
        if not parts.keys() >= set(inherited):  # those were another division's
            for folder in inherited:
                watch(self._adopt(folder, candidates, is_inherited=True))
            candidates = self._journal.unknown(candidates)
            parts = self._divide(candidates)
        if not self._tasks:
            if len(candidates):
                super().fetch(candidates, in_place, watch)
            return

        seen = dict.fromkeys(parts, 0)

        def show_progress() -> None:
            for folder, count in seen.items():
                records = records_since(folder, count)
                seen[folder] += len(records)
                watch(records)

        self._tasks.run("fetching", parts, show_progress)
        for folder in parts:
            self._adopt(folder, candidates, folder in inherited)

    def _divide(self, candidates: pa.Table) -> dict[Path, "_FetchPart"]:
        """Return each task's work by its folder."""
        if not self._tasks or not len(candidates):
            return {}
        count = min(self._tasks.count, len(candidates))
        if len(self._journal.records):
            count = min(count, math.ceil(len(candidates) / _WORTH_A_TASK))
        if are_urls(candidates):
            rows = _rows_by_host(candidates, count)
        else:
            candidates = in_reading_order(candidates)
            rows = np.array_split(np.arange(len(candidates)), count)
        parts = {}
        for part in map(candidates.take, rows):
            name = hashlib.sha256(part["id"].to_numpy().tobytes()).hexdigest()[:16]
            parts[self._stage_folder / name] = _FetchPart(
                self._contents,
                self._network,
                self._workers.storage,
                self._tasks.slurm.cpus,
                part,
            )
        return parts

    def _adopt(self, folder: Path, candidates: pa.Table, is_inherited: bool) -> np.ndarray:
        """Move a task's records of some candidates into our journal, and return them."""
        with taken_over(folder):
            theirs = Journal(folder)
            if is_inherited:
                with closing(Fetcher(self._contents, self._network, self._workers, theirs)) as old:
                    old.forget_outdated(candidates)
            numbers = theirs.find(self._journal.unknown(candidates)["id"].to_numpy())
            return self._journal.adopt(theirs, np.sort(numbers[numbers != NO_RECORD]))


def _rows_by_host(candidates: pa.Table, count: int) -> list[np.ndarray]:
    """Deal whole hosts to at most `count` tasks, so that the limits for a host still hold."""
    rows_of_host: dict[str, list[int]] = defaultdict(list)
    for row, url in enumerate(candidates["key"].to_pylist()):
        rows_of_host[limited_as(os.fsdecode(url))].append(row)
    shares: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, task) for task in range(count)]
    for rows in sorted(rows_of_host.values(), key=len, reverse=True):
        load, task = loads[0]
        shares[task] += rows
        heapq.heapreplace(loads, (load + len(rows), task))
    return [np.sort(rows) for rows in shares if rows]


@dataclass(frozen=True)
class _FetchPart:
    """A task's work: to give some candidates their records, in a journal of its own."""

    contents: Contents
    network: Network
    storage: Storage
    cpus: int
    candidates: pa.Table

    def __call__(self, folder: Path) -> None:
        journal = Journal(folder)
        worker_count = min(self.cpus, allowed_cores())
        with (
            closing(Workers(worker_count, self.storage, self.contents.limits.pixels)) as workers,
            closing(Fetcher(self.contents, self.network, workers, journal)) as fetcher,
        ):
            due = journal.unknown(self.candidates)
            if len(due):
                with tqdm(total=len(due), unit="image") as bar:
                    fetcher.fetch(due, None, lambda records: bar.update(len(records)))
