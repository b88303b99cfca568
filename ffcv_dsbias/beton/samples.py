"""samples.parquet: a row for each stored image, describing the original."""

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
_ROWS_PER_GROUP = 50_000


class SamplesWriter:
    """Collects rows, and keeps all but the latest in Arrow's compact form."""

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._tables: list[pa.Table] = []

    def add(self, row: dict[str, Any]) -> None:
        self._rows.append(row)
        if len(self._rows) == _ROWS_PER_GROUP:
            self._pack()

    def _pack(self) -> None:
        self._tables.append(pa.Table.from_pylist(self._rows, SCHEMA))
        self._rows = []

    def save(self, path: Path) -> None:
        self._pack()
        table = pa.concat_tables(self._tables)
        table = table.sort_by([("split", "ascending"), ("index", "ascending")])
        with path.open("wb") as file:
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)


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
