"""A file that is kept open, and so stays readable after its path is replaced or deleted."""

import hashlib
import io
import os
import threading
import weakref
from pathlib import Path
from typing import Any

from ..common.files import Positioned
from ..common.progress import tqdm

_CHUNK_BYTES = 1 << 20


class HeldFile:
    """An open file that any number of threads can read. It closes with its last reference.

    Attributes:
        path: Where it was when it was opened.
        descriptor: The operating system's number for it.
        size: Its length in bytes when it was opened.
        modified: Its modification time then, in nanoseconds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._seek_lock = threading.Lock()
        self.descriptor = self._file.fileno()
        self._status = os.fstat(self.descriptor)
        self.size = self._status.st_size
        self.modified = self._status.st_mtime_ns

    def read_at(self, buffer: Any, offset: int) -> int:
        """Read from `offset` into a buffer, and return the number of bytes that came."""
        if hasattr(os, "preadv"):
            return os.preadv(self.descriptor, [buffer], offset)
        with self._seek_lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)

    def reader(self) -> io.BufferedReader:
        """Return a file object with a position of its own. Closing it leaves this file open."""
        return io.BufferedReader(_Cursor(self))

    def sha256(self) -> str:
        """Return the content's SHA-256 in hex, with a progress bar if it takes long."""
        digest = hashlib.sha256()
        title = f"checksum of {self.path.name}"
        bar = tqdm(total=self.size, desc=title, unit="B", unit_scale=True, delay=2)
        with bar, self.reader() as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
                bar.update(len(chunk))
        return digest.hexdigest()

    def alias(self) -> Path:
        """Return a path that leads to this very file, for a library that takes only paths."""
        by_descriptor = Path(f"/dev/fd/{self.descriptor}")
        return by_descriptor if by_descriptor.exists() else self.path

    def is_at_its_path(self) -> bool:
        """Say whether its path still leads to this file."""
        try:
            return os.path.samestat(self._status, self.path.stat())
        except FileNotFoundError:
            return False

    def was_modified(self) -> bool:
        """Say whether the file itself has been written to since it was opened."""
        status = os.fstat(self.descriptor)
        return (status.st_size, status.st_mtime_ns) != (self.size, self.modified)


class _Cursor(Positioned):
    """A position in a held file."""

    def __init__(self, file: HeldFile) -> None:
        super().__init__(file.size)
        self.name = str(file.path)
        self._file = file

    def readinto(self, buffer: Any) -> int:
        count = self._file.read_at(buffer, self._at)
        self._at += count
        return count
