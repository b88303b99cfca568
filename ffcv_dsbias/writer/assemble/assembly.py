"""Moves the drawn images from the journal's segments into the .beton files."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...common.errors import say_once
from ...common.files import start_sync, write_text
from ...common.host import in_threads
from ...common.progress import tqdm
from ...store.digest import Digest
from ...store.manifest import SPLITS, FileChecksums
from ...store.writer import BetonWriter, first_place, next_place
from ..fetch import journal as journals
from ..fetch.in_place import capacity_for, placed_prefix, trim_to_prefix
from ..fetch.journal import Journal, iter_fields
from ..space import require_space


class SegmentsGone(Exception):
    """Segments that the sample needs were damaged, or were used up for another sample.

    Their records are forgotten, so drawing again fetches their images anew.
    """


class Assembly:
    """Copies the drawn images into train.beton and then val.beton, and can be resumed.

    Images are counted through both splits, training's first. assembled.json says how many are
    safely in place. A segment is deleted once all its images are, so the disk need not hold both.
    """

    def __init__(
        self, records: dict[str, np.ndarray], journal: Journal, work: Path, partial: Path
    ) -> None:
        self._records = records
        self._journal = journal
        self._partial = partial
        self._state_path = work / "assembled.json"
        self._saved_at = time.monotonic()
        self._saved_sizes: dict[str, int] = {}  # of each file, when it was last synced
        self._sample = _sample_digest(records)
        self._done = self._restore()
        segments = self._column("segment")
        # The position of the last image that each segment holds.
        self._last_use = dict(zip(segments.tolist(), range(len(segments)), strict=True))
        needed = np.unique(segments[self._done :]).tolist()
        gone = [number for number in needed if not journal.segment_path(number).exists()]
        if gone:
            journal.forget(np.isin(journal.records["segment"], gone))
            raise SegmentsGone

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([self._records[split][name] for split in SPLITS]).astype(np.int64)

    def _restore(self) -> int:
        """Return how many images an earlier process left in place."""
        with suppress(OSError, ValueError, KeyError):
            state = json.loads(self._state_path.read_text())
            if state["sample"] == self._sample and self._are_intact(state["done"]):
                self._saved_sizes = state["sizes"]
                return state["done"]
        discard_assembled(self._partial)
        self._state_path.unlink(missing_ok=True)
        return 0

    def _are_intact(self, count: int) -> bool:
        """Return whether the first `count` images match their CRC-32.

        The file's SHA-256 is taken from the disk, so it would vouch for damage as well.
        """
        for split in SPLITS:
            records = self._records[split]
            path = self._partial / f"{split}.beton"
            if count <= 0:
                break
            end = first_place(capacity_for(len(records)))
            with path.open("rb", buffering=0) as file:
                for size, crc in _verifying(iter_fields(records[:count], "size", "crc"), count):
                    end = file.seek(next_place(end, size)) + size
                    if zlib.crc32(file.read(size)) != crc:
                        say_once(f"{path} was damaged on the disk, so it is made again.")
                        return False
            count -= len(records)
        return True

    def write(self, labels: dict[str, np.ndarray]) -> dict[str, FileChecksums]:
        """Write both files, and return their checksums by name."""
        checksums = {}
        first = 0
        total = sum(map(len, self._records.values()))
        if not self._done:
            self._take_over(self._partial / "train.beton", self._records["train"])
        require_space(self._partial.parent, self._most_growth(), "choose another --root")
        with tqdm(total=total, desc="assembling", unit="image", delay=2, leave=False) as bar:
            for split in SPLITS:
                path = self._partial / f"{split}.beton"
                checksums[path.name] = self._write(
                    path, self._records[split], first, labels[split], bar
                )
                first += len(self._records[split])
        return checksums

    def _most_growth(self) -> int:
        """Return the room that the copying needs, if each segment goes after its last image."""
        sizes = self._column("size")
        segment_bytes = np.bincount(self._column("segment"), weights=sizes)
        freed = np.zeros_like(sizes)  # after each image is copied
        freed[list(self._last_use.values())] = segment_bytes[list(self._last_use)]
        growth = np.cumsum((sizes - freed)[self._done :])
        growth_before_freeing = growth + freed[self._done :]
        return int(growth_before_freeing.max(initial=0))

    def _take_over(self, path: Path, records: np.ndarray) -> None:
        """Make the first image's segment into train.beton by renaming it, where that is safe.

        fetch/in_place.py says how a segment gets the file's layout. The steps are in an order
        that a kill between any two of them cannot spoil.
        """
        prefix = placed_prefix(records)
        if self._last_use[prefix.segment] >= prefix.count:
            return  # it also holds a drawn image that is out of place, which would be lost
        placed = records[: prefix.count]
        segment_path = self._journal.segment_path(prefix.segment)
        if prefix.segment <= self._journal.last_inherited:
            self._verify(placed)  # it may have been damaged while no process ran
        self._forget_all_but(placed, prefix.segment)
        trim_to_prefix(segment_path, prefix)
        self._done = prefix.count
        self._saved_sizes[path.name] = prefix.end
        self._save_state(prefix.count)  # which counts for nothing until the file is there
        segment_path.rename(path)

    def _verify(self, records: np.ndarray) -> None:
        """Read the images through, which raises DsbError if one is damaged."""
        for _ in _verifying(self._images(records), len(records)):
            pass

    def _forget_all_but(self, placed: np.ndarray, segment: int) -> None:
        """Forget the other images in a segment, whose bytes are about to go."""
        known = self._journal.records
        is_placed = np.isin(known["offset"], placed["offset"])
        self._journal.forget((known["segment"] == segment) & ~is_placed)

    def _write(
        self, path: Path, records: np.ndarray, first: int, labels: np.ndarray, bar: tqdm
    ) -> FileChecksums:
        """Write one split, which `first` images precede, and return its checksums.

        The index goes first, so that the checksum can follow the images.
        """
        in_place = min(max(self._done - first, 0), len(records))
        with path.open("r+b" if in_place else "wb") as file, closing(Digest(path)) as digest:
            beton = BetonWriter(file, capacity_for(len(records)))
            shapes = iter_fields(records, "mode", "stored_width", "stored_height", "size")
            for (mode, width, height, size), label in zip(shapes, labels, strict=True):
                beton.place(mode, width, height, size, label)
            index_crc = beton.finish()
            bar.update(in_place)
            with closing(self._images(records[in_place:])) as images:
                for index, data in enumerate(images, in_place):
                    end = beton.put(index, data)
                    bar.update()
                    if end - digest.final > journals.STRETCH:
                        start_sync(file, digest.final)
                        digest.advance(end)
                    if self._is_time_to_save(path, end):
                        self._save(path, file, first + index + 1)
            self._save(path, file, max(first + len(records), self._done))
            return {"bytes": path.stat().st_size, "sha256": digest.finish(), "index_crc": index_crc}

    def _images(self, records: np.ndarray) -> Generator[bytes, None, None]:
        """Yield each record's image, while a thread reads and verifies the next stretches."""
        stretches = np.cumsum(records["size"], dtype=np.int64) // journals.STRETCH
        parts = np.split(records, np.flatnonzero(np.diff(stretches)) + 1)
        for images in in_threads(self._journal.read, zip(parts), 1):
            yield from images

    def _is_time_to_save(self, path: Path, end: int) -> bool:
        late = time.monotonic() - self._saved_at > journals.SECONDS_BETWEEN_COMMITS
        return late or end - self._saved_sizes.get(path.name, 0) > 2 * journals.SEGMENT_BYTES

    def _save(self, path: Path, file: BinaryIO, done: int) -> None:
        """Sync the file, note that `done` images are in place, and delete the spent segments."""
        file.flush()
        os.fsync(file.fileno())
        self._saved_sizes[path.name] = max(file.tell(), self._saved_sizes.get(path.name, 0))
        self._save_state(done)
        for segment in [number for number, last in self._last_use.items() if last < done]:
            self._journal.segment_path(segment).unlink(missing_ok=True)
            del self._last_use[segment]
        self._saved_at = time.monotonic()

    def _save_state(self, done: int) -> None:
        state = {"sample": self._sample, "done": done, "sizes": self._saved_sizes}
        write_text(self._state_path, json.dumps(state))


def _sample_digest(records: dict[str, np.ndarray]) -> str:
    """Return a digest of the drawn images. It leaves out where they wait, which may change."""
    digest = hashlib.sha256()
    for split in SPLITS:
        for name in ("sha256", "crc", "size"):
            digest.update(records[split][name].tobytes() + split.encode())
    return digest.hexdigest()


def discard_assembled(partial: Path) -> None:
    """Delete another sample's files, which would hold on to the room that this one needs."""
    for split in SPLITS:
        (partial / f"{split}.beton").unlink(missing_ok=True)


def _verifying(images: Iterable[Any], count: int) -> Iterable[Any]:
    return tqdm(images, "verifying", count, leave=False, unit="image", delay=2)
