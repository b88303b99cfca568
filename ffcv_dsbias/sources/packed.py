"""Images in the rows of a parquet or .beton file."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ..beton.manifest import MANIFEST
from ..beton.reader import BetonFile
from ..beton.samples import read_column
from ..beton.source import Source
from ..beton.stored import RAW
from ..errors import DamagedFileError, Unusable
from . import names
from .items import Item, LeftOut, Limits, Listing
from .labels import parquet_labels
from .streams import is_damage

_IMAGE_COLUMNS = ("image", "jpg", "jpeg", "png", "webp", "img", "image_bytes", "bytes")
_ROWS_AT_ONCE = 32


def open_parquet(stream: BinaryIO) -> Any:
    # Buffered, or a column's whole row group is read at once, which may be gigabytes.
    return pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)


def _cells(parquet: Any, column: str, group: int) -> Iterator[Any]:
    batches = parquet.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False)
    for batch in batches:
        cells = batch.column(0)
        yield from cells.flatten()[0] if pa.types.is_struct(cells.type) else cells


def image_column(parquet: Any) -> str | None:
    """Bytes, or Hugging Face's struct of bytes and path. Hashes are bytes too, so look."""
    schema = [parquet.schema.column(i) for i in range(len(parquet.schema))]
    binary = [
        column.path
        for column in schema
        if (column.physical_type, column.logical_type.type) == ("BYTE_ARRAY", "NONE")
        and column.max_repetition_level == 0
        and column.path.count(".") <= 1
    ]
    for name, path in itertools.product(_IMAGE_COLUMNS, binary):
        if path.lower() in (name, f"{name}.bytes"):
            return path
    for path in binary if parquet.num_row_groups else ():
        for cell in itertools.islice(_cells(parquet, path, 0), _ROWS_AT_ONCE):
            if names.kind_by_content((cell.as_py() or b"")[: names.SNIFFED_BYTES]) == names.IMAGE:
                return path
    return None


def list_parquet(parquet: Any, file: str, cursor: int, labelled: bool) -> Listing:
    """No image is read. img2dataset keeps a row for every download that failed."""
    statuses: Any = itertools.repeat("success", parquet.metadata.num_rows)
    if {"status", "error_message"} <= set(parquet.schema_arrow.names):
        statuses = parquet.read(["status"], use_threads=False)["status"].to_pylist()
    rows = zip(
        statuses, parquet_labels(parquet) if labelled else itertools.repeat(""), strict=False
    )
    for row, (status, label) in itertools.islice(enumerate(rows), cursor, None):
        item = Item(f"{file}/{row}", file, (row, 0), label=label)
        yield item if status == "success" else LeftOut("failed_download"), row


def read_parquet(
    stream: BinaryIO, items: Sequence[Item], limits: Limits
) -> Iterator[bytes | Unusable]:
    """An outcome for each item, in row order. Row groups with none are not read."""
    parquet = open_parquet(stream)
    column = str(image_column(parquet))
    counts = (parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups))
    starts = list(itertools.accumulate(counts, initial=0))
    for group, run in itertools.groupby(items, lambda i: bisect.bisect(starts, i.place[0]) - 1):
        cells, at = _cells(parquet, column, group), starts[group]
        for item in run:
            try:
                cell = next(itertools.islice(cells, item.place[0] - at, None), None)
            except Exception as error:
                if not is_damage(error):
                    raise
                cell = None
            at = item.place[0] + 1
            if cell is None or not cell.is_valid:
                yield Unusable("unreadable")
            else:
                yield (
                    Unusable("too_large") if len(cell.as_buffer()) > limits.bytes else cell.as_py()
                )


def _open_beton(path: Path) -> tuple[BetonFile, Any]:
    """With its checksums and patients, where it is one of a written source's two files."""
    ours = path.parent.parent.name == "beton" and path.with_name(MANIFEST).is_file()
    if ours and path.stem in ("train", "val"):
        source = Source(path.parents[2], path.parent.name)
        return source.open(path.stem), read_column(
            path.with_name("samples.parquet"), path.stem, "group"
        )
    return BetonFile(path), None


def list_beton(path: Path, file: str, cursor: int) -> Listing:
    beton, groups = _open_beton(path)
    for row in range(cursor, len(beton)):
        group = "" if groups is None else groups[row] or ""
        yield Item(f"{file}/{row}", file, (row, 0), group), row


def read_beton(path: Path, items: Sequence[Item], limits: Limits) -> Iterator[bytes | Unusable]:
    beton, _ = _open_beton(path)
    for item in items:
        entry = beton.entries[item.place[0]]
        header = f"P6 {entry['width']} {entry['height']} 255\n" if entry["mode"] == RAW else ""
        try:
            too_large = entry["size"] > limits.bytes
            yield (
                Unusable("too_large")
                if too_large
                else header.encode() + beton.read_verified(item.place[0])
            )
        except DamagedFileError:
            yield Unusable("unreadable")
