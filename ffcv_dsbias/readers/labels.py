"""The class labels that shards hold beside their images."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..common.errors import DsbError, did_you_mean

SIDECAR_SUFFIX = ".cls"
LONGEST = 256  # the bytes in a sidecar that can be a label
LABEL_COLUMNS = ("label", "labels", "cls", "class")


def parquet_labels(parquet: Any, wanted: str | None) -> Iterator[str]:
    """Return each row's label, or "". A number becomes Hugging Face's name for it, if any."""
    columns = {name.lower(): name for name in parquet.schema_arrow.names}
    usual = [wanted.lower()] if wanted else LABEL_COLUMNS
    column = next((columns[name] for name in usual if name in columns), None)
    if column is None and wanted:
        raise DsbError(
            f"The parquet files have no column {wanted!r}.{did_you_mean(wanted, columns)} They "
            f"have {', '.join(columns.values())}. Name one with --label-column."
        )
    if column is None:
        return itertools.repeat("")
    names = {}
    with suppress(KeyError, TypeError, ValueError):
        metadata = json.loads(parquet.schema_arrow.metadata[b"huggingface"])
        listed = metadata["info"]["features"][column]["names"]
        if len(set(listed)) == len(listed):  # or two classes would become one
            names = dict(enumerate(listed))
    cells = parquet.read([column], use_threads=False)[column].to_pylist()
    return (as_label(names.get(cell, cell) if isinstance(cell, int) else cell) for cell in cells)


def as_label(cell: object) -> str:
    """Return a cell as a label, or "" if it is none. A test split's rows are labelled -1."""
    text = str(cell).strip() if isinstance(cell, int | float | str) else ""
    text = re.sub(r"^(-?\d+)\.0$", r"\1", text)  # as pandas writes a column with gaps
    return "" if text in ("-1", "nan") else text


def sidecar_label(content: bytes) -> str:
    """Return the label in a .cls file, or ""."""
    return as_label(content.decode(errors="backslashreplace")) if len(content) <= LONGEST else ""
