"""Images in a .beton file, ours or stock FFCV's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DamagedFileError, DsbError, Unusable
from ...common.workspace import Workspace
from ...store.manifest import MANIFEST, SPLITS
from ...store.reader import BetonFile
from ...store.source import Source
from ...store.stored import RAW
from ..items import Item, Listing
from .base import Context


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its row, with its patient if that is known."""
    beton, patients = _open(context, file)
    for row in range(cursor, len(beton)):
        patient = None if patients is None else patients[row]
        yield Item(f"{file}/{row}", file, (row, 0), group=patient or ""), row


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's JPEG, or its raw pixels as a PPM file."""
    beton, _ = _open(context, items[0].file)
    for item in items:
        yield _read(beton, item.place[0], context.limits.bytes)


def _read(beton: BetonFile, row: int, most_bytes: int) -> bytes | Unusable:
    entry = beton.entries[row]
    if entry["size"] > most_bytes:
        return Unusable("too_large")
    try:
        data = beton.read_verified(row)
    except DamagedFileError:
        return Unusable("unreadable")
    if entry["mode"] == RAW:
        return f"P6 {entry['width']} {entry['height']} 255\n".encode() + data
    return data


def _open(context: Context, file: str) -> tuple[BetonFile, np.ndarray | None]:
    """Open a file, with its checksums and patients if it is a part of a written source."""
    where = context.location.path(file)
    if context.location.remote:
        raise DsbError(f"{where} must be local, as a .beton. Download it.")
    path = Path(where)
    ours = path.parent.parent.name == Workspace.sources.name and path.with_name(MANIFEST).is_file()
    if ours and path.stem in SPLITS:
        source = Source(path.parents[2], path.parent.name)
        return source.open(path.stem), source.column(path.stem, "group")
    return BetonFile(path), None
