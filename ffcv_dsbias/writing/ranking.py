"""The seeded order in which a source's images are drawn."""

import hashlib
import os
import struct
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..beton.manifest import SPLITS
from ..sources.items import Item
from ..sources.patients import patient_id

# Names are bytes, since a file's need not be Unicode.
SCHEMA = pa.schema(
    [(name, pa.uint64()) for name in ("rank", "id")]
    + [(name, pa.large_binary()) for name in ("key", "file", "place", "group", "label")]
)
_LAST = 2**64 - 1


def rank_of(seed: int, key: str) -> int:
    # NFC, since some file systems hand names back decomposed.
    text = f"{seed}/{key if key.isascii() else unicodedata.normalize('NFC', key)}"
    digest = hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=12).digest()
    return int.from_bytes(digest[:8])


def items_of(table: pa.Table) -> list[Item]:
    columns = (table[name].to_pylist() for name in ("key", "file", "place"))
    return [
        Item(os.fsdecode(key), os.fsdecode(file), struct.unpack(f">{len(place) // 8}Q", place))
        for key, file, place in zip(*columns, strict=True)
    ]


class End:
    """The first `keep` candidates of one split, or all of them with None."""

    def __init__(self, keep: int | None, table: pa.Table | None = None, whole: bool = True) -> None:
        self.keep, self.whole = keep, whole
        self._parts, self._unsorted = [SCHEMA.empty_table() if table is None else table], 0
        self.limit = _LAST if whole else self._parts[0]["rank"][-1].as_py()

    def add(self, part: pa.Table) -> None:
        self._parts.append(part)
        self._unsorted += len(part)
        if self.keep is not None and self._unsorted > max(self.keep // 2, 20_000):
            self.table()

    def table(self) -> pa.Table:
        """In order, with each candidate once however often it was listed."""
        if self._unsorted:
            table = pa.concat_tables(self._parts)
            ranks, ids = table["rank"].to_numpy(), table["id"].to_numpy()
            order = np.lexsort((ids, ranks))
            order = order[np.r_[True, ids[order][1:] != ids[order][:-1]]]
            if self.keep is not None and len(order) > self.keep:
                order = order[: self.keep]
                self.whole, self.limit = False, int(ranks[order[-1]])
            self._parts, self._unsorted = [table.take(order)], 0
        return self._parts[0]


class Ranking:
    """Sorts by a hash of the seed and the patient, or with none the key.

    Training starts from the low end and validation from the high one, whose ranks are kept
    inverted. The order in which candidates are added makes no difference.
    """

    def __init__(self, seed: int, ends: dict[str, End]) -> None:
        self._seed, self.ends = seed, ends

    def add(self, items: Sequence[Item]) -> None:
        seed = self._seed
        names = (patient_id(item.group) if item.group else item.key for item in items)
        ranks = np.fromiter((rank_of(seed, name) for name in names), np.uint64, len(items))
        for split, own in zip(SPLITS, (ranks, ~ranks), strict=True):
            near = np.flatnonzero(own <= np.uint64(self.ends[split].limit)).tolist()
            rows = [
                (int(own[i]), *self._columns(items[i], int(ranks[i])))
                for i in near
                if items[i].split in ("", split)
            ]
            if rows:
                self.ends[split].add(pa.table(list(zip(*rows, strict=True)), schema=SCHEMA))

    def _columns(self, item: Item, rank: int) -> tuple[int, bytes, bytes, bytes, bytes, bytes]:
        place = struct.pack(f">{len(item.place)}Q", *item.place)
        # A tar may hold two members of one name.
        identity = (rank_of(self._seed, item.key) if item.group else rank) ^ zlib.crc32(place)
        return (
            identity,
            os.fsencode(item.key),
            os.fsencode(item.file),
            place,
            os.fsencode(item.group),
            item.label.encode(errors="backslashreplace"),
        )
