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

from ...common.files import Positioned

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    # Arrow's errors are among the next three.
    ValueError,
    IndexError,
    OverflowError,
    RuntimeError,  # a zip that is encrypted, or packed by an unknown method
)


def is_damage(error: Exception) -> bool:
    """Return whether the bytes are bad, and not the disk or the network, whose faults may pass."""
    return isinstance(error, _DAMAGE) or (isinstance(error, OSError) and error.errno is None)


def peek(stream: Any, count: int) -> bytes:
    """Return the next bytes without seeking back, which a compressed stream does by restarting."""
    return stream.peek(count)[:count]


def decompressed(stream: BinaryIO) -> BinaryIO:
    """Return a stream's content if it is gzip, bzip2 or xz, and else the stream itself."""
    start = peek(stream, 6)
    for signature, opener in _OPENERS.items():
        # A tar's first member may have any name, "BZh9.jpg" too.
        if start.startswith(signature) and peek(stream, 262)[257:] != b"ustar":
            return opener(stream)
    return stream


class _Window(Positioned):
    """A stretch of another stream."""

    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        super().__init__(size)
        self._stream = stream
        self._start = start

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._at)
        if count <= 0:
            return 0
        self._stream.seek(self._start + self._at)
        data = self._stream.read(count)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def window(stream: BinaryIO, start: int, size: int) -> BinaryIO:
    """Return `size` bytes from `start` as a separate stream."""
    return io.BufferedReader(_Window(stream, start, size))
