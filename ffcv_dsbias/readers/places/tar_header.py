"""Parses the usual tar header faster than tarfile does, which is most of a listing's time."""

import tarfile
import zlib
from typing import Any, Self

_NAME = slice(0, 100)
_SIZE = slice(124, 136)
_CHECKSUM = slice(148, 156)
_TYPE = slice(156, 157)
_MAGIC = slice(257, 262)
_PREFIX = 345
_HALF = 256
_BLANK_CHECKSUM = 8 * ord(" ")
# Newer releases of tarfile call `_frombuf`, and `frombuf` only leads to that.
_PARSE: Any = getattr(tarfile.TarInfo, "_frombuf", tarfile.TarInfo.frombuf)


class QuickInfo(tarfile.TarInfo):
    """A TarInfo that has only a name, a size and a type, if it is a file's or a pax header's."""

    __slots__ = ()

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str, **options: Any) -> Self:
        if not _is_usual(buf):
            return _PARSE.__func__(cls, buf, encoding, errors, **options)
        info = cls(buf[_NAME].partition(b"\0")[0].decode(encoding, errors))
        info.size = _octal(buf[_SIZE])
        info.type = buf[_TYPE]
        return info

    _frombuf = frombuf


def _is_usual(header: bytes) -> bool:
    """Return whether it is a whole header of a file or of pax, with a short name and size."""
    is_ustar = len(header) == tarfile.BLOCKSIZE and header[_MAGIC] == b"ustar"
    if not is_ustar or header[_PREFIX] or header[_TYPE] not in (tarfile.REGTYPE, tarfile.XHDTYPE):
        return False
    total = _sum(header[:_HALF]) + _sum(header[_HALF:]) - sum(header[_CHECKSUM]) + _BLANK_CHECKSUM
    return _octal(header[_CHECKSUM]) == total and _octal(header[_SIZE]) >= 0


def _sum(half: bytes) -> int:
    """Add up at most 256 bytes. Adler-32 does that in its low half, and is faster than `sum`."""
    return zlib.adler32(half, 0) & 0xFFFF


def _octal(field: bytes) -> int:
    """Return a field's number, or -1 if it is not written in octal digits."""
    digits = field.rstrip(b"\0 ")
    return int(digits, 8) if digits and not digits.strip(b"01234567") else -1
