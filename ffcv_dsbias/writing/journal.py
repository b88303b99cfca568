"""What has become of each candidate so far. Whatever ends the process, it loses a few seconds.

Stored images are appended to numbered segments. A record is appended to the journal only once its
image is on the disk, so the journal never points at bytes that are not there.
"""

import itertools
import os
import threading
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..beton.likeness import LEVEL_BINS, count_levels, perceptual_hashes
from ..errors import DsbError
from ..files import atomic_path, start_sync
from .worker import Sample

SECONDS_BETWEEN_COMMITS, SEGMENT_BYTES, STRETCH = 5, 128 << 20, 4 << 20
USABLE = b"usable"
RECORD = np.dtype(
    [
        ("id", "u8"),
        ("stamp", "u4"),  # of the file that it was read from
        ("outcome", "S20"),
        # The original.
        ("sha256", "V32"),
        *[("bytes", "u8"), ("width", "u4"), ("height", "u4")],
        *[("format", "S8"), ("jpeg_quality", "u1"), ("padded", "?"), ("dim", "?")],
        *[("phash", "V32"), ("levels", "u1", LEVEL_BINS)],
        # What is stored, and where it waits.
        *[("mode", "u1"), ("stored_width", "u2"), ("stored_height", "u2"), ("crc", "u4")],
        *[("segment", "u4"), ("offset", "u4"), ("size", "u4")],
    ]
)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "journal"
        self._lock, self._committed_at = threading.Lock(), time.monotonic()
        self._waiting: list[np.ndarray] = []
        self._new: list[np.ndarray] = []
        self._segment: BinaryIO | None = None
        self._filled = 0
        content = self._path.read_bytes() if self._path.exists() else b""
        self._records = np.frombuffer(content, RECORD, len(content) // RECORD.itemsize)
        self._order = np.argsort(self._records["id"])
        if len(content) % RECORD.itemsize:  # cut short
            os.truncate(self._path, self._records.nbytes)
        self._number = max((int(path.stem) for path in folder.glob("*.segment")), default=0)
        self._number = max(self._number, self._records["segment"].max(initial=0))
        self.forget(self._records["outcome"] == b"")  # zeros, after a power cut

    def segment_path(self, number: int) -> Path:
        return self._folder / f"{number}.segment"

    @property
    def records(self) -> np.ndarray:
        if self._new:
            self._records, self._new = np.concatenate([self._records, *self._new]), []
            self._order = np.argsort(self._records["id"])
        return self._records

    def find(self, ids: np.ndarray) -> np.ndarray:
        """The number of each one's record, or -1."""
        known = self.records["id"][self._order]
        if not len(known):
            return np.full(len(ids), -1)
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, self._order[places], -1)

    def add(self, entries: Sequence[tuple[int, int, Sample | str]]) -> np.ndarray:
        """From any thread: ids, stamps and outcomes."""
        records = np.zeros(len(entries), RECORD)
        originals = [entry[2].original for entry in entries if not isinstance(entry[2], str)]
        hashes = iter(perceptual_hashes(b"".join(old.thumbnail for old in originals)))
        with self._lock:
            for number, (identity, stamp, outcome) in enumerate(entries):
                if isinstance(outcome, str):
                    records[["id", "stamp", "outcome"]][number] = identity, stamp, outcome
                    continue
                old, new = outcome.original, outcome.stored
                records[number] = (
                    *(identity, stamp, USABLE, outcome.sha256, outcome.original_bytes),
                    *(old.width, old.height, old.format, old.jpeg_quality or 0),
                    *(old.padded, old.dim, next(hashes).tobytes(), count_levels(old.levels)),
                    *(new.mode, new.width, new.height, zlib.crc32(new.data), *self._put(new.data)),
                )
            self._waiting.append(records)
            if time.monotonic() - self._committed_at > SECONDS_BETWEEN_COMMITS:
                self.commit()
        return records

    def _put(self, data: bytes) -> tuple[int, int, int]:
        if self._segment and self._filled > SEGMENT_BYTES:
            self.close()
        if self._segment is None:
            self._number += 1
            self._segment = self.segment_path(self._number).open("wb")
            self._filled = 0
        offset = self._filled
        self._filled += self._segment.write(data)
        if offset // STRETCH != self._filled // STRETCH:
            start_sync(self._segment, offset - offset % STRETCH)
        return self._number, offset, len(data)

    def read(self, records: np.ndarray) -> list[bytes]:
        """The stored images of committed records, verified."""
        images, places = [], records[["segment", "offset", "size", "crc"]].tolist()
        for number, run in itertools.groupby(places, lambda place: place[0]):
            with (path := self.segment_path(number)).open("rb", buffering=0) as file:
                for _, offset, size, crc in run:
                    file.seek(offset)
                    images.append(file.read(size))
                    if zlib.crc32(images[-1]) != crc:
                        file.close()
                        path.unlink()
                        raise DsbError(
                            f"{path} was damaged on the disk. Run this again to fetch its "
                            "images anew."
                        )
        return images

    def commit(self) -> None:
        waiting, self._waiting = self._waiting, []  # dropped, if the disk turns out to be full
        if self._segment:
            self._segment.flush()
            os.fsync(self._segment.fileno())
        if waiting:
            with self._path.open("ab") as file:
                file.truncate((len(self._records) + sum(map(len, self._new))) * RECORD.itemsize)
                file.write(b"".join(records.tobytes() for records in waiting))
            self._new.append(np.concatenate(waiting))
        self._committed_at = time.monotonic()

    def close(self) -> None:
        """It can go on being used."""
        try:
            self.commit()
        finally:
            segment, self._segment = self._segment, None
            if segment:
                segment.close()

    def forget(self, unwanted: np.ndarray) -> None:
        """Those records' candidates will be read again."""
        if unwanted.any():
            self._records = self.records[~unwanted]
            self._order = np.argsort(self._records["id"])
            with atomic_path(self._path) as partial:
                partial.write_bytes(self._records.data)
