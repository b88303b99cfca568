"""The class labels that shards hold beside their images."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..common.errors import DsbError, did_you_mean

SIDECAR_SUFFIX = ".cls"
LONGEST = 256  # the bytes in a sidecar that can be a label
LABEL_COLUMNS = ("label", "labels", "cls", "class")
_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")


def label_column(schema: Any, wanted: str | None) -> str | None:
    """Return the column of an Arrow schema that the user named, or else one with a usual name."""
    columns = {name.lower(): name for name in schema.names}
    usual = [wanted.lower()] if wanted else LABEL_COLUMNS
    column = next((columns[name] for name in usual if name in columns), None)
    if column is None and wanted:
        raise DsbError(
            f"The shards have no column {wanted!r}.{did_you_mean(wanted, columns)} They have "
            f"{', '.join(columns.values())}. Name one with --label-column."
        )
    return column


def labels_of(table: Any, column: str) -> Iterator[str]:
    """Return each row's label, or "". A number becomes Hugging Face's name for it, if any."""
    names = {}
    with suppress(KeyError, TypeError, ValueError):
        metadata = json.loads(table.schema.metadata[b"huggingface"])
        listed = metadata["info"]["features"][column]["names"]
        if len(set(listed)) == len(listed):  # or two classes would become one
            names = dict(enumerate(listed))
    cells = table[column].to_pylist()
    return (as_label(names.get(cell, cell) if isinstance(cell, int) else cell) for cell in cells)


def as_value(cell: object) -> str:
    """Return a cell as text, or "" if it stands for a missing value."""
    text = str(cell).strip() if isinstance(cell, int | float | str) else ""
    text = re.sub(r"^(-?\d+)\.0$", r"\1", text)  # as pandas writes a column with gaps
    return "" if text in _MISSING else text


def as_label(cell: object) -> str:
    """Return a shard's cell as a label, or "" if it is none. A test split's are labelled -1."""
    text = as_value(cell)
    return "" if text == "-1" else text


def sidecar_label(content: bytes) -> str:
    """Return the label in a .cls file, or ""."""
    return as_label(content.decode(errors="backslashreplace")) if len(content) <= LONGEST else ""
