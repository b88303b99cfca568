"""Moves the drawn images from the journal's segments into the .beton files."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ..beton.manifest import SAMPLES, SPLITS
from ..beton.samples import save_samples
from ..beton.writer import BetonWriter, sha256_of
from ..errors import DsbError
from ..files import write_text
from . import journal as journals
from .journal import Journal


class SegmentsGone(Exception):
    """An earlier process used them up for another sample. Their records are now forgotten."""


class Assembly:
    """A segment is deleted once its images are safely in place, so the disk need not hold both."""

    def __init__(
        self, records: dict[str, np.ndarray], journal: Journal, work: Path, partial: Path
    ) -> None:
        self._records, self._journal, self._partial = records, journal, partial
        self._state, self._saved_at = work / "assembled.json", time.monotonic()
        self._sizes: dict[str, int] = {}
        digest = hashlib.sha256()
        for split in SPLITS:
            digest.update(records[split].tobytes() + split.encode())
        self._sample, self._done = digest.hexdigest(), self._restore(digest.hexdigest())
        segments = np.concatenate([records[split]["segment"] for split in SPLITS])
        self._last_use = dict(zip(segments.tolist(), range(len(segments)), strict=True))
        needed = np.unique(segments[self._done :]).tolist()
        if not all(journal.segment_path(number).exists() for number in needed):
            numbers = journal.records["segment"]
            gone = [
                n for n in np.unique(numbers).tolist() if n and not journal.segment_path(n).exists()
            ]
            self._state.unlink(missing_ok=True)
            journal.forget(np.isin(numbers, gone))
            raise SegmentsGone

    def _restore(self, sample: str) -> int:
        """How many images, counting training's first, are already in place."""
        with suppress(OSError, ValueError, KeyError):
            state = json.loads(self._state.read_text())
            sizes = state["sizes"].items()
            whole = all((self._partial / name).stat().st_size >= size for name, size in sizes)
            if state["sample"] == sample and whole:
                return state["done"]
        self._state.unlink(missing_ok=True)
        return 0

    def write(self, label: int) -> dict[str, int]:
        """Returns the CRC-32 of each file's index."""
        crcs, count = {}, 0
        total = sum(map(len, self._records.values()))
        with tqdm(total=total, desc="assembling", unit="image", delay=2, leave=False) as bar:
            for split in SPLITS:
                path, records = self._partial / f"{split}.beton", self._records[split]
                with path.open("r+b" if count < self._done else "wb") as file:
                    beton = BetonWriter(file, len(records))
                    for shape, data in self._images(records, self._done - count):
                        beton.place(shape[0], shape[1], shape[2], shape[3], label)
                        if data:
                            file.write(data)
                        count += 1
                        bar.update()
                        late = time.monotonic() - self._saved_at > journals.SECONDS_BETWEEN_COMMITS
                        if data and (late or (count % 4096 == 0 and self._is_bulky(file))):
                            self._save(path, file, count)
                    crcs[path.name] = beton.finish()
                    self._save(path, file, max(count, self._done))
        return crcs

    def _is_bulky(self, file: BinaryIO) -> bool:
        return file.tell() - self._sizes.get(Path(file.name).name, 0) > 2 * journals.SEGMENT_BYTES

    def _images(
        self, records: np.ndarray, in_place: int
    ) -> Iterator[tuple[tuple[int, ...], bytes]]:
        names = ["mode", "stored_width", "stored_height", "size", "segment", "offset", "crc"]
        for start in range(0, len(records), 4096):
            for index, row in enumerate(records[names][start : start + 4096].tolist(), start):
                yield row[:4], b"" if index < in_place else self._read(*row[3:])

    def _read(self, size: int, segment: int, offset: int, crc: int) -> bytes:
        path = self._journal.segment_path(segment)
        with path.open("rb", buffering=0) as file:
            file.seek(offset)
            data = file.read(size)
        if zlib.crc32(data) != crc:
            path.unlink()
            raise DsbError(
                f"{path} was damaged on the disk. Run this again to fetch its images anew."
            )
        return data

    def _save(self, path: Path, file: BinaryIO, done: int) -> None:
        file.flush()
        os.fsync(file.fileno())
        self._sizes[path.name] = path.stat().st_size
        write_text(
            self._state, json.dumps({"sample": self._sample, "done": done, "sizes": self._sizes})
        )
        for segment in [number for number, last in self._last_use.items() if last < done]:
            self._journal.segment_path(segment).unlink(missing_ok=True)
            del self._last_use[segment]
        self._saved_at = time.monotonic()


def texts(names: pa.ChunkedArray) -> Any:
    """Bytes that are no UTF-8 are shown as escapes."""
    try:
        return names.cast(pa.large_string())
    except pa.ArrowInvalid:
        return [name.decode(errors="backslashreplace") for name in names.to_pylist()]


def finish_files(
    partial: Path, records: dict[str, np.ndarray], items: dict[str, pa.Table], crcs: dict[str, int]
) -> dict[str, dict[str, Any]]:
    """Save the samples table, and return each file's checksums."""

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
                    "format": rows["format"].astype(str),
                    "jpeg_quality": [quality or None for quality in rows["jpeg_quality"].tolist()],
                    "group": [
                        g.decode(errors="backslashreplace") or None
                        for g in named["group"].to_pylist()
                    ],
                }

    save_samples(partial / SAMPLES, parts())
    checksums: dict[str, dict[str, Any]] = {}
    for name in (*crcs, SAMPLES):
        path = partial / name
        checksums[name] = {"bytes": path.stat().st_size, "sha256": sha256_of(path)}
        if name in crcs:
            checksums[name]["index_crc"] = crcs[name]
    return checksums
