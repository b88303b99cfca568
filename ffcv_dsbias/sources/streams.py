"""Views of a binary stream."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from typing import Any, BinaryIO

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError),
    *(ValueError, IndexError, OverflowError),  # of which Arrow's errors are some
    RuntimeError,  # a zip that is encrypted, or packed by an unknown method
)


def is_damage(error: Exception) -> bool:
    """The bytes are bad, as opposed to the disk or the network, whose faults may pass."""
    return isinstance(error, _DAMAGE) or (isinstance(error, OSError) and error.errno is None)


def peek(stream: Any, count: int) -> bytes:
    """Without seeking back, which a compressed stream does by starting again."""
    return stream.peek(count)[:count]


def decompressed(stream: BinaryIO) -> BinaryIO:
    start = peek(stream, 6)
    for signature, opener in _OPENERS.items():
        # A tar's first member may have any name, "BZh9.jpg" too.
        if start.startswith(signature) and peek(stream, 262)[257:] != b"ustar":
            return opener(stream)
    return stream


class _Window(io.RawIOBase):
    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        self._stream.seek(self._start + self._at)
        data = self._stream.read(count)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def window(stream: BinaryIO, start: int, size: int) -> BinaryIO:
    """`size` bytes from `start`, as a file of their own."""
    return io.BufferedReader(_Window(stream, start, size))
