"""Images in the rows of a parquet file."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...common.errors import Unusable
from .. import names
from ..items import Item, LeftOut, Listing
from ..labels import label_column, labels_of
from ..tables.rows import open_parquet
from .base import Context, OnlyATable
from .rows import IMAGE_COLUMNS, images_in, items_in_row, picked, splits_of

_IMAGE_PATH = re.compile(r"[^.]+(\.list\.\w+)?(\.\w+)?")  # a column, a list, a struct's field
_ROWS_AT_ONCE = 32


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its row. Only lists of images are read, to count them."""
    with context.location.open(file) as stream:
        parquet = open_parquet(stream)
        column = _image_column(parquet)
        if not column:
            raise OnlyATable
        labels: Iterator[str] = itertools.repeat("")
        has_labels = context.classes and not (context.patients and context.columns.label)
        if has_labels and (name := label_column(parquet.schema_arrow, context.columns.label)):
            labels = labels_of(parquet.read([name], use_threads=False), name)
        cells: Iterator[Any] = itertools.repeat(None)
        if column.max_repetition_level:
            cells = _cells(parquet, column, range(parquet.num_row_groups))
        splits = splits_of(
            parquet.schema_arrow.names, lambda name: parquet.read([name], use_threads=False)[name]
        )
        rows = enumerate(zip(_statuses(parquet), cells, labels, splits, strict=False))
        for row, (status, *content) in itertools.islice(rows, cursor, None):
            if status == "success":
                yield from ((item, row) for item in items_in_row(file, row, *content))
            else:
                yield LeftOut("failed_download"), row


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's bytes. Row groups that hold none of them are not read."""
    with context.location.open(items[0].file) as stream:
        parquet = open_parquet(stream)
        column = _image_column(parquet)
        counts = (parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups))
        starts = list(itertools.accumulate(counts, initial=0))
        runs = itertools.groupby(items, lambda item: bisect.bisect(starts, item.place[0]) - 1)
        for group, run in runs:
            rows = map(images_in, _cells(parquet, column, [group]))
            yield from picked(rows, run, starts[group], context.limits.bytes)


def _statuses(parquet: Any) -> Iterable[str]:
    """Return each row's status. img2dataset keeps a row for every download that failed."""
    if {"status", "error_message"} <= set(parquet.schema_arrow.names):
        return parquet.read(["status"], use_threads=False)["status"].to_pylist()
    return itertools.repeat("success", parquet.metadata.num_rows)


def _cells(parquet: Any, column: Any, groups: Sequence[int]) -> Iterator[Any]:
    for batch in parquet.iter_batches(_ROWS_AT_ONCE, groups, [column.path], use_threads=False):
        yield from batch.column(0)


def _image_column(parquet: Any) -> Any:
    """Return the column of images: bytes or Hugging Face's struct, alone or in a list."""
    schema = [parquet.schema.column(i) for i in range(len(parquet.schema))]
    binary = [
        column
        for column in schema
        if (column.physical_type, column.logical_type.type) == ("BYTE_ARRAY", "NONE")
        and _IMAGE_PATH.fullmatch(column.path)
    ]
    for name, column in itertools.product(IMAGE_COLUMNS, binary):
        if column.path.lower().partition(".")[0] == name:
            return column
    if not parquet.num_row_groups:
        return None
    for column in binary:  # hashes are bytes too, so look at the content
        cells = itertools.islice(_cells(parquet, column, [0]), _ROWS_AT_ONCE)
        for image in itertools.chain.from_iterable(map(images_in, cells)):
            if names.kind_by_content((image.as_py() or b"")[: names.SNIFFED_BYTES]) == names.IMAGE:
                return column
    return None
