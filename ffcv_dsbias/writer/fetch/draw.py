"""Walks the ranking, fetching as it needs to, until each split has its usable images.

The result depends only on the ranking and on each candidate's outcome, not on what else was
fetched, in what order, or by which process.
"""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...common.privacy import patient_id
from ...store.phash import HashIndex
from ..scan.progress import Examples
from ..scan.ranking import Ranking
from .fetcher import is_loose, is_packed
from .groups import hashes_of
from .in_place import InPlace
from .journal import NO_RECORD, USABLE, Journal

_STRIDE = 50_000  # the most candidates that are judged at once
_LOWEST_USABLE_SHARE = 0.02
Fetch = Callable[[pa.Table, InPlace | None], None]


class RankingTooShort(Exception):
    """More candidates are needed than the scan kept."""


@dataclass
class Drawn:
    """The images that were drawn, and the candidates that were passed over.

    For each split it has the images' positions in the ranking and their records in the journal.
    `skips` counts by reason, and `repeats` counts the skipped copies of each SHA-256. `outcomes`
    has, for each position that a split went through, the reason to skip it or "".
    """

    positions: dict[str, list[int]] = field(default_factory=lambda: {"val": [], "train": []})
    records: dict[str, list[int]] = field(default_factory=lambda: {"val": [], "train": []})
    skips: Counter[str] = field(default_factory=Counter)
    repeats: Counter[bytes] = field(default_factory=Counter)
    outcomes: dict[str, list[str]] = field(default_factory=lambda: {"val": [], "train": []})

    @property
    def written(self) -> int:
        """The number of images in both splits."""
        return sum(map(len, self.records.values()))

    def examples(self, ranking: Ranking) -> Examples:
        """Return the keys of a few of the candidates that were skipped for each reason."""
        examples = Examples()
        for split, outcomes in self.outcomes.items():
            keys = ranking.ends[split].table()["key"]
            for position, reason in enumerate(outcomes):
                if reason:
                    examples.add(reason, os.fsdecode(keys[position].as_py()))
        return examples


