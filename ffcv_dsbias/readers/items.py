"""What a source lists, and the limits on what is read of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..common.stable_names import spelled_as

if TYPE_CHECKING:
    from .tables.filters import Filter

EITHER_SPLIT = ""
"""The `split` of an item that the dataset does not assign to one."""


class Item(NamedTuple):
    """An image that a source holds."""

    key: str
    file: str = ""  # the key of the file that holds it, or "" if the key is a URL
    place: tuple[int, ...] = ()  # a position and a size for each container around it
    group: str = ""  # the patient
    split: str = EITHER_SPLIT  # where the dataset fixes one
    label: str = ""  # the class, where a shard states one
    stated: str = ""  # its `stated_split`, where its table has a column of splits


class LeftOut(NamedTuple):
    """Something listed that cannot be drawn. It is counted, and a warning is shown and kept."""

    reason: str  # or "" for a warning with nothing to count
    warning: str = ""
    example: str = ""  # its key, or the value that ruled it out
    spoils: str = ""  # the key of an archive, none of whose images can be trusted


# The reasons for what is no image at all. These are counted apart, as "passed over".
NOT_AN_IMAGE = "not_an_image"
HIDDEN = "hidden"
NOT_A_FILE = "not_a_file"
A_TABLE = "table"
VALUE_MET = "value_met"  # nothing is left out: a row has the COLUMN=VALUE that a filter names
PASSED_OVER = (NOT_AN_IMAGE, HIDDEN, NOT_A_FILE, A_TABLE)

Listing = Iterator[tuple[Item | LeftOut, int]]
"""With each entry comes a cursor: listing again from it gives that entry and all after it."""


@spelled_as("Limits", "bytes pixels nesting")
@dataclass(frozen=True)
class Limits:
    """The largest original that is read, and the deepest nesting of archives."""

    bytes: int = 256 << 20
    pixels: int = 178_956_970  # where Pillow, too, takes a file for a decompression bomb
    nesting: int = 3


@spelled_as("Columns", "url file patient filters label")
@dataclass(frozen=True)
class Columns:
    """The column names and filters that the user gave, in place of those that are recognised."""

    url: str | None = None
    file: str | None = None
    patient: str | None = None
    filters: tuple["Filter", ...] = ()
    label: str | None = None
