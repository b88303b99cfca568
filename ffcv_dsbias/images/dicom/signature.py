"""Recognises a DICOM file by its first bytes."""

import re

# A DICOM file with no preamble starts with an element of group 2 or 8.
_FIRST_DICOM_ELEMENT = re.compile(
    rb"""
    (DICM)? \x02\x00 .\x00 [A-Z]{2}  # the file meta
    | \x08\x00 .\x00 [A-Z]{2}  # explicit types, little-endian
    | \x00\x08 \x00. [A-Z]{2}  # explicit types, big-endian
    | \x08\x00 .\x00 .\x00\x00\x00  # implicit types
    """,
    re.VERBOSE | re.DOTALL,
)


def is_dicom(data: bytes) -> bool:
    """Return whether it is DICOM. Ask first, as its preamble may be another format's header."""
    return data[128:132] == b"DICM" or bool(_FIRST_DICOM_ELEMENT.match(data))
