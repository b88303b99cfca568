"""Walks the ranking, fetching as it needs to, until each split has its usable images.

The result depends only on the ranking and on each candidate's outcome, not on what else was
fetched, in what order, or by which process.
"""

import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..sources.patients import patient_id
from .fetch import is_loose, is_packed
from .in_place import InPlace
from .journal import USABLE, Journal
from .ranking import Ranking

_STRIDE = 50_000
Fetch = Callable[[pa.Table, InPlace | None], None]


class RankingTooShort(Exception):
    """More candidates are needed than the scan kept."""


@dataclass
class Drawn:
    """For each split, its images' positions in the ranking and their records in the journal."""

    positions: dict[str, list[int]] = field(default_factory=lambda: {"val": [], "train": []})
    records: dict[str, list[int]] = field(default_factory=lambda: {"val": [], "train": []})
    skips: Counter[str] = field(default_factory=Counter)
    repeats: Counter[bytes] = field(default_factory=Counter)


class Draw:
    def __init__(self, ranking: Ranking, journal: Journal, fetch: Fetch, shared: bool) -> None:
        """`shared` if the splits draw on the same candidates, and so may meet."""
        self._ends, self._journal, self._fetch, self._shared = ranking.ends, journal, fetch, shared
        self._seen: set[bytes] = set()
        self._patients: set[str] = set()
        self._in_place: InPlace | None = None
        self.drawn = Drawn()

    def run(self, wanted: dict[str, int]) -> Drawn:
        """Validation comes first, so that it does not depend on the size of training."""
        tables = {split: end.table() for split, end in self._ends.items()}
        loose = is_loose(tables["train"])
        if not loose:  # both at once, so that a compressed shard is read through once
            self._ensure(
                pa.concat_tables(self._wave(tables[s], wanted[s], 1) for s in ("val", "train"))
            )
        walked = self._walk("val", tables["val"], wanted["val"], self._ends["val"].whole)
        train, whole = tables["train"], self._ends["train"].whole
        if self._shared and walked:  # the last patient's other images are dropped with this
            frontier = ~tables["val"]["rank"].to_numpy()[walked - 1]
            length = int(np.searchsorted(train["rank"].to_numpy(), frontier))
            train, whole = train.slice(0, length), whole or length < len(train)
        if loose and (self._journal.find(train["id"][:1].to_numpy()) < 0).all():  # not begun
            self._in_place = InPlace(
                self._journal, wanted["train"], self._seen, self._barred(train)
            )
        self._walk("train", train, wanted["train"], whole)
        return self.drawn

    def _barred(self, train: pa.Table) -> set[int]:
        """The ids of the candidates whose patients are in validation."""
        if not self._patients:
            return set()
        pairs = zip(train["id"].to_pylist(), train["group"].to_pylist(), strict=True)
        return {identity for identity, group in pairs if _patient(group) in self._patients}

    def _wave(self, ahead: pa.Table, missing: int, usable_share: float) -> pa.Table:
        """A pass over shards is dear, so it takes some to spare. A download is never a spare."""
        expected = missing / max(usable_share, 0.02)
        if missing and is_packed(ahead.slice(0, 1000)):
            return ahead.slice(0, math.ceil(expected * 1.05) + 20)
        return ahead.slice(0, max(missing, int(0.8 * expected) - 20))

    def _ensure(self, candidates: pa.Table) -> None:
        ids = candidates["id"].to_numpy()
        firsts = np.sort(np.unique(ids, return_index=True)[1])
        if len(unknown := firsts[self._journal.find(ids[firsts]) < 0]):
            self._fetch(candidates.take(unknown), self._in_place)

    def _walk(self, split: str, table: pa.Table, wanted: int, whole: bool) -> int:
        """Returns how many candidates it went through."""
        taken, ids, at = self.drawn.positions[split], table["id"].to_numpy(), 0
        while len(taken) < wanted:
            if at == len(table):
                if not whole:
                    raise RankingTooShort
                break
            numbers = self._journal.find(ids[at : at + min(wanted - len(taken), _STRIDE)])
            if numbers[0] < 0:
                share = (len(taken) + 1) / (at + 1)
                self._ensure(self._wave(table.slice(at), wanted - len(taken), share))
                continue
            numbers = numbers[: int(np.argmax(np.r_[numbers, -1] < 0))]
            self._judge(split, at, numbers, table["group"].slice(at, len(numbers)).to_pylist())
            at += len(numbers)
        return at

    def _judge(self, split: str, start: int, numbers: np.ndarray, groups: list[bytes]) -> None:
        drawn, records = self.drawn, self._journal.records[numbers]
        columns = numbers.tolist(), records["outcome"].tolist(), records["sha256"].tolist(), groups
        for position, (number, outcome, digest, group) in enumerate(
            zip(*columns, strict=True), start
        ):
            patient = _patient(group)
            if outcome != USABLE:
                drawn.skips[outcome.decode()] += 1
            elif split == "train" and patient in self._patients:  # whatever official lists say
                drawn.skips["patient_in_validation"] += 1
            elif digest in self._seen:
                drawn.skips["duplicate"] += 1
                drawn.repeats[digest] += 1
            else:
                self._seen.add(digest)
                drawn.positions[split].append(position)
                drawn.records[split].append(number)
                if split == "val" and patient is not None:
                    self._patients.add(patient)


def _patient(group: bytes) -> str | None:
    return patient_id(os.fsdecode(group)) if group else None
