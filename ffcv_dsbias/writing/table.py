"""Turns the drawn images' records into the samples table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..beton.manifest import SAMPLES, SPLITS
from ..beton.samples import save_samples


def texts(names: pa.ChunkedArray) -> Any:
    """Bytes that are no UTF-8 are shown as escapes."""
    try:
        return names.cast(pa.large_string())
    except pa.ArrowInvalid:
        return [name.decode(errors="backslashreplace") for name in names.to_pylist()]


def save_table(
    partial: Path, records: dict[str, np.ndarray], items: dict[str, pa.Table]
) -> dict[str, Any]:
    """Save the samples table, and return its checksums."""

    def parts() -> Iterator[dict[str, Any]]:
        for split in SPLITS:
            for start in range(0, len(records[split]), 100_000):
                rows = records[split][start : start + 100_000]
                named = items[split].slice(start, len(rows))
                yield {
                    "split": [split] * len(rows),
                    "index": np.arange(start, start + len(rows)),
                    "key": texts(named["key"]),
                    "sha256": [digest.hex() for digest in rows["sha256"].tolist()],
                    **{
                        name: rows[name].astype(np.int64)
                        for name in ("width", "height", "bytes", "crc")
                    },
                    "phash": rows["phash"].tolist(),
                    "format": rows["format"].astype(str),
                    "jpeg_quality": [quality or None for quality in rows["jpeg_quality"].tolist()],
                    "group": [
                        g.decode(errors="backslashreplace") or None
                        for g in named["group"].to_pylist()
                    ],
                }

    return save_samples(partial / SAMPLES, parts())
