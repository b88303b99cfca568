"""samples.parquet: a row for each stored image, describing the original."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..common.errors import DamagedFileError
from .digest import checksums_of
from .held_file import HeldFile
from .manifest import FileChecksums

SCHEMA = pa.schema(
    [
        ("split", pa.string()),
        ("index", pa.int64()),
        ("key", pa.string()),
        ("sha256", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("format", pa.string()),
        ("bytes", pa.int64()),
        ("jpeg_quality", pa.int16()),
        ("group", pa.string()),
        ("crc", pa.int64()),
        ("phash", pa.binary(32)),
    ]
)


def save_samples(
    path: Path, parts: Iterable[dict[str, Any]], schema: pa.Schema = SCHEMA
) -> FileChecksums:
    """Write the table, and return its checksums.

    Each part has every column, for a run of rows. Training's rows come first.
    """
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for part in parts:
            writer.write_table(pa.table({name: part[name] for name in schema.names}).cast(schema))
    return checksums_of(path)


def _as_array(column: pa.Array) -> np.ndarray:
    """Convert a column to NumPy, avoiding Arrow's `to_numpy` where it can.

    That imports pandas where it is installed, which takes half a second.
    """
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        return np.from_dlpack(column)
    if pa.types.is_fixed_size_binary(column.type):
        values = np.frombuffer(column.buffers()[1] or b"", np.uint8)
        return values.reshape(-1, column.type.byte_width)[: len(column)]
    return column.to_numpy(zero_copy_only=False)


def damaged_table(path: Path, reason: str) -> DamagedFileError:
    """Return the error for a samples table that cannot be read, with its remedy."""
    return DamagedFileError(
        f"{path} is missing or damaged ({reason}). Restore it from a copy, "
        "or write the source again with `dsb-write --overwrite`."
    )


@contextmanager
def _opened(file: HeldFile, **options: Any) -> Iterator[pq.ParquetFile]:
    """Open a samples table, and turn whatever goes wrong in reading it into DamagedFileError."""
    try:
        with file.reader() as reader:
            yield pq.ParquetFile(
                reader, page_checksum_verification=True, pre_buffer=False, **options
            )
    except (OSError, KeyError, IndexError, ValueError, pa.ArrowException) as error:
        raise damaged_table(file.path, str(error).strip()) from None
    finally:  # Arrow keeps what it frees: about 70 MB for each million rows
        pa.default_memory_pool().release_unused()


def read_table(file: HeldFile) -> pa.Table:
    """Return a whole samples table."""
    with _opened(file) as parquet:
        return parquet.read(use_threads=False)


def read_column(file: HeldFile, split: str, column: str) -> np.ndarray:
    """Return one column for one split, in the order of the .beton file."""
    with _opened(file, read_dictionary=["split"]) as parquet:
        return _column_of_split(parquet.read(["split", column], use_threads=False), split, column)


def _column_of_split(table: pa.Table, split: str, column: str) -> np.ndarray:
    """Filter in NumPy, since Arrow's filter would import its compute and dataset modules."""
    masks = [np.zeros(0, bool)]
    for chunk in table["split"].chunks:
        is_split = np.array(chunk.dictionary.to_pylist()) == split
        masks.append(is_split[_as_array(chunk.indices)])
    return _as_array(table[column].combine_chunks())[np.concatenate(masks)]
