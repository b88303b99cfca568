"""Images in a Hugging Face dataset's Arrow files, as `save_to_disk` and the cache have them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from ...common.errors import Unusable
from ..items import NOT_AN_IMAGE, Item, LeftOut, Listing
from ..labels import label_column, labels_of
from ..places.streams import peek
from .base import Context
from .rows import IMAGE_COLUMNS, images_in, items_in_row, picked, splits_of


def _batches(stream: BinaryIO) -> Iterator[Any]:
    if peek(stream, 6) == b"ARROW1":
        reader = pa.ipc.open_file(stream)
        return map(reader.get_batch, range(reader.num_record_batches))
    return iter(pa.ipc.open_stream(stream))


def _image_column(schema: Any) -> str | None:
    """Return the column of Hugging Face's images, or of bytes under a usual name."""
    names = [
        field.name
        for field in schema
        if "bytes: " in str(field.type)
        or (field.name in IMAGE_COLUMNS and "binary" in str(field.type))
    ]
    return next((name for name in (*IMAGE_COLUMNS, *names) if name in names), None)


def _rows(context: Context, batch: Any, column: str) -> Iterator[tuple[Any, str, str]]:
    """Yield each row's cell of images, its label and its split."""
    has_labels = context.classes and not (context.patients and context.columns.label)
    name = label_column(batch.schema, context.columns.label) if has_labels else None
    labels = labels_of(batch, name) if name else itertools.repeat("")
    return zip(batch[column], labels, splits_of(batch.schema.names, batch.column), strict=False)


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its row."""
    with context.location.open(file) as stream:
        rows = itertools.count()
        for batch in _batches(stream):
            column = _image_column(batch.schema)
            if not column:
                yield LeftOut(NOT_AN_IMAGE, example=file), 0
                return
            for content, row in zip(_rows(context, batch, column), rows, strict=False):
                if row >= cursor:
                    yield from ((item, row) for item in items_in_row(file, row, *content))


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's bytes. The file is read up to the last of them."""
    with context.location.open(items[0].file) as stream:
        columns = (batch[_image_column(batch.schema)] for batch in _batches(stream))
        rows = map(images_in, itertools.chain.from_iterable(columns))
        yield from picked(rows, items, 0, context.limits.bytes)
