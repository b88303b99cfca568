"""What has become of each candidate so far. Whatever ends the process, it loses a few seconds.

Stored images are appended to numbered segments. A record is appended to the journal only once its
image is on the disk, so the journal never points at bytes that are not there.
"""

import itertools
import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa

from ...common.errors import DsbError
from ...common.files import atomic_path, start_sync
from ...images.worker import Sample
from ...store.phash import LEVEL_BINS, count_levels, perceptual_hashes

SECONDS_BETWEEN_COMMITS = 5
SEGMENT_BYTES = 128 << 20
STRETCH = 4 << 20  # the bytes that are handed to the disk, or read ahead, at once
USABLE = b"usable"
NO_RECORD = -1
_FILE_NAME = "journal"
_ROWS_AT_ONCE = 4096
# With other fields, an earlier journal is misread unless _RECORD in work_folder.py changes too.
RECORD = np.dtype(
    [
        ("id", "u8"),
        ("stamp", "u4"),  # of the file that it was read from
        ("outcome", "S20"),  # USABLE, or the reason to skip it
        # The original.
        ("sha256", "V32"),
        ("bytes", "u8"),
        ("width", "u4"),
        ("height", "u4"),
        ("format", "S8"),
        ("jpeg_quality", "u1"),
        ("padded", "?"),
        ("corrections", "u1"),
        ("phash", "V32"),
        ("levels", "u1", LEVEL_BINS),
        # What is stored, and where it waits.
        ("mode", "u1"),
        ("stored_width", "u2"),
        ("stored_height", "u2"),
        ("crc", "u4"),
        ("segment", "u4"),
        ("offset", "u8"),
        ("size", "u4"),
    ]
)
Place = tuple[int, int]  # a segment and an offset


class JournalEntry(NamedTuple):
    """What became of one candidate."""

    id: int
    stamp: int  # of the file that it was read from
    outcome: Sample | str  # the prepared image, or the reason to skip it


def iter_fields(records: np.ndarray, *names: str) -> Iterator[Any]:
    """Yield a tuple of the named fields for each record, converting only a few at a time."""
    for start in range(0, len(records), _ROWS_AT_ONCE):
        yield from records[list(names)][start : start + _ROWS_AT_ONCE].tolist()


