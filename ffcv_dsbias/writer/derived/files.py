"""Writes sources whose images are made from other ones, so that nothing has to be sampled.

Each item is noted in a log beside the file. A job that was cut short goes on after the last item
whose images are in the files with the checksums noted, so nothing has to be synced on the way.
"""

import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ...store.digest import checksums_of
from ...store.manifest import SAMPLES, SPLITS, FileChecksums, Manifest
from ...store.stored import RAW, StoredImage
from ...store.writer import BetonWriter


class Made(NamedTuple):
    """What was made of one item: an image for each source, or none if the item is skipped.

    The note is anything that JSON can hold.
    """

    images: Sequence[StoredImage]
    label: int
    note: Any = None


class DerivedSource:
    """A source that is being written.

    Call `fill` for each split in turn, save the samples table, and then call `finish`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.crcs: dict[str, list[int]] = {split: [] for split in SPLITS}
        self.checksums: dict[str, FileChecksums] = {}
        self.raw = 0  # how many images are stored as raw pixels

    def count_logged(self) -> int:
        """Return about how many items an earlier job has made."""
        logs = self.folder.glob("*.log")
        return sum(max(log.read_bytes().count(b"\n") - 1, 0) for log in logs)

    def forget(self) -> None:
        """Delete the logs, so that nothing in the files is resumed."""
        for log in self.folder.glob("*.log"):
            log.unlink()

    def finish(self, manifest: Manifest, table_checksums: FileChecksums) -> None:
        """Save the manifest with its counts and checksums filled in, and delete the logs."""
        counts = {split: len(crcs) for split, crcs in self.crcs.items()}
        dataclasses.replace(
            manifest,
            counts={**manifest.counts, **counts, "stored_raw": self.raw},
            checksums={**self.checksums, SAMPLES: table_checksums},
        ).save(self.folder)
        self.forget()


def fill(
    sources: Sequence[DerivedSource],
    split: str,
    count: int,
    identity: str,
    make: Callable[[int], Iterable[Made]],
) -> Iterator[Any]:
    """Write `count` items into one split of each source, and yield each item's note.

    `make(first)` gives the items from number `first` on. `identity` stands for all that decides
    them: a log with another identity is not resumed.
    """
    paths = [source.folder / f"{split}.beton" for source in sources]
    title = f"{json.dumps([identity, count])}\n".encode()
    with ExitStack() as stack:
        log = stack.enter_context(_open(paths[0].with_suffix(".log")))
        files = [stack.enter_context(_open(path)) for path in paths]
        lines = _intact_lines(log, files, count) if log.readline() == title else []
        log.seek(0)
        log.writelines([title, *lines])
        log.truncate()
        writers = [BetonWriter(file, count) for file in files]

        def enter(rows: list[list[int]], label: int) -> None:
            for source, writer, row in zip(sources, writers, rows, strict=False):
                mode, width, height, size, crc = row
                writer.place(mode, width, height, size, label)
                source.crcs[split].append(crc)
                if mode == RAW:
                    source.raw += 1

        for line in lines:
            rows, label, note = json.loads(line)
            enter(rows, label)
            yield note
        for writer in writers:
            writer.drop_the_rest()
        for images, label, note in make(len(lines)):
            rows = [_log_row(image) for image in images]
            enter(rows, label)
            for writer, image in zip(writers, images, strict=False):
                writer.put(writer.count - 1, image.data)
            log.write(f"{json.dumps([rows, int(label), note])}\n".encode())
            for file in (*files, log):  # so that a kill loses none of a slow model's work
                file.flush()
            yield note
        index_crcs = [writer.finish() for writer in writers]
    for source, path, index_crc in zip(sources, paths, index_crcs, strict=True):
        source.checksums[path.name] = {**checksums_of(path), "index_crc": index_crc}


def _log_row(image: StoredImage) -> list[int]:
    return [image.mode, image.width, image.height, len(image.data), zlib.crc32(image.data)]


def _open(path: Path) -> BinaryIO:
    path.touch()
    return path.open("r+b")


def _intact_lines(log: BinaryIO, files: Sequence[BinaryIO], count: int) -> list[bytes]:
    """Return the log's lines up to the first whose images are not whole in the files."""
    lines: list[bytes] = []
    layouts = [BetonWriter(file, count) for file in files]
    with suppress(ValueError):  # a line was cut short
        for line in log:
            rows, label, _ = json.loads(line)
            for file, layout, row in zip(files, layouts, rows, strict=False):
                mode, width, height, size, crc = row
                file.seek(layout.place(mode, width, height, size, label))
                if zlib.crc32(file.read(size)) != crc:
                    return lines
            lines.append(line.rstrip() + b"\n")
    return lines
