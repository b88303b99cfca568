"""Turns the drawn images' records into the samples table."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...common.files import atomic_path, in_turn
from ...common.privacy import pseudonym, public_url
from ...store.manifest import SAMPLES, SPLITS, FileChecksums
from ...store.samples import SCHEMA, save_samples

LABEL = pa.field("label", pa.string())
"""The column that a source with class labels has besides the others."""
_ROWS_AT_ONCE = 100_000


def save_table(
    partial: Path,
    records: dict[str, np.ndarray],
    items: dict[str, pa.Table],
    classes: list[str],
    labels: dict[str, np.ndarray],
    key_file: Path,
) -> FileChecksums:
    """Save the samples table, and return its checksums. With `classes` it has a column of them."""

    def parts() -> Iterator[dict[str, Any]]:
        for split in SPLITS:
            for start in range(0, len(records[split]), _ROWS_AT_ONCE):
                rows = records[split][start : start + _ROWS_AT_ONCE]
                part = items[split].slice(start, len(rows))
                columns = _columns(split, start, rows)
                columns |= public_columns(_as_text(part["key"]), _as_text(part["group"]), key_file)
                if classes:
                    numbers = labels[split][start : start + len(rows)]
                    columns[LABEL.name] = [classes[number] for number in numbers]
                yield columns

    return save_samples(partial / SAMPLES, parts(), SCHEMA.append(LABEL) if classes else SCHEMA)


def public_form(key: str) -> str:
    """Return a key as a samples table has it."""
    return public_url(key) if "://" in key else key


def public_columns(keys: list[str], patients: list[str], key_file: Path) -> dict[str, list[Any]]:
    """Return the columns `key` and `group` as they may be shared."""
    groups: list[str | None] = [None] * len(patients)
    if any(patients):
        secret = _patient_key(key_file)
        groups = [pseudonym(patient, secret) or None for patient in patients]
    return {"key": list(map(public_form, keys)), "group": groups}


def _patient_key(path: Path) -> bytes:
    """Return the key in a file, which is made if it is not there."""
    with in_turn(path.with_name(f"{path.name}.lock")):
        if not path.exists():
            with atomic_path(path) as partial:
                partial.write_text(secrets.token_hex(32))
    return path.read_bytes()


def _columns(split: str, start: int, records: np.ndarray) -> dict[str, Any]:
    return {
        "split": [split] * len(records),
        "index": np.arange(start, start + len(records)),
        "sha256": [digest.hex() for digest in records["sha256"].tolist()],
        "width": records["width"].astype(np.int64),
        "height": records["height"].astype(np.int64),
        "bytes": records["bytes"].astype(np.int64),
        "crc": records["crc"].astype(np.int64),
        "phash": records["phash"].tolist(),
        "format": records["format"].astype(str),
        "jpeg_quality": [quality or None for quality in records["jpeg_quality"].tolist()],
    }


def _as_text(names: pa.ChunkedArray) -> list[str]:
    """Decode a column of names. Bytes that are no UTF-8 are shown as escapes."""
    return [name.decode(errors="backslashreplace") for name in names.to_pylist()]