def records_since(folder: Path, count: int) -> np.ndarray:
    """Return the records after the first `count`, of a journal that another process may write."""
    try:
        with (folder / _FILE_NAME).open("rb") as file:
            file.seek(count * RECORD.itemsize)
            content = file.read()
    except FileNotFoundError:
        content = b""
    return np.frombuffer(content, RECORD, len(content) // RECORD.itemsize)


class Journal:
    """The records and the segments in one folder, with whatever an earlier process left there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / _FILE_NAME
        self._lock = threading.Lock()
        self._committed_at = time.monotonic()
        self._waiting: list[np.ndarray] = []  # records that are not yet on the disk
        self._new: list[np.ndarray] = []  # committed records that are not yet in `_records`
        self._files: dict[int, BinaryIO] = {}  # the open segments
        self._unsynced: dict[int, int] = {}  # where that part of each segment starts
        self._filling: int | None = None  # the segment that takes images with no set place
        self._filled = 0
        self._set_records(records_since(folder, 0))
        if self._path.exists() and self._path.stat().st_size > self._records.nbytes:  # cut short
            os.truncate(self._path, self._records.nbytes)
        last_on_disk = max((int(path.stem) for path in folder.glob("*.segment")), default=0)
        last_recorded = int(self._records["segment"].max(initial=0))
        self._last_segment = max(last_on_disk, last_recorded)
        self.last_inherited = self._last_segment  # those up to this are an earlier process's
        self.forget(self._records["outcome"] == b"")  # zeros, after a power cut

    def _set_records(self, records: np.ndarray) -> None:
        self._records = records
        self._order = np.argsort(records["id"])

    def segment_path(self, number: int) -> Path:
        """Return the path of a segment."""
        return self.folder / f"{number}.segment"

    def new_segment(self) -> int:
        """Create an empty segment, and return its number."""
        self._last_segment += 1
        self.segment_path(self._last_segment).touch()
        return self._last_segment

    @property
    def records(self) -> np.ndarray:
        """The committed records."""
        if self._new:
            self._set_records(np.concatenate([self._records, *self._new]))
            self._new = []
        return self._records

    def find(self, ids: np.ndarray) -> np.ndarray:
        """Return the number of each id's record, or NO_RECORD."""
        known = self.records["id"][self._order]
        if not len(known):
            return np.full(len(ids), NO_RECORD)
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, self._order[places], NO_RECORD)

    def unknown(self, candidates: pa.Table) -> pa.Table:
        """Return those of some candidates that have no record, each once."""
        ids = candidates["id"].to_numpy()
        _, firsts = np.unique(ids, return_index=True)
        firsts.sort()
        return candidates.take(firsts[self.find(ids[firsts]) == NO_RECORD])

    def adopt(self, other: "Journal", numbers: np.ndarray) -> np.ndarray:
        """Take over some records of another journal, with its segments, and return them."""
        records = other.records[numbers]
        their_segments = records["segment"].copy()
        has_image = records["outcome"] == USABLE
        is_kept = np.ones(len(records), bool)
        for number in np.unique(their_segments[has_image]).tolist():
            rows = has_image & (their_segments == number)
            if other.segment_path(number).exists():
                records["segment"][rows] = ours = self.new_segment()
                other.segment_path(number).replace(self.segment_path(ours))
            else:  # a process was killed while it adopted them
                is_kept[rows] = False
        self._waiting.append(records[is_kept])
        self.commit()
        return records[is_kept]

    def add(
        self,
        entries: Sequence[JournalEntry],
        place: Callable[[int, Sample], Place | None] = lambda *_: None,
    ) -> np.ndarray:
        """Store some outcomes, from any thread, and return their records.

        `place` may say where an image goes. One that it gives no place follows the last such image.
        """
        records = np.zeros(len(entries), RECORD)
        samples = [entry.outcome for entry in entries if isinstance(entry.outcome, Sample)]
        thumbnails = b"".join(sample.original.thumbnail for sample in samples)
        hashes = iter(perceptual_hashes(thumbnails))
        with self._lock:
            for number, (identity, stamp, outcome) in enumerate(entries):
                if isinstance(outcome, str):
                    records[["id", "stamp", "outcome"]][number] = identity, stamp, outcome
                    continue
                original = outcome.original
                stored = outcome.stored
                segment, offset = self._put(stored.data, place(identity, outcome))
                records[number] = (  # in the order of RECORD
                    identity,
                    stamp,
                    USABLE,
                    outcome.sha256,
                    outcome.original_bytes,
                    original.width,
                    original.height,
                    original.format,
                    original.jpeg_quality or 0,
                    original.padded,
                    original.corrections,
                    next(hashes).tobytes(),
                    count_levels(original.levels),
                    stored.mode,
                    stored.width,
                    stored.height,
                    zlib.crc32(stored.data),
                    segment,
                    offset,
                    len(stored.data),
                )
            self._waiting.append(records)
            if time.monotonic() - self._committed_at > SECONDS_BETWEEN_COMMITS:
                self.commit()
        return records

    def _put(self, data: bytes, place: Place | None) -> Place:
        """Write an image into a segment, and return where it went."""
        number, offset = place or self._next_free_place(len(data))
        if number not in self._files:
            self._files[number] = self.segment_path(number).open("r+b")
        file = self._files[number]
        if file.tell() != offset:
            file.seek(offset)
        end = offset + file.write(data)
        unsynced_start = self._unsynced.setdefault(number, offset)
        if end - unsynced_start > STRETCH:
            start_sync(file, unsynced_start)
            self._unsynced[number] = end
        return number, offset

    def _next_free_place(self, size: int) -> Place:
        if self._filling is None or self._filled > SEGMENT_BYTES:
            self.close()
            self._filling = self.new_segment()
            self._filled = 0
        offset = self._filled
        self._filled += size
        return self._filling, offset

    def read(self, records: np.ndarray) -> list[bytes]:
        """Return the verified images of committed records.

        If one is damaged, it forgets the damaged images of that segment and raises DsbError.
        """
        images = list(self._read(records))
        if None in images:
            number = records["segment"][images.index(None)]
            damaged = self.records["segment"] == number
            damaged[damaged] = [image is None for image in self._read(self.records[damaged])]
            self.forget(damaged)
            raise DsbError(
                f"{self.segment_path(number)} was damaged on the disk. Run this again to fetch "
                "its damaged images anew."
            )
        return cast(list[bytes], images)

    def _read(self, records: np.ndarray) -> Iterator[bytes | None]:
        """Yield each record's image, or None if it fails its CRC-32."""
        places = records[["segment", "offset", "size", "crc"]].tolist()
        for number, run in itertools.groupby(places, lambda place: place[0]):
            with self.segment_path(number).open("rb", buffering=0) as file:
                for _, offset, size, crc in run:
                    file.seek(offset)
                    data = file.read(size)
                    yield data if zlib.crc32(data) == crc else None

    def commit(self) -> None:
        """Sync the segments, and then append the waiting records to the journal."""
        waiting = self._waiting
        self._waiting = []  # they are dropped, if the disk turns out to be full
        for segment in self._files.values():
            segment.flush()
            os.fsync(segment.fileno())
        self._unsynced.clear()
        if waiting:
            with self._path.open("ab") as file:
                committed = len(self._records) + sum(map(len, self._new))
                file.truncate(committed * RECORD.itemsize)  # an earlier append may have failed
                file.write(b"".join(records.tobytes() for records in waiting))
            self._new.append(np.concatenate(waiting))
        self._committed_at = time.monotonic()

    def close(self) -> None:
        """Commit, and close the segments. The journal can go on being used."""
        with ExitStack() as stack:
            stack.callback(self._files.clear)
            for segment in self._files.values():
                stack.enter_context(segment)
            self.commit()

    def forget(self, unwanted: np.ndarray) -> None:
        """Delete the records that a mask selects, so that their candidates are read again."""
        if unwanted.any():
            self._set_records(self.records[~unwanted])
            with atomic_path(self._path) as partial:
                partial.write_bytes(self._records.data)
