"""samples.parquet: a row for each stored image, describing the original."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DamagedFileError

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
    ]
)


def save_samples(path: Path, parts: Iterable[dict[str, Any]]) -> None:
    """Each part has every column, for a run of rows. Training's come first."""
    options = {"compression": "zstd", "write_page_checksum": True}
    with path.open("wb") as file, pq.ParquetWriter(file, SCHEMA, **options) as writer:
        for part in parts:
            writer.write_table(pa.table({name: part[name] for name in SCHEMA.names}).cast(SCHEMA))


def read_column(path: Path, split: str, column: str) -> np.ndarray:
    """One column for one split, in the order of the .beton file."""
    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(
                file, read_dictionary=["split"], page_checksum_verification=True, pre_buffer=False
            )
            table = parquet.read(["split", column], use_threads=False)
        # In NumPy, since Arrow's filter would import its compute and dataset modules.
        wanted = [
            (part.dictionary.to_numpy(zero_copy_only=False) == split)[part.indices.to_numpy()]
            for part in table["split"].chunks
        ]
        return table[column].to_numpy()[np.concatenate([np.zeros(0, bool), *wanted])]
    except (OSError, KeyError, IndexError, ValueError, pa.ArrowException) as error:
        raise DamagedFileError(
            f"{path} is missing or damaged ({str(error).strip()}). Restore it from a copy, "
            "or write the source again with `dsb-write --overwrite`."
        ) from None
    finally:  # Arrow keeps what it frees: about 70 MB for each million rows
        table = None
        pa.default_memory_pool().release_unused()
