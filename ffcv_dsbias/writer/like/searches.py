"""The ways to find a sample's originals in another layout, from the cheapest to the dearest.

Each is a `Select` for a scan, so it needs memory for the sample and not for the source.
"""

import hashlib
import itertools

import pyarrow as pa

from ...readers.contents import Contents
from ...readers.items import Item
from ...readers.names import endings
from ..assemble.table import public_form

_UNKNOWN_SIZE = 0
_NO_FILE = -1


class ByKey:
    """Selects the images whose keys end in a wanted key. Nothing is read."""

    found_by = "key"

    def __init__(self, wanted: pa.Table) -> None:
        keys = list(map(public_form, wanted["key"].to_pylist()))
        sizes = wanted["bytes"].to_pylist()
        self._pairs = set(zip(keys, sizes, strict=True))
        self._keys = set(keys)

    def __call__(self, contents: Contents, items: list[Item]) -> list[Item]:
        return _as_candidates([item for item in items if self._fits(contents, item)])

    def _fits(self, contents: Contents, item: Item) -> bool:
        for ending in endings(item.key) if item.file else [public_form(item.key)]:
            if ending in self._keys:
                size = _size_of(contents, item)
                if size == _UNKNOWN_SIZE or (ending, size) in self._pairs:
                    return True
        return False


class ByContent:
    """Reads the images that have a wanted size, and selects those with a wanted SHA-256.

    Args:
        wanted: Rows of a samples table.
        same_name: Whether to read only the files that also have a wanted file name.
    """

    found_by = "SHA-256"

    def __init__(self, wanted: pa.Table, same_name: bool) -> None:
        self._digests = set(map(bytes.fromhex, wanted["sha256"].to_pylist()))
        self._sizes = {_UNKNOWN_SIZE, *wanted["bytes"].to_pylist()}
        self._names = set(map(_name, wanted["key"].to_pylist())) if same_name else None

    def __call__(self, contents: Contents, items: list[Item]) -> list[Item]:
        likely = (item for item in items if self._is_worth_reading(contents, item))
        found = []
        for _, run in itertools.groupby(likely, lambda item: item.file):
            in_file = sorted(run, key=lambda item: item.place)
            for item, data in zip(in_file, contents.read(in_file), strict=True):
                if isinstance(data, bytes) and hashlib.sha256(data).digest() in self._digests:
                    found.append(item)
        return _as_candidates(found)

    def _is_worth_reading(self, contents: Contents, item: Item) -> bool:
        if not item.file:  # a list of URLs is never downloaded whole
            return False
        has_the_name = self._names is None or _name(item.key) in self._names
        return has_the_name and _size_of(contents, item) in self._sizes


def _as_candidates(items: list[Item]) -> list[Item]:
    """Put the items in one split, so that a ranking holds each once."""
    return [item._replace(split="train") for item in items]


def _name(key: str) -> str:
    return key.rpartition("/")[2]


def _size_of(contents: Contents, item: Item) -> int:
    """Return an original's length in bytes, where that costs no request."""
    if item.place:
        return item.place[-1]
    if not item.file or contents.location.remote:
        return _UNKNOWN_SIZE
    try:
        return contents.location.size(item.file)
    except FileNotFoundError:  # a link that leads nowhere
        return _NO_FILE
