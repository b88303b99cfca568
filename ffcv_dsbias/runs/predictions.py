"""predictions.parquet: the logits of every validation image."""

from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..common.errors import DamagedFileError
from ..common.files import atomic_path, check_format_version
from ..store.reader import BetonFile

FORMAT_VERSION = 1
_REQUIRED = ("source", "index", "logits", "group")


class FilePrediction(TypedDict):
    """An image file's likeliest `source` or class, and the probability of each."""

    file: str
    source: str
    probabilities: dict[str, float]


def save_predictions(
    path: Path,
    files: dict[str, BetonFile],
    logits: np.ndarray,
    groups: np.ndarray,
    keys: np.ndarray | None = None,
) -> None:
    """Save the logits, patients and keys of the images in `files`, class after class."""
    columns = {
        "source": np.repeat(list(files), [len(file) for file in files.values()]),
        "index": np.concatenate([file.numbers for file in files.values()]).astype(np.int64),
        "logits": pa.array(list(logits), pa.list_(pa.float32())),
        "group": pa.array(groups.tolist(), pa.string()),
    }
    if keys is not None:
        columns["key"] = pa.array(keys.tolist(), pa.string())
    table = pa.table(columns, metadata={"format_version": str(FORMAT_VERSION)})
    with atomic_path(path) as partial, partial.open("wb") as file:
        pq.write_table(table, file)


def load_predictions(path: Path) -> dict[str, np.ndarray]:
    """Return the columns source, index, logits and group, and key if the file has it."""
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read(use_threads=False)
        check_format_version(path, int(table.schema.metadata[b"format_version"]), FORMAT_VERSION)
        columns = {name: np.array(table[name].to_pylist()) for name in table.column_names}
        return {name: columns[name] for name in _REQUIRED} | columns
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(
            f"{path} is missing or damaged ({error}). Delete result.json beside it and repeat the "
            "command that trained it, which saves both again."
        ) from None


def has_patients(path: Path) -> bool:
    """Return whether any image in the file has a patient. One that cannot be read shows none."""
    try:
        with path.open("rb") as file:
            groups = pq.ParquetFile(file).read(["group"], use_threads=False)["group"]
    except (OSError, KeyError, ValueError):
        return False
    return groups.null_count < len(groups)


def probabilities_of(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row, in float32."""
    unnormalised = np.exp(logits - logits.max(axis=1, keepdims=True))
    return (unnormalised / unnormalised.sum(axis=1, keepdims=True)).astype(np.float32)
