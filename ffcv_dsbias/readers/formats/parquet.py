"""Images in the rows of a parquet file."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...common.errors import Unusable
from .. import names
from ..items import Item, LeftOut, Listing
from ..labels import parquet_labels
from ..places.streams import is_damage
from ..tables.rows import open_parquet
from .base import Context, OnlyATable

_IMAGE_COLUMNS = ("image", "jpg", "jpeg", "png", "webp", "img", "image_bytes", "bytes")
_ROWS_AT_ONCE = 32


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its row, without reading it."""
    with context.location.open(file) as stream:
        parquet = open_parquet(stream)
        if not _image_column(parquet):
            raise OnlyATable
        labels: Iterator[str] = itertools.repeat("")
        if context.classes and not (context.patients and context.columns.label):
            labels = parquet_labels(parquet, context.columns.label)
        rows = enumerate(zip(_statuses(parquet), labels, strict=False))
        for row, (status, label) in itertools.islice(rows, cursor, None):
            if status == "success":
                yield Item(f"{file}/{row}", file, (row, 0), label=label), row
            else:
                yield LeftOut("failed_download"), row


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's bytes. Row groups that hold none of them are not read."""
    with context.location.open(items[0].file) as stream:
        parquet = open_parquet(stream)
        column = str(_image_column(parquet))
        counts = (parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups))
        starts = list(itertools.accumulate(counts, initial=0))
        rows = (item.place[0] for item in items)
        for group, run in itertools.groupby(rows, lambda row: bisect.bisect(starts, row) - 1):
            cells = _cells(parquet, column, group)
            next_row = starts[group]
            for row in run:
                yield _read_after(cells, row - next_row, context.limits.bytes)
                next_row = row + 1


def _read_after(cells: Iterator[Any], skipped: int, most_bytes: int) -> bytes | Unusable:
    """Pass over some cells, and return the next one's bytes."""
    try:
        cell = next(itertools.islice(cells, skipped, None), None)
    except Exception as error:
        if not is_damage(error):
            raise
        cell = None
    if cell is None:  # the error has ended the row group
        return Unusable("damaged")
    if not cell.is_valid:
        return Unusable("no_bytes")
    if len(cell.as_buffer()) > most_bytes:
        return Unusable("too_large")
    return cell.as_py()


def _statuses(parquet: Any) -> Iterable[str]:
    """Return each row's status. img2dataset keeps a row for every download that failed."""
    if {"status", "error_message"} <= set(parquet.schema_arrow.names):
        return parquet.read(["status"], use_threads=False)["status"].to_pylist()
    return itertools.repeat("success", parquet.metadata.num_rows)


def _cells(parquet: Any, column: str, group: int) -> Iterator[Any]:
    batches = parquet.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False)
    for batch in batches:
        cells = batch.column(0)
        yield from cells.flatten()[0] if pa.types.is_struct(cells.type) else cells


def _image_column(parquet: Any) -> str | None:
    """Return the column of images: plain bytes, or Hugging Face's struct of bytes and path."""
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
    if not parquet.num_row_groups:
        return None
    for path in binary:  # hashes are bytes too, so look at the content
        for cell in itertools.islice(_cells(parquet, path, 0), _ROWS_AT_ONCE):
            if names.kind_by_content((cell.as_py() or b"")[: names.SNIFFED_BYTES]) == names.IMAGE:
                return path
    return None
