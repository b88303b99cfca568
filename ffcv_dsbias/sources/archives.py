"""Images in tar and zip files, nested or compressed, read where they lie."""

import itertools
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from ..errors import Unusable
from . import labels, names
from .items import Item, LeftOut, Limits, Listing
from .streams import decompressed, is_damage, peek, window

Member = tuple[str, int, int, int]  # name, position, size, cursor
_LONGEST_HEADER = 1 << 20


class _HeadersOnly:
    """tarfile would read a long name of any declared length into memory."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_HEADER:
            raise tarfile.ReadError("a header is too long")
        self.last = self._stream.read(size)
        return self.last


class _Tar:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = decompressed(stream)

    def members(self, cursor: int) -> Iterator[Member]:
        self._stream.seek(cursor)
        headers: Any = _HeadersOnly(self._stream)
        archive: Any = tarfile.TarFile(fileobj=headers, encoding="utf-8")
        while member := archive.next():
            archive.members.clear()
            if member.isreg() and not member.issparse():
                yield member.name, member.offset_data, member.size, member.offset
        if headers.last != bytes(512):  # tarfile takes a bad header for the end
            raise tarfile.ReadError("it ends early")

    def open(self, position: int, size: int) -> BinaryIO:
        return window(self._stream, position, size)


class _Zip:
    def __init__(self, stream: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(stream)

    def members(self, cursor: int) -> Iterator[Member]:
        for number, member in enumerate(self._archive.filelist[cursor:], cursor):
            if not member.is_dir():
                yield member.filename.replace("\\", "/"), number, member.file_size, number

    def open(self, position: int, size: int) -> Any:
        return self._archive.open(self._archive.filelist[position])  # it stops at the stated size


def _volume(stream: BinaryIO) -> _Tar | _Zip:
    return _Zip(stream) if peek(stream, 4) in (b"PK\3\4", b"PK\5\6") else _Tar(stream)


def list_archive(
    stream: BinaryIO, holder: Item, cursor: int, limits: Limits, sidecars: bool
) -> Listing:
    """`holder` is the archive itself. What precedes any damage is kept.

    With `sidecars`, the files that hold a class are listed too, each with its label.
    """
    try:
        volume = _volume(stream)
        for name, position, size, cursor in volume.members(cursor):  # noqa: B020
            kind, is_label = names.kind_by_name(name), name.endswith(labels.SIDECAR_SUFFIX)
            if names.is_hidden(name) or (kind == names.SIDECAR and not (sidecars and is_label)):
                continue
            key = f"{holder.key}/{name.removeprefix('./').lstrip('/')}"
            item = Item(key, holder.file, (*holder.place, position, size))
            if kind in (names.UNKNOWN, names.ARCHIVE):
                inner = volume.open(position, size)
                if kind == names.UNKNOWN:
                    kind = names.kind_by_content(peek(inner, names.SNIFFED_BYTES))
            if kind == names.IMAGE:
                yield item, cursor
            elif is_label:
                content = volume.open(position, size).read(labels.LONGEST + 1)
                yield item._replace(label=labels.sidecar_label(content)), cursor
            elif kind == names.ARCHIVE and len(item.place) // 2 >= limits.nesting:
                warning = f"{key} lies in {limits.nesting} other archives, and is not opened."
                yield LeftOut("nested_too_deep", warning), cursor
            elif kind == names.ARCHIVE:
                nested = list_archive(inner, item, 0, limits, sidecars)
                yield from ((found, cursor) for found, _ in nested)
    except Exception as error:
        if not is_damage(error):
            raise
        warning = f"{holder.key} is truncated or damaged ({error}). Its whole members are used."
        yield LeftOut("damaged_shard", warning), cursor


def read_archive(
    stream: BinaryIO, items: Sequence[Item], limits: Limits, depth: int = 0
) -> Iterator[bytes | Unusable]:
    """An outcome for each item. In the order of `place`, the stream is only read forwards."""
    volume = None
    for (position, size), run in itertools.groupby(items, lambda i: i.place[depth : depth + 2]):
        inside = list(run)
        nested = len(inside[0].place) > depth + 2
        if size > limits.bytes and not nested:
            yield Unusable("too_large")
            continue
        try:
            volume = volume or _volume(stream)
            member = volume.open(position, size)
            data = b"" if nested else member.read(size)
        except Exception as error:
            if not is_damage(error):
                raise
            volume = _Broken() if not isinstance(volume, _Zip) else volume
            yield from [Unusable("unreadable")] * len(inside)
            continue
        if nested:
            yield from read_archive(member, inside, limits, depth + 2)
        else:
            yield data if len(data) == size else Unusable("unreadable")


class _Broken(_Tar):
    """A decompressor that has failed gives nothing of use after that."""

    def __init__(self) -> None: ...

    def open(self, position: int, size: int) -> BinaryIO:
        raise EOFError
