"""images.parquet: each compared image, with what every rung made of it."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax

from ...common.errors import printable
from ..sides.sample import Sample
from .ladder import Ladder

IMAGES = "images.parquet"
FORMAT_VERSION = 1


def images_table(sample: Sample, ladder: Ladder, groups: np.ndarray) -> pa.Table:
    """Return a row for each image, with its held-out probability of each source by each rung."""
    columns = {
        "source": [printable(sample.names[label]) for label in sample.labels],
        "path": [path.encode(errors="backslashreplace").decode() for path in sample.paths],
        "class": [name or None for name in sample.classes],
        "group": groups,
    }
    for rung in ladder.rungs:
        probabilities = softmax(ladder.logits(rung.name), axis=1).astype("f4")
        for name, column in zip(sample.names, probabilities.T, strict=True):
            columns[f"{rung.name}:{printable(name)}"] = column
    return pa.table(columns, metadata={"format_version": str(FORMAT_VERSION)})


def as_parquet(table: pa.Table) -> bytes:
    """Return the content of a table's file."""
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()
