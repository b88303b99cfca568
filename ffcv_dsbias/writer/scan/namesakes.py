"""A small sample of a source's images in which files that are numbered alike stay together."""

import os
import re
import zlib
from typing import Any

from ...readers.items import Item

_MOST_NUMBERS = 256
_MOST_FILES = 64  # of one number
_DIGITS = re.compile(r"\d+")
_ALONE = re.compile(r"(?<![^\W_])0*(\d+)(?![^\W_])")
_CHANNEL = re.compile(r"(?<=\d)_000\d$")  # as nnU-Net adds to an image, and not to its mask
_SUFFIX = re.compile(r"[-_. ].*")


def number_of(key: str) -> str:
    """Return what an image shares with its companions: the numbers that stand alone in its name.

    Failing those, it is the longest number in its name or its folder's, or else its first word.
    """
    folder, _, name = key.rpartition("/")
    stem = _CHANNEL.sub("", name.rpartition(".")[0] or name)
    if alone := _ALONE.findall(stem):
        return " ".join(alone)
    numbers = _DIGITS.findall(stem) or _DIGITS.findall(folder.rpartition("/")[2])
    return str(int(max(numbers, key=len))) if numbers else _SUFFIX.sub("", stem).lower()


def _hash(text: str) -> int:
    return zlib.crc32(os.fsencode(text))


class Namesakes(dict[int, list[Item]]):
    """The files of the numbers that have the lowest hashes, whatever order they come in."""

    def __init__(self, saved: Any = ()) -> None:
        """`saved` is one of these as it comes back from JSON."""
        super().__init__()
        self._limit = 1 << 32
        for items in dict(saved).values():
            for key, file, place, *_ in items:
                self.add(Item(key, file, tuple(place)))

    def add(self, item: Item) -> None:
        """Keep an image if it may be among the sample."""
        rank = _hash(number_of(item.key))
        if rank <= self._limit:
            self._add(rank, [item])

    def merge(self, other: "Namesakes") -> None:
        """Add the sample of other files."""
        for rank, items in other.items():
            if rank <= self._limit:
                self._add(rank, items)

    def _add(self, rank: int, items: list[Item]) -> None:
        kept = self.setdefault(rank, [])
        kept += items
        if len(kept) > 2 * _MOST_FILES:
            kept[:] = _first_files(kept)
        if len(self) > 2 * _MOST_NUMBERS:
            ranks = sorted(self)
            self._limit = ranks[_MOST_NUMBERS - 1]
            for dropped in ranks[_MOST_NUMBERS:]:
                del self[dropped]

    def groups(self) -> list[list[Item]]:
        """Return the files of each number in the sample."""
        return [_first_files(self[rank]) for rank in sorted(self)[:_MOST_NUMBERS]]


def _first_files(items: list[Item]) -> list[Item]:
    return sorted(set(items), key=lambda item: (_hash(item.key), item))[:_MOST_FILES]
