"""What a source lists, and the limits on what is read of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Item(NamedTuple):
    key: str
    file: str = ""  # the key of the file that holds it, or "" if the key is a URL
    place: tuple[int, ...] = ()  # a position and a size for each container around it
    group: str = ""  # the patient
    split: str = ""  # where the dataset fixes one
    label: str = ""  # the class, where a shard states one


class LeftOut(NamedTuple):
    """Something listed that cannot be drawn. It is counted, and a warning is shown and kept."""

    reason: str
    warning: str = ""


Listing = Iterator[tuple[Item | LeftOut, int]]
"""With each entry comes a cursor: listing again from it gives that entry and all after it."""


@dataclass(frozen=True)
class Limits:
    bytes: int = 256 << 20
    pixels: int = 178_956_970  # where Pillow, too, takes a file for a decompression bomb
    nesting: int = 3


@dataclass(frozen=True)
class Columns:
    """Names that the user gave, in place of those that are recognised."""

    url: str | None = None
    file: str | None = None
    patient: str | None = None
    filters: tuple[tuple[str, tuple[str, ...]], ...] = ()
