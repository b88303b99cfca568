"""Tar and zip files: their members, and the damage that their libraries pass over in silence."""

import gzip
import io
import os
import sys
import tarfile
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

from ...common.errors import DsbError
from .. import names
from ..containers import ARCHIVE
from .local import Local
from .ranges import Span
from .streams import decompressed, is_damage, peek, window
from .tar_header import QuickInfo

_BLOCK = tarfile.BLOCKSIZE
_LONGEST_HEADER = 1 << 20
_LONGEST_END_MARK = tarfile.RECORDSIZE + _BLOCK  # two blocks of zeros, and the rest of a record
_LARGEST_RECORD = 1 << 20
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")  # the second is an empty one's
_ZIP_END_BYTES = 22
_ZIP_HEADER_BYTES = 30 + 64  # with room for extra fields that the directory does not have
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DEFLATE64 = 9
_UTF8_FLAG = 1 << 11


class Member(NamedTuple):
    """An entry of an archive that is not a folder."""

    name: str
    position: int
    size: int
    cursor: int  # from which listing gives this member again
    is_file: bool = True  # and not a link, a device or a sparse file
    obstacle: str = ""  # why a whole member cannot be read


class Damage(NamedTuple):
    """A fault in an archive. `text` is a sentence that lacks only its subject."""

    text: str
    cursor: int
    spoils: bool = False  # any of the members may be altered


class _HeadersOnly:
    """A stream that refuses long reads, as tarfile would read a name of any declared length."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.seek = stream.seek
        self.tell = stream.tell
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_HEADER:
            raise tarfile.ReadError("a header is too long")
        self.last = self._stream.read(size)
        return self.last


class _Gap(NamedTuple):
    """What lies between a run of members and the next header, or the end of the file."""

    size: int
    only_zeros: bool
    ends_the_file: bool

    @property
    def is_end_mark(self) -> bool:
        return self.ends_the_file and self.only_zeros and _BLOCK <= self.size <= _LONGEST_END_MARK

    def fills_a_record(self, length: int) -> bool:
        """Return whether it pads a file of this length to a large record, as `tar -b 128` does."""
        record = min(length & -length, _LARGEST_RECORD)
        fits = record > tarfile.RECORDSIZE and _BLOCK <= self.size <= record + _LONGEST_END_MARK
        return self.ends_the_file and self.only_zeros and fits


class Tar:
    """A tar file. A member's position is that of its data, and its cursor that of its header."""

    def __init__(self, stream: BinaryIO, nested: bool = False) -> None:
        self._stream = decompressed(stream)
        self._compressed = self._stream is not stream
        self._can_look_back = not (self._compressed or nested)
        self._cursor = 0
        self._has_flaw = False

    def members(self, cursor: int) -> Iterator[Member | Damage]:
        """List the members from `cursor` on, and those that follow a hole or an end mark too."""
        self._cursor = cursor
        try:
            self._stream.seek(cursor)
            while (yield from self._run()):
                pass
        except Exception as error:
            if not is_damage(error):
                raise
            yield self._damage_of(error)

    def open(self, position: int, size: int) -> BinaryIO:
        """Return a member's content."""
        return window(self._stream, position, size)

    @property
    def is_plain(self) -> bool:
        """Whether each member's content lies in the file as it is, at its position."""
        return not self._compressed

    def spans(self, members: Iterable[tuple[int, int]]) -> list[Span]:
        """Return the stretches of the file that reading some members takes, each with its size."""
        if self._compressed:
            return [(0, sys.maxsize)]
        return [(position, position + size) for position, size in members]

    def _run(self) -> Generator[Member | Damage, None, bool]:
        """List the members up to the next gap, and return whether a header follows that."""
        headers: Any = _HeadersOnly(self._stream)
        held: Member | None = None  # until it is known that no hole begins inside it
        try:
            archive: Any = _open_tar(headers)
            while archive and (info := archive.next()):
                archive.members.clear()
                if held:
                    yield held
                    held = None
                self._cursor = info.offset
                if not info.isdir():
                    is_file = info.isreg() and not info.issparse()
                    held = Member(info.name, info.offset_data, info.size, info.offset, is_file)
                if held and not self._can_look_back:
                    yield held
                    held = None
        except Exception:
            if held:
                yield held
            raise
        start = self._stream.tell() - len(headers.last)
        gap = self._pass_gap(headers.last)
        end = self._stream.tell()
        is_whole = not held or gap.is_end_mark or not self._ends_in_zeros(held)
        if held and is_whole:
            yield held
        if gap.is_end_mark or (is_whole and gap.fills_a_record(end)):
            return False
        yield Damage(_describe(gap, start), self._cursor)
        self._stream.seek(end)
        return not gap.ends_the_file

    def _pass_gap(self, block: bytes) -> _Gap:
        """Read on from `block`, which is no header, and stop before the next that is one.

        Reading to the end also makes a decompressor compare its checksum.
        """
        size = 0
        only_zeros = True
        while block:
            size += len(block)
            only_zeros = only_zeros and not block.strip(b"\0")
            self._has_flaw = self._has_flaw or not only_zeros or size > _LONGEST_END_MARK
            block = self._stream.read(_BLOCK)
            if _is_header(block):
                self._stream.seek(-_BLOCK, io.SEEK_CUR)
                return _Gap(size, only_zeros, ends_the_file=False)
        return _Gap(size, only_zeros, ends_the_file=True)

    def _ends_in_zeros(self, member: Member) -> bool:
        self._stream.seek(member.position + max(member.size - 8, 0))
        return self._stream.read(min(member.size, 8)) == bytes(8)

    def _damage_of(self, error: Exception) -> Damage:
        """Describe the error that ended a listing.

        A decompressor notices an altered byte long after it, so its failure condemns every
        member. A stream that only stops early has altered nothing.
        """
        cause = error.__context__ if isinstance(error, tarfile.ReadError) else error
        if isinstance(cause, gzip.BadGzipFile) and str(cause).startswith("Not a gzipped"):
            return Damage("has more data after its end, which is not read.", self._cursor)
        stops_early = isinstance(cause, EOFError) and not self._has_flaw
        is_of_the_tar = cause is None or isinstance(cause, tarfile.TarError | ValueError)
        if stops_early or (is_of_the_tar and not self._compressed):
            return truncated(error, self._cursor)
        return Damage(
            f"fails its checksum or cannot be decompressed ({error}). Any of its images may be "
            "altered, so none is used. Download it again.",
            self._cursor,
            spoils=True,
        )


