"""FFCV's file format 2: header, field descriptions, a row per sample, data, allocation table."""

import numpy as np

VERSION = 2
# FFCV's numbers for the types of field.
INT_FIELD = 1
IMAGE_FIELD = 2

HEADER = np.dtype(
    [
        ("version", "<u2"),
        ("fields", "<u2"),
        ("page_size", "<u4"),
        ("samples", "<u8"),
        ("table_offset", "<u8"),
    ]
)
FIELD = np.dtype([("type", "u1"), ("name", "S16"), ("arguments", "V1024")])
ALLOCATION = np.dtype([("sample", "<u8"), ("offset", "<u8"), ("size", "<u8")])

_IMAGE = np.dtype([("mode", "u1"), ("width", "<u2"), ("height", "<u2"), ("offset", "<u8")])
_WORD = np.dtype("<u8")
_TWO_WORDS = np.dtype([("offset", "<u8"), ("size", "<u8")])
# What each type of field takes in a sample's row.
CELLS: dict[int, np.dtype] = {
    0: np.dtype("<f8"),  # float
    INT_FIELD: np.dtype("<i8"),
    IMAGE_FIELD: _IMAGE,
    3: _TWO_WORDS,  # bytes
    4: _WORD,  # NumPy array
    5: _TWO_WORDS,  # JSON
    6: _WORD,  # tensor
}


def row_type(field_types: list[int]) -> np.dtype:
    """Return the dtype of a sample's row, whose cells are named f0, f1 and so on."""
    return np.dtype([(f"f{i}", CELLS[kind]) for i, kind in enumerate(field_types)], align=True)


# The files that we write have two fields, `image` and `label`.
OUR_ROW = row_type([IMAGE_FIELD, INT_FIELD])
OUR_ROWS_START = HEADER.itemsize + 2 * FIELD.itemsize
