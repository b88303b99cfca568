"""Keeps each shard's listing in the workspace, so that another sample need not read it through.

A listing is a parquet file with a row for each entry. It holds only while the shard has the size,
and the time or ETag, that it had when it was listed.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..common.stable_names import WORK_FORMAT
from .items import Item, LeftOut, Listing

_FORMAT_VERSION = 3  # raise it whenever a reader would list a shard differently
_ROWS_AT_ONCE = 20_000
# Names are bytes, since a file's need not be Unicode. Only an image has no `reason`.
_SCHEMA = pa.schema(
    [
        ("cursor", pa.int64()),
        ("key", pa.binary()),
        ("place", pa.list_(pa.int64())),
        ("label", pa.binary()),
        ("group", pa.binary()),
        ("stated", pa.string()),
        ("reason", pa.string()),
        ("warning", pa.binary()),
        ("spoils", pa.binary()),
    ]
)
_ENCODINGS = {
    "cursor": "DELTA_BINARY_PACKED",
    "key": "DELTA_BYTE_ARRAY",
    "place.list.element": "DELTA_BINARY_PACKED",
}


class KeptListing:
    """The place of one shard's listing.

    Args:
        folder: The workspace's folder of listings.
        file: The shard's key.
        rules: The shard's full path, and all else that decides its listing.
        version: The shard's size, and its time or ETag.
    """

    def __init__(self, folder: Path, file: str, rules: object, version: str) -> None:
        name = hashlib.sha256(ascii((file, rules)).encode()).hexdigest()[:32]
        self.path = folder / name[:2] / f"{name}.parquet"
        self._file = file
        made_from = {"format_version": _FORMAT_VERSION, "release": WORK_FORMAT, "shard": version}
        self._made_from = json.dumps(made_from).encode()

    def is_current(self) -> bool:
        """Return whether a listing of the shard as it is now has been kept."""
        try:
            return (pq.read_schema(self.path).metadata or {}).get(b"made_from") == self._made_from
        except (OSError, pa.ArrowException):
            return False

    def read(self, cursor: int) -> Listing | None:
        """Return the listing from `cursor` on, or None if it is absent, outdated or damaged."""
        if not self.is_current():
            return None
        try:
            for _ in self._batches():  # so that damage is found before anything is given out
                pass
        except (OSError, pa.ArrowException):
            return None
        return self._entries(cursor)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, page_checksum_verification=True) as parquet:
            yield from parquet.iter_batches(_ROWS_AT_ONCE, use_threads=False)

    def _entries(self, first_cursor: int) -> Listing:
        decode = os.fsdecode
        for batch in self._batches():
            rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            for cursor, key, place, label, group, stated, reason, warning, spoils in rows:
                if cursor < first_cursor:
                    continue
                if reason is None:
                    known = {"group": decode(group), "label": decode(label), "stated": stated}
                    yield Item(decode(key), self._file, tuple(place), **known), cursor
                else:
                    yield LeftOut(reason, decode(warning), decode(key), decode(spoils)), cursor

    def keeping(self, listing: Listing) -> Listing:
        """Pass a whole listing through, and keep it once it has come to its end."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f".{uuid.uuid4().hex}.partial")  # others may list it too
        try:
            with self._writer(partial) as writer:
                rows = []
                for entry, cursor in listing:
                    rows.append(_row(entry, cursor))
                    if len(rows) == _ROWS_AT_ONCE:
                        writer.write_table(_table(rows))
                        rows = []
                    yield entry, cursor
                if rows:
                    writer.write_table(_table(rows))
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def _writer(self, path: Path) -> pq.ParquetWriter:
        return pq.ParquetWriter(
            path,
            _SCHEMA.with_metadata({b"made_from": self._made_from}),
            compression="zstd",
            use_dictionary=["label", "group", "stated", "reason", "warning", "spoils"],
            column_encoding=_ENCODINGS,
            write_statistics=False,
            write_page_checksum=True,
        )


def _row(entry: Item | LeftOut, cursor: int) -> tuple[object, ...]:
    encode = os.fsencode
    if isinstance(entry, Item):
        known = encode(entry.label), encode(entry.group), entry.stated
        return cursor, encode(entry.key), entry.place, *known, None, None, None
    reason, warning, example, spoils = entry
    return cursor, encode(example), None, None, None, None, reason, encode(warning), encode(spoils)


def _table(rows: list[tuple[object, ...]]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA)
