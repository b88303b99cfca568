"""images.parquet: each compared image, with what every rung made of it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax

from ...common.errors import printable
from ...common.files import atomic_path
from ..sides.sample import Sample
from .ladder import Ladder

IMAGES = "images.parquet"
FORMAT_VERSION = 1


def save_images(folder: Path, sample: Sample, ladder: Ladder) -> pa.Table:
    """Save a row for each image, with its held-out probability of each source by each rung."""
    columns = {
        "source": [printable(sample.names[label]) for label in sample.labels],
        "path": [path.encode(errors="backslashreplace").decode() for path in sample.paths],
        "class": [name or None for name in sample.classes],
        "group": ladder.groups,
    }
    for rung in ladder.rungs:
        probabilities = softmax(ladder.logits(rung.name), axis=1).astype("f4")
        for name, column in zip(sample.names, probabilities.T, strict=True):
            columns[f"{rung.name}:{printable(name)}"] = column
    table = pa.table(columns, metadata={"format_version": str(FORMAT_VERSION)})
    with atomic_path(folder / IMAGES) as partial, partial.open("wb") as file:
        pq.write_table(table, file)
    return table
