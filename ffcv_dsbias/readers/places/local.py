"""The files of a source that lies on this machine. `remote.py` has those that do not."""

import io
import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ...common.errors import DsbError
from ...download.network import Network
from ...store.held_file import HeldFile
from .ranges import RangedFile

FolderEntry = tuple[str, bool]  # a key, and whether it is a folder
# What a folder may hold.
FILE = "file"
FOLDER = "folder"
LINK = "link"
SPECIAL = "special"  # a pipe, a socket or a device


class Local:
    """Files on this machine.

    Keys are paths relative to `base`, with forward slashes. `roots` are where a scan starts, and
    the folders in `left_out` are never listed. `bytes_read` is for a dry run's projection.
    `network` says how to reach whatever is remote, which may be only the source's table.
    """

    remote = False
    only_kind: str | None = None  # the kind of every file, where names and bytes cannot tell

    def __init__(
        self,
        base: str,
        roots: Sequence[FolderEntry],
        left_out: Sequence[Path] = (),
        network: Network = Network(),
    ) -> None:
        self.network = network
        self.base = base
        self.roots = list(roots)
        self.left_out = set(map(os.path.realpath, left_out))
        self.bytes_read = 0

    def _count(self, size: int) -> None:
        self.bytes_read += size

    def path(self, key: str) -> str:
        """Return a key's full path or URL."""
        return f"{self.base.rstrip('/')}/{key}" if key else self.base

    def is_folder(self, key: str) -> bool:
        """Return whether a key names a folder."""
        return Path(self.path(key)).is_dir()

    def open(self, key: str) -> BinaryIO:
        """Open a file as a buffered stream that can seek."""
        return io.BufferedReader(_CountedFile(self.path(key), self._count))

    def open_ranged(self, key: str) -> RangedFile:
        """Open a file of which only some stretches are to be read."""
        file = HeldFile(Path(self.path(key)))

        def read_range(start: int, stop: int) -> bytes:
            buffer = bytearray(stop - start)
            self._count(len(buffer))
            return bytes(memoryview(buffer)[: file.read_at(buffer, start)])

        return RangedFile(read_range, file.size)

    def read(self, key: str, most: int) -> bytes | None:
        """Return a whole file, or None if it has over `most` bytes."""
        with io.FileIO(self.path(key)) as file:  # a Path and a buffer would double the cost
            size = os.fstat(file.fileno()).st_size
            if size > most:
                return None
            self._count(size)
            return file.read()

    def size(self, key: str) -> int:
        """Return a file's length in bytes."""
        return os.stat(self.path(key)).st_size  # noqa: PTH116, as for `read`

    def version(self, key: str) -> str | None:
        """Return a text that changes when the file does, or None if there is no telling."""
        try:
            status = os.stat(self.path(key))  # noqa: PTH116
        except OSError:
            return None
        return f"{status.st_size} {status.st_mtime_ns}"

    def stamp(self, key: str) -> int:
        """Return a number that changes when the file does, or a folder's list of files."""
        return zlib.crc32((self.version(key) or "").encode())

    def require_version(self, key: str, stamp: int) -> None:
        """Look at a file anew, and raise DsbError unless it still has this stamp."""
        if self.stamp(key) != stamp:
            raise self.changed(key)

    def changed(self, key: str) -> DsbError:
        """Return the error for a shard that is no longer the one that was listed."""
        return DsbError(
            f"{self.path(key)} has changed or gone since it was listed, so its images are not "
            "where they were. Once nothing writes to it, run this again, which lists it anew."
        )

    def heed(self, stop: threading.Event) -> None:
        """Let an event end the waits for a busy server."""

    def look_up(self, keys: Iterable[str]) -> None:
        """Prepare for questions about many files, where each would take a request."""

    def entries(self, key: str) -> Iterator[tuple[str, str]]:
        """Yield the key and the kind of all that a folder holds, in no particular order."""
        try:
            with os.scandir(self.path(key)) as entries:
                for entry in entries:
                    yield f"{key}/{entry.name}" if key else entry.name, _kind_of(entry)
        except OSError as error:
            raise DsbError(
                f"Cannot list {self.path(key)} ({error.strerror}), so the sample would not be "
                "uniform. Make it readable, or move it out of the source."
            ) from None


class _CountedFile(io.FileIO):
    """A file that reports how much its buffer reads."""

    def __init__(self, path: str, count: Callable[[int], None]) -> None:
        super().__init__(path)
        self._count = count

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self._count(size)
        return size


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return LINK
    if entry.is_file():
        return FILE
    return FOLDER if entry.is_dir() else SPECIAL