class Draw:
    """One walk through a ranking. `fetch` gives candidates their records in the journal."""

    def __init__(
        self,
        ranking: Ranking,
        journal: Journal,
        fetch: Fetch,
        shared: bool,
        in_bulk: bool = False,
        skips_copies: bool = False,
        keeps_equal: bool = False,
    ) -> None:
        """`shared` says that the splits draw on the same candidates, and so may meet.

        `in_bulk` says that each call of `fetch` is dear, as when it waits in a cluster's queue.
        `skips_copies` keeps near copies of the validation images out of training, and
        `keeps_equal` takes even the files that equal one that is drawn.
        """
        self._skips_copies = skips_copies
        self._keeps_equal = keeps_equal
        self._val_hashes: HashIndex | None = None
        self._in_bulk = in_bulk
        self._ends = ranking.ends
        self._journal = journal
        self._fetch = fetch
        self._shared = shared
        self._seen: set[bytes] = set()
        self._val_patients: set[str] = set()
        self._in_place: InPlace | None = None
        self.drawn = Drawn()

    def run(self, wanted: dict[str, int], val_candidates: int | None = None) -> Drawn:
        """Draw up to `wanted` images for each split.

        Validation comes first, so that it does not depend on the size of training. With
        `val_candidates` it goes through just so many, however few of them are usable.
        """
        val = self._ends["val"].table().slice(0, val_candidates)
        train = self._ends["train"].table()
        loose = is_loose(train) and not self._in_bulk
        if not loose:  # both at once, so that a compressed shard is read through once
            waves = [self._wave(val, wanted["val"], 1), self._wave(train, wanted["train"], 1)]
            self._fetch_unknown(pa.concat_tables(waves))
        walked = self._walk(
            "val", val, wanted["val"], self._ends["val"].whole or bool(val_candidates)
        )
        if self._skips_copies and walked:
            self._val_hashes = HashIndex(
                hashes_of(self._journal.records[self.drawn.records["val"]])
            )
        whole = self._ends["train"].whole
        if self._shared and walked:
            # Training stops where validation did, which drops the last patient's other images.
            frontier = ~val["rank"].to_numpy()[walked - 1]
            length = int(np.searchsorted(train["rank"].to_numpy(), frontier))
            whole = whole or length < len(train)
            train = train.slice(0, length)
        if loose and not self._has_begun(train):
            barred = self._barred(train)
            self._in_place = InPlace(
                self._journal, wanted["train"], self._seen, barred, self._val_hashes
            )
        self._walk("train", train, wanted["train"], whole)
        return self.drawn

    def _has_begun(self, candidates: pa.Table) -> bool:
        """Return whether the first candidate has been fetched."""
        return bool((self._journal.find(candidates["id"][:1].to_numpy()) != NO_RECORD).any())

    def _barred(self, train: pa.Table) -> set[int]:
        """Return the ids of the candidates whose patients are in validation."""
        if not self._val_patients:
            return set()
        pairs = zip(train["id"].to_pylist(), train["group"].to_pylist(), strict=True)
        return {identity for identity, group in pairs if _patient(group) in self._val_patients}

    def _wave(self, ahead: pa.Table, missing: int, usable_share: float) -> pa.Table:
        """Return the candidates to fetch next, to get `missing` more images.

        A pass over shards is dear, so it takes some to spare. Where a further wave costs nothing,
        it takes fewer than will probably be needed, so that no download is a spare.
        """
        expected = missing / max(usable_share, _LOWEST_USABLE_SHARE)
        if missing and (self._in_bulk or is_packed(ahead.slice(0, 1000))):
            return ahead.slice(0, with_spares(expected))
        return ahead.slice(0, max(missing, int(0.8 * expected) - 20))

    def _fetch_unknown(self, candidates: pa.Table) -> None:
        """Fetch the candidates that have no record yet, each once."""
        unknown = self._journal.unknown(candidates)
        if len(unknown):
            self._fetch(unknown, self._in_place)

    def _walk(self, split: str, table: pa.Table, wanted: int, whole: bool) -> int:
        """Draw one split's images, and return how many candidates that went through."""
        taken = self.drawn.positions[split]
        ids = table["id"].to_numpy()
        at = 0
        while len(taken) < wanted:
            if at == len(table):
                if not whole:
                    raise RankingTooShort
                break
            missing = wanted - len(taken)
            numbers = self._journal.find(ids[at : at + min(missing, _STRIDE)])
            if numbers[0] == NO_RECORD:
                usable_share = (len(taken) + 1) / (at + 1)
                self._fetch_unknown(self._wave(table.slice(at), missing, usable_share))
                continue
            unknown = np.flatnonzero(numbers == NO_RECORD)
            if len(unknown):
                numbers = numbers[: unknown[0]]
            self._judge(split, at, numbers, table["group"].slice(at, len(numbers)).to_pylist())
            at += len(numbers)
        return at

    def _judge(self, split: str, start: int, numbers: np.ndarray, groups: list[bytes]) -> None:
        """Take or skip each of a run of fetched candidates, which begins at position `start`."""
        drawn = self.drawn
        records = self._journal.records[numbers]
        outcomes = records["outcome"].tolist()
        digests = records["sha256"].tolist()
        is_copy = np.zeros(len(records), bool)
        if self._val_hashes:
            is_copy = self._val_hashes.has_copy(hashes_of(records))
        rows = zip(numbers.tolist(), outcomes, digests, groups, strict=True)
        for position, (number, outcome, digest, group) in enumerate(rows, start):
            patient = _patient(group)
            reason = ""
            if outcome != USABLE:
                reason = sys.intern(outcome.decode())
            elif split == "train" and patient in self._val_patients:  # whatever lists say
                reason = "patient_in_validation"
            elif digest in self._seen and not self._keeps_equal:
                reason = "duplicate"
                drawn.repeats[digest] += 1
            elif is_copy[position - start]:
                reason = "copy_in_validation"
            drawn.outcomes[split].append(reason)
            if reason:
                drawn.skips[reason] += 1
            else:
                self._seen.add(digest)
                drawn.positions[split].append(position)
                drawn.records[split].append(number)
                if split == "val" and patient is not None:
                    self._val_patients.add(patient)


def with_spares(expected: float) -> int:
    """Return how many candidates to fetch at once, where a further pass would be dear."""
    return math.ceil(expected * 1.05) + 20


def _patient(group: bytes) -> str | None:
    return patient_id(os.fsdecode(group)) if group else None
