"""The seeded order in which a source's images are drawn."""

import hashlib
import os
import struct
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...common.privacy import patient_id, public_url
from ...readers.items import EITHER_SPLIT, Item
from ...store.manifest import SPLITS

# Names are bytes, since a file's need not be Unicode.
SCHEMA = pa.schema(
    [(name, pa.uint64()) for name in ("rank", "id")]
    + [(name, pa.large_binary()) for name in ("key", "file", "place", "group", "label")]
)
_LAST = 2**64 - 1
_FEWEST_TO_SORT = 20_000


def rank_of(seed: int, key: str) -> int:
    """Return a key's place in the seeded order, as a 64-bit number."""
    # NFC, since some file systems hand names back decomposed.
    text = f"{seed}/{key if key.isascii() else unicodedata.normalize('NFC', key)}"
    digest = hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=12).digest()
    return int.from_bytes(digest[:8])


def public_key(item: Item) -> str:
    """Return an item's key as it is stored, which for a URL is without its secrets."""
    return item.key if item.file else public_url(item.key)


def items_of(table: pa.Table) -> list[Item]:
    """Return the key, the file and the place of each row of a ranking's table."""
    columns = (table[name].to_pylist() for name in ("key", "file", "place"))
    return [
        Item(os.fsdecode(key), os.fsdecode(file), struct.unpack(f">{len(place) // 8}Q", place))
        for key, file, place in zip(*columns, strict=True)
    ]


class End:
    """The first `keep` candidates of one split, or all of them with None."""

    def __init__(self, keep: int | None, table: pa.Table | None = None, whole: bool = True) -> None:
        self.keep = keep
        self.whole = whole  # no candidate has been dropped
        self._parts = [SCHEMA.empty_table() if table is None else table]
        self._unsorted = 0
        # A candidate whose rank is above this would be dropped.
        self.limit = _LAST if whole else self._parts[0]["rank"][-1].as_py()

    def add(self, part: pa.Table) -> None:
        """Add candidates in any order."""
        self._parts.append(part)
        self._unsorted += len(part)
        if self.keep is not None and self._unsorted > max(self.keep // 2, _FEWEST_TO_SORT):
            self.table()

    def merge(self, other: "End") -> None:
        """Add the candidates that a scan of other shards kept, which has the same `keep`."""
        part = other.table()
        near = int(np.searchsorted(part["rank"].to_numpy(), np.uint64(self.limit), side="right"))
        self.add(part.slice(0, near))
        if not other.whole:
            self.whole = False
            self.limit = min(self.limit, other.limit)

    def table(self) -> pa.Table:
        """Return the candidates in order, each once however often it was listed."""
        if self._unsorted:
            table = pa.concat_tables(self._parts)
            ranks = table["rank"].to_numpy()
            ids = table["id"].to_numpy()
            order = np.lexsort((ids, ranks))
            is_first = np.r_[True, ids[order][1:] != ids[order][:-1]]
            order = order[is_first]
            if self.keep is not None and len(order) > self.keep:
                order = order[: self.keep]
                self.whole = False
                self.limit = int(ranks[order[-1]])
            self._parts = [table.take(order)]
            self._unsorted = 0
        return self._parts[0]


class Ranking:
    """Sorts by a hash of the seed and the patient, or with none the key.

    Training starts from the low end and validation from the high one, whose ranks are kept
    inverted. The order in which candidates are added makes no difference.
    """

    def __init__(self, seed: int, ends: dict[str, End], by_patient: bool = True) -> None:
        self._by_patient = by_patient
        self._seed = seed
        self.ends = ends

    def add(self, items: Sequence[Item]) -> None:
        """Rank some items, and give each split those that are near enough to its end."""
        seed = self._seed
        names = (
            patient_id(item.group) if item.group and self._by_patient else public_key(item)
            for item in items
        )
        ranks = np.fromiter((rank_of(seed, name) for name in names), np.uint64, len(items))
        for split, split_ranks in zip(SPLITS, (ranks, ~ranks), strict=True):
            near = np.flatnonzero(split_ranks <= np.uint64(self.ends[split].limit)).tolist()
            rows = [
                (int(split_ranks[i]), *self._columns(items[i], int(ranks[i])))
                for i in near
                if items[i].split in (EITHER_SPLIT, split)
            ]
            if rows:
                self.ends[split].add(pa.table(list(zip(*rows, strict=True)), schema=SCHEMA))

    def _columns(self, item: Item, rank: int) -> tuple[int, bytes, bytes, bytes, bytes, bytes]:
        """Return an item's cells, for the columns of SCHEMA that follow the rank."""
        place = struct.pack(f">{len(item.place)}Q", *item.place)
        key_hash = rank_of(self._seed, item.key) if item.group else rank
        identity = key_hash ^ zlib.crc32(place)  # a tar may hold two members of one name
        return (
            identity,
            os.fsencode(item.key),
            os.fsencode(item.file),
            place,
            os.fsencode(item.group),
            item.label.encode(errors="backslashreplace"),
        )
