"""Moves the drawn images from the journal's segments into the .beton files."""

import hashlib
import json
import os
import time
import zlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from ..beton.digest import Digest
from ..beton.manifest import SPLITS
from ..beton.writer import BetonWriter, first_place, next_place
from ..errors import say_once
from ..files import start_sync, write_text
from ..host import in_threads
from . import journal as journals
from .in_place import capacity_for
from .journal import Journal
from .space import require_space


class SegmentsGone(Exception):
    """One was damaged, or they were used up for another sample. Their records are forgotten."""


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
            for name in ("sha256", "crc", "size"):  # not where they wait, which may change
                digest.update(records[split][name].tobytes() + split.encode())
        self._sample, self._done = digest.hexdigest(), self._restore(digest.hexdigest())
        segments = np.concatenate([records[split]["segment"] for split in SPLITS])
        self._last_use = dict(zip(segments.tolist(), range(len(segments)), strict=True))
        needed = np.unique(segments[self._done :]).tolist()
        if gone := [number for number in needed if not journal.segment_path(number).exists()]:
            journal.forget(np.isin(journal.records["segment"], gone))
            raise SegmentsGone

    def _restore(self, sample: str) -> int:
        """How many images, counting training's first, are already in place."""
        with suppress(OSError, ValueError, KeyError):
            state = json.loads(self._state.read_text())
            if state["sample"] == sample and self._are_intact(state["done"]):
                self._sizes = state["sizes"]
                return state["done"]
        discard_assembled(self._partial)
        self._state.unlink(missing_ok=True)
        return 0

    def _are_intact(self, count: int) -> bool:
        """The file's checksum is taken from the disk, and would vouch for damage as well."""
        for split in SPLITS:
            records, path = self._records[split], self._partial / f"{split}.beton"
            if count <= 0:
                break
            end = first_place(capacity_for(len(records)))
            with path.open("rb", buffering=0) as file:
                for size, crc in _verifying(_rows(records[:count], "size", "crc"), count):
                    end = file.seek(next_place(end, size)) + size
                    if zlib.crc32(file.read(size)) != crc:
                        say_once(f"{path} was damaged on the disk, so it is made again.")
                        return False
            count -= len(records)
        return True

    def write(self, labels: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        """Returns each file's checksums."""
        checksums, first = {}, 0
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
        """The room that the copying needs, if each segment goes after its last image."""
        sizes, segments = (
            np.concatenate([self._records[split][name] for split in SPLITS]).astype(np.int64)
            for name in ("size", "segment")
        )
        freed, held = np.zeros_like(sizes), np.bincount(segments, sizes)
        freed[list(self._last_use.values())] = held[list(self._last_use)]
        sizes, freed = sizes[self._done :], freed[self._done :]
        return int((np.cumsum(sizes - freed) + freed).max(initial=0))

    def _take_over(self, path: Path, records: np.ndarray) -> None:
        """Rename the first image's segment, if all that is drawn from it lies where it belongs."""
        end, count, gaps = first_place(capacity_for(len(records))), 0, []
        number = int(records["segment"][0])
        for segment, offset, size in _rows(records, "segment", "offset", "size"):
            if (segment, offset) != (number, next_place(end, size)):
                break
            if offset > end or not count:
                gaps.append((end if count else 0, offset))
            end, count = offset + size, count + 1
        if self._last_use[number] >= count:
            return
        if number <= self._journal.last_inherited:
            deque(_verifying(self._images(records[:count]), count), maxlen=0)
        known = self._journal.records
        drawn = np.isin(known["offset"], records["offset"][:count])
        self._journal.forget((known["segment"] == number) & ~drawn)  # their bytes are about to go
        with self._journal.segment_path(number).open("r+b") as file:
            for start, stop in gaps:  # most are holes, which take no room until they are written
                file.seek(start)
                if file.read(stop - start) != (zeros := bytes(stop - start)):
                    file.seek(start)
                    file.write(zeros)
            file.truncate(end)
            os.fsync(file.fileno())
        self._done, self._sizes[path.name] = count, end
        self._save_state(count)  # which counts for nothing until the file is there
        self._journal.segment_path(number).rename(path)

    def _write(
        self, path: Path, records: np.ndarray, first: int, labels: np.ndarray, bar: tqdm
    ) -> dict[str, Any]:
        """The index goes first, so that the checksum can follow the images."""
        in_place = min(max(self._done - first, 0), len(records))
        bulky = 2 * journals.SEGMENT_BYTES
        with path.open("r+b" if in_place else "wb") as file, closing(Digest(path)) as digest:
            beton = BetonWriter(file, capacity_for(len(records)))
            shapes = _rows(records, "mode", "stored_width", "stored_height", "size")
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
                    late = time.monotonic() - self._saved_at > journals.SECONDS_BETWEEN_COMMITS
                    if late or end - self._sizes.get(path.name, 0) > bulky:
                        self._save(path, file, first + index + 1)
            self._save(path, file, max(first + len(records), self._done))
            return {"bytes": path.stat().st_size, "sha256": digest.finish(), "index_crc": index_crc}

    def _images(self, records: np.ndarray) -> Generator[bytes, None, None]:
        """A thread reads and verifies the next stretches meanwhile."""
        stretches = np.cumsum(records["size"], dtype=np.int64) // journals.STRETCH
        parts = np.split(records, np.flatnonzero(np.diff(stretches)) + 1)
        for images in in_threads(self._journal.read, zip(parts), 1):
            yield from images

    def _save(self, path: Path, file: BinaryIO, done: int) -> None:
        file.flush()
        os.fsync(file.fileno())
        self._sizes[path.name] = max(file.tell(), self._sizes.get(path.name, 0))
        self._save_state(done)
        for segment in [number for number, last in self._last_use.items() if last < done]:
            self._journal.segment_path(segment).unlink(missing_ok=True)
            del self._last_use[segment]
        self._saved_at = time.monotonic()

    def _save_state(self, done: int) -> None:
        state = {"sample": self._sample, "done": done, "sizes": self._sizes}
        write_text(self._state, json.dumps(state))


def discard_assembled(partial: Path) -> None:
    """Files for another sample would hold on to the room that this one needs."""
    for split in SPLITS:
        (partial / f"{split}.beton").unlink(missing_ok=True)


def _verifying(images: Iterable[Any], count: int) -> Iterable[Any]:
    return tqdm(images, "verifying", count, leave=False, unit="image", delay=2)


def _rows(records: np.ndarray, *names: str) -> Iterator[Any]:
    for start in range(0, len(records), 4096):
        yield from records[list(names)][start : start + 4096].tolist()
