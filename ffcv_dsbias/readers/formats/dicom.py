"""What a DICOM file's header says of its image: whose it is, and whether it is a mask."""

from typing import BinaryIO

from ...images.dicom.frame import read_header
from .. import names
from ..items import Item, LeftOut
from .base import Context

# What tools that take identities away leave in every file alike.
_NOBODY = {"", "anon", "anonymous", "anonymized", "anonymised", "none", "unknown", "removed"}


def may_be_dicom(context: Context, key: str) -> bool:
    """Return whether an image's header is worth reading, by its name."""
    has_suffix = key.lower().endswith((".dcm", ".dicom"))
    return (has_suffix or names.kind_by_name(key) != names.IMAGE) and context.reads_headers


def with_header(context: Context, item: Item, stream: BinaryIO) -> Item | LeftOut:
    """Return the item with its patient, or else its study, as its group."""
    header = read_header(stream, context.limits.bytes)
    if header.modality == "SEG" and not context.keeps_companions:
        return LeftOut("companion", example=item.key)
    is_known = header.patient.casefold() not in _NOBODY
    return item._replace(group=header.patient if is_known else header.study)