def _open_tar(headers: _HeadersOnly) -> tarfile.TarFile | None:
    """Start reading a tar where the stream stands, or return None if no header is there."""
    try:
        return tarfile.TarFile(fileobj=headers, encoding="utf-8", tarinfo=QuickInfo)  # type: ignore[arg-type]
    except tarfile.ReadError:
        if headers.tell() > _BLOCK or _is_header(headers.last):
            raise
        return None


def _is_header(block: bytes) -> bool:
    if block[257:262] != b"ustar":
        return False
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _describe(gap: _Gap, start: int) -> str:
    if not gap.ends_the_file:
        return (
            f"has a hole or an end mark at byte {start:,}, and more members after it, which are "
            "used too. Unless it is several archives joined, download it again."
        )
    if gap.size < _BLOCK:
        return truncated(EOFError("it ends early"), 0).text
    what = "zeros" if gap.only_zeros else "something else"
    return (
        f"is truncated or damaged: {gap.size:,} bytes of {what} follow its members, from byte "
        f"{start:,}. Its whole members are used. Download it again."
    )


def truncated(error: Exception, cursor: int) -> Damage:
    """Return the damage of an archive that cannot be read any further."""
    return Damage(f"is truncated or damaged ({error}). What could be read is used.", cursor)


class Zip:
    """A zip file. A member's position and its cursor are both its number."""

    is_plain = False

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._archive = zipfile.ZipFile(stream)

    def members(self, cursor: int) -> Iterator[Member | Damage]:
        """List the members from `cursor` on."""
        infos = self._archive.filelist
        for number, info in enumerate(infos[cursor:], cursor):
            if not info.is_dir():
                name = _name_of(info).replace("\\", "/")
                yield Member(name, number, info.file_size, number, obstacle=_obstacle(info))
        if min((info.header_offset for info in infos), default=0) > 0 or self._has_tail():
            text = (
                "holds data that its directory does not list, which is not read. If it is several "
                "zips joined, give them one by one."
            )
            yield Damage(text, len(infos))

    def open(self, position: int, size: int) -> Any:
        """Return a member's content. Reading it to its end compares its checksum."""
        return self._archive.open(self._archive.filelist[position])

    def spans(self, members: Iterable[tuple[int, int]]) -> list[Span]:
        """Return the stretches of the file that reading some members takes, each with its size."""
        spans = []
        for position, _ in members:
            info = self._archive.filelist[position]
            header = _ZIP_HEADER_BYTES + len(os.fsencode(info.orig_filename)) + len(info.extra)
            spans.append((info.header_offset, info.header_offset + header + info.compress_size))
        return spans

    def _has_tail(self) -> bool:
        self._stream.seek(-_ZIP_END_BYTES - len(self._archive.comment), io.SEEK_END)
        return self._stream.read(4) != b"PK\5\6"


def _name_of(info: zipfile.ZipInfo) -> str:
    """Return a member's name. Many programs write UTF-8, and do not set the flag that says so."""
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _obstacle(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & 1:
        return "is encrypted"
    if info.compress_type in _ZIP_METHODS:
        return ""
    method = "Deflate64" if info.compress_type == _DEFLATE64 else f"method {info.compress_type}"
    return f"is compressed by {method}, which Python cannot read"


def open_volume(stream: BinaryIO, nested: bool = False) -> Tar | Zip:
    """Open an archive by its content. `nested` says that going back in `stream` may be slow."""
    return Zip(stream) if peek(stream, 4) in _ZIP_STARTS else Tar(stream, nested)


def member_path(member: Member) -> str:
    """Return a member's name as it stands in a key."""
    return member.name.removeprefix("./").lstrip("/")


def outer_file(location: Local, key: str) -> str:
    """Return the archive that a key such as a.zip/t.csv leads into, or else the key itself."""
    parts = key.split("/")
    for length in range(1, len(parts)):
        prefix = "/".join(parts[:length])
        if names.kind_by_name(prefix) == ARCHIVE and not location.is_folder(prefix):
            return prefix
    return key


@contextmanager
def open_file(location: Local, key: str) -> Iterator[BinaryIO]:
    """Open a file, which may lie inside archives."""
    outer = outer_file(location, key)
    with location.open(outer) as stream:
        inner = stream if outer == key else _find(stream, key[len(outer) + 1 :])
        if inner is None:
            raise DsbError(f"{location.path(key)} is not in that archive. Check its name.")
        yield inner


def _find(stream: BinaryIO, path: str) -> BinaryIO | None:
    volume = open_volume(stream, nested=True)
    for member in volume.members(0):
        if isinstance(member, Member) and member.is_file:
            name = member_path(member)
            if path == name:
                return volume.open(member.position, member.size)
            if path.startswith(f"{name}/"):
                return _find(volume.open(member.position, member.size), path[len(name) + 1 :])
    return None
