"""The seeded order in which a source's images are drawn."""

import hashlib
import os
import unicodedata
from collections.abc import Callable, Iterable

from ..errors import DsbError


def rank_of(seed: int, key: str) -> bytes:
    # NFC, since some file systems hand names back decomposed.
    text = f"{seed}/{unicodedata.normalize('NFC', key)}"
    return hashlib.blake2b(os.fsencode(text), digest_size=12).digest()


class Ranking:
    """All keys, sorted by a hash of (seed, key), of which only the two ends are kept in memory.

    Asking for a position beyond the `keep` at either end scans the source again.
    """

    def __init__(self, scan: Callable[[], Iterable[str]], seed: int, keep: int | None) -> None:
        self._scan, self._seed, self._keep = scan, seed, keep
        self._total = self._load()

    def __len__(self) -> int:
        return self._total

    def __getitem__(self, position: int) -> str:
        from_end = self._total - 1 - position
        while self._keep is not None and min(position, from_end) >= self._keep:
            self._keep *= 4
            if self._load() != self._total:
                raise DsbError("The source changed while it was being sampled. Run this again.")
        return self._kept[position if position <= from_end else -1 - from_end][1]

    def _load(self) -> int:
        self._kept: list[tuple[bytes, str]] = []
        total = 0
        for key in self._scan():
            total += 1
            self._kept.append((rank_of(self._seed, key), key))
            if self._keep is not None and len(self._kept) >= 3 * self._keep:
                self._kept.sort()
                del self._kept[self._keep : -self._keep]
        self._kept.sort()
        return total
