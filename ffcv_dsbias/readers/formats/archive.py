"""Images in tar and zip files, nested or compressed, read where they lie."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from ...common.errors import DsbError, Unusable
from .. import labels, names
from ..containers import ARCHIVE, ARRAYS, CONTAINERS, TABLE
from ..items import A_TABLE, HIDDEN, NOT_A_FILE, Item, LeftOut, Limits, Listing
from ..places.ranges import Expect, Span, expect_within
from ..places.streams import is_damage, peek
from ..places.volumes import Damage, Member, Tar, Zip, member_path, open_volume, truncated
from ..walk import no_image
from . import dicom, webdataset
from .base import Context


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image, with a position and a size in its `place` for each archive around it."""
    with context.location.open(file) as stream:
        # A label may lie before the cursor, and its image after it.
        listing = _list(stream, Item(file, file), 0 if context.classes else cursor, context)
        if context.classes:
            listing = webdataset.with_labels(listing, file)
        if not (context.patients or file.lower().endswith(".zip")):
            listing = webdataset.one_image_a_sample(listing)
        yield from ((entry, at) for entry, at in listing if at >= cursor)


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's bytes. Of a plain tar or a zip, little else is read."""
    with context.location.open_ranged(items[0].file) as stream:
        yield from _read(stream, items, context.limits, 0, stream.expect)


def _list(stream: BinaryIO, holder: Item, cursor: int, context: Context) -> Listing:
    """List the archive `holder`, keeping all that damage has left whole."""
    try:
        volume = open_volume(stream, nested=bool(holder.place))
    except Exception as error:
        if not is_damage(error):
            raise
        yield _named(truncated(error, cursor), holder), cursor
        return
    for member in volume.members(cursor):
        if isinstance(member, Damage):
            yield _named(member, holder), member.cursor
            continue
        try:
            for entry in _entries_of(volume, member, holder, context):
                yield entry, member.cursor
        except Exception as error:
            if not is_damage(error):
                raise
            yield _named(truncated(error, cursor), holder), member.cursor


def _named(damage: Damage, archive: Item) -> LeftOut:
    spoils = archive.key if damage.spoils else ""
    return LeftOut("damaged_shard", f"{archive.key} {damage.text}", archive.key, spoils)


def _entries_of(
    volume: Tar | Zip, member: Member, holder: Item, context: Context
) -> Iterator[Item | LeftOut]:
    """List one member. With classes, a file that holds a label is an item too."""
    key = f"{holder.key}/{member_path(member)}"
    if names.is_hidden(member.name):
        yield LeftOut(HIDDEN, example=key)
        return
    if not member.is_file:
        yield LeftOut(NOT_A_FILE, example=key)
        return
    item = Item(key, holder.file, (*holder.place, member.position, member.size))
    kind = names.kind_by_name(key)
    if member.obstacle and kind in (names.IMAGE, ARCHIVE):
        raise DsbError(f"{key} {member.obstacle}. Unpack {holder.key}, and give the folder.")
    may_be_dicom = kind in (names.IMAGE, names.UNKNOWN) and dicom.may_be_dicom(context, key)
    if may_be_dicom or kind in (names.UNKNOWN, ARCHIVE):
        inner = volume.open(member.position, member.size)
        if kind == names.UNKNOWN:
            kind = names.kind_by_content(peek(inner, names.SNIFFED_BYTES))

    if kind == names.IMAGE:
        yield dicom.with_header(context, item, inner) if may_be_dicom else item
    elif context.classes and key.lower().endswith(labels.SIDECAR_SUFFIX):
        content = volume.open(member.position, member.size).read(labels.LONGEST + 1)
        yield item._replace(label=labels.sidecar_label(content))
    elif kind == ARCHIVE and len(item.place) // 2 >= context.limits.nesting:
        warning = f"{key} lies in {context.limits.nesting} other archives, and is not opened."
        yield LeftOut("nested_too_deep", warning, key)
    elif kind == ARCHIVE:
        yield from (entry for entry, _ in _list(inner, item, 0, context))
    elif kind == TABLE:
        yield LeftOut(A_TABLE, example=key)
    elif kind in CONTAINERS and kind != ARRAYS:  # which beside images are their features
        warning = (
            f"The {kind} files inside archives are not read. If they hold images, unpack them."
        )
        yield LeftOut("unopened", warning, key)
    else:
        yield no_image(key)


def _read(
    stream: BinaryIO, items: Sequence[Item], limits: Limits, depth: int, expect: Expect
) -> Iterator[bytes | Unusable]:
    """Yield the items' bytes from an archive that lies inside `depth` others."""
    volume = None
    broken = False  # a tar's decompressor has failed, and gives nothing of use after that
    start, stop = 2 * depth, 2 * depth + 2  # of this archive's part of a place
    runs = itertools.groupby(items, lambda item: item.place[start:stop])
    members = [(place[0], place[1], list(run)) for place, run in runs]
    for position, size, inside in members:
        nested = len(inside[0].place) > stop
        if size > limits.bytes and not nested:
            yield Unusable("too_large")
            continue
        if broken:
            yield from [Unusable("unreadable")] * len(inside)
            continue
        try:
            if volume is None:
                volume = open_volume(stream)
                expect(volume.spans(_read_whole(members, stop, volume.is_plain, limits)))
            member = volume.open(position, size)
            data = b"" if nested else member.read(size)
        except Exception as error:
            if not is_damage(error):
                raise
            broken = not isinstance(volume, Zip)  # whose members are compressed one by one
            yield from [Unusable("unreadable" if broken else "damaged")] * len(inside)
            continue
        if nested:
            inner = expect_within(expect, position, size) if volume.is_plain else _expect_nothing
            yield from _read(member, inside, limits, depth + 1, inner)
        else:
            yield data if len(data) == size else Unusable("unreadable")


def _read_whole(
    members: list[tuple[int, int, list[Item]]], place_length: int, is_plain: bool, limits: Limits
) -> Iterator[tuple[int, int]]:
    """Yield the members that are read through: images, and archives that cannot be sought in."""
    for position, size, inside in members:
        is_archive = len(inside[0].place) > place_length
        if not is_plain if is_archive else size <= limits.bytes:
            yield position, size


def _expect_nothing(_spans: Iterable[Span]) -> None:
    """Stand for `expect` in an archive that is read through anyway."""
