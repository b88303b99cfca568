"""What a baseline JPEG's header says about its one scan."""

from typing import NamedTuple

import numpy as np

from ..jit import as_int, borrowing_kernel, kernel
from ..native import copy_bytes
from . import markers

TABLE_BYTES = 16 + 256
"""Of a Huffman table: the number of codes of each length, and then room for their symbols."""
_ONE_BLOCK = 0x11
_LUMA_SAMPLINGS = (_ONE_BLOCK, 0x21, 0x22)  # of 4:4:4, 4:2:2 and 4:2:0
_NARROWEST = 5  # libjpeg does not interpolate a narrower image's chroma
_LONGEST_SIDE = 65_500
_JFIF_1 = np.frombuffer(b"JFIF\0\1", np.uint8)
_ADOBE = np.frombuffer(b"Adobe", np.uint8)
_EVERY_COEFFICIENT = np.frombuffer(b"\0\x3f\0", np.uint8)
# A header is indexed by where each of these starts in the file, which is 0 for one that it lacks.
# There are four tables of each kind.
_STEPS, _DC, _AC = 0, 4, 8
_FRAME, _INTERVAL, _SCAN, _NOT_YCBCR, _PLACES = range(12, 17)


class Frame(NamedTuple):
    """The layout and the tables of a grey or YCbCr image."""

    width: int
    height: int
    channels: int  # or 0 if our decoder cannot take the file
    wide: int  # the luma blocks across an MCU, in which each chroma has one block
    high: int  # and those down it
    interval: int  # the MCUs from one restart marker to the next, or 0 if there are none
    scan_at: int  # where the scan's data starts in the file
    huffman: np.ndarray  # each component's DC and AC table, of TABLE_BYTES each
    steps: np.ndarray  # each component's 64 quantisation steps, in zigzag order


@borrowing_kernel
def u16(data: np.ndarray, at: int) -> int:
    """Return two bytes as a number, the first one highest."""
    return as_int(data[at]) << 8 | as_int(data[at + 1])


@borrowing_kernel
def _holds(jpeg: np.ndarray, at: int, text: np.ndarray, count: int) -> bool:
    differences = 0
    for i in range(count):
        differences += jpeg[at + i] != text[i]
    return differences == 0


@borrowing_kernel
def _huffman_size(jpeg: np.ndarray, at: int) -> int:
    size = 16
    for length in range(16):
        size += as_int(jpeg[at + length])
    return size


@borrowing_kernel
def _note_segment(jpeg: np.ndarray, marker: int, at: int, end: int, places: np.ndarray) -> bool:
    """Note where a segment's contents lie, and return whether it is sound and usual."""
    if marker == markers.QUANTISATION_TABLE:
        while at < end and jpeg[at] < 4:  # a higher number has steps of 16 bits
            places[_STEPS + as_int(jpeg[at])] = at + 1
            at += 65
        return at == end
    if marker == markers.HUFFMAN_TABLE:
        while at < end and not jpeg[at] & 0xEC and _huffman_size(jpeg, at + 1) <= TABLE_BYTES:
            places[(_AC if jpeg[at] >> 4 else _DC) + as_int(jpeg[at] & 3)] = at + 1
            at += 1 + _huffman_size(jpeg, at + 1)
        return at == end
    if marker == markers.BASELINE_FRAME and not places[_FRAME]:
        places[_FRAME] = at
        return end == at + 6 + 3 * as_int(jpeg[at + 5])
    if marker == markers.RESTART_INTERVAL:
        places[_INTERVAL] = at
        return end == at + 2
    if marker == markers.SCAN:
        places[_SCAN] = at
        return end == at + 4 + 2 * as_int(jpeg[at])
    if marker == markers.JFIF and end >= at + 14 and _holds(jpeg, at, _JFIF_1, 5):
        return _holds(jpeg, at, _JFIF_1, 6)  # libjpeg warns of any other version
    if marker == markers.ADOBE and end >= at + 12 and _holds(jpeg, at, _ADOBE, 5):
        places[_NOT_YCBCR] = 0 if jpeg[at + 11] == 1 else at
        return True
    return markers.JFIF <= marker <= markers.LAST_APPLICATION or marker == markers.COMMENT


@borrowing_kernel
def _index_header(jpeg: np.ndarray, places: np.ndarray) -> bool:
    """Fill in `places`, and return whether the header was sound and usual up to a scan."""
    if len(jpeg) < 2 or u16(jpeg, 0) != 0xFF00 | markers.START_OF_IMAGE:
        return False
    at = 2
    while not places[_SCAN]:
        end = at + 2 + u16(jpeg, at + 2)
        if jpeg[at] != 0xFF or not at + 4 <= end <= len(jpeg):
            return False
        if not _note_segment(jpeg, as_int(jpeg[at + 1]), at + 4, end, places):
            return False
        at = end
    return places[_FRAME] > 0


@borrowing_kernel
def _is_usual(jpeg: np.ndarray, places: np.ndarray) -> bool:
    """Return whether one scan holds a whole grey or YCbCr image, in a sampling that we take.

    A frame has 6 bytes, and then each component's id, sampling and steps. A scan has 1 byte, then
    each component's id and Huffman tables, and then 3 bytes.
    """
    frame, scan = places[_FRAME], places[_SCAN]
    channels = as_int(jpeg[frame + 5])
    height, width = u16(jpeg, frame + 1), u16(jpeg, frame + 3)
    if jpeg[frame] != 8 or channels not in (1, 3) or jpeg[scan] != channels:
        return False
    if not (0 < height <= _LONGEST_SIDE and _NARROWEST <= width <= _LONGEST_SIDE):
        return False
    for component in range(channels):
        at = frame + 6 + 3 * component
        sampling = as_int(jpeg[at + 1])
        is_ordered = component == 0 or jpeg[at] > jpeg[at - 3]
        if jpeg[scan + 1 + 2 * component] != jpeg[at] or not is_ordered:
            return False
        if sampling not in _LUMA_SAMPLINGS or (component and sampling != _ONE_BLOCK):
            return False
    # With rising ids, which the letters RGB are not, only Adobe's segment can deny YCbCr.
    is_ycbcr = channels == 1 or not places[_NOT_YCBCR]
    return is_ycbcr and _holds(jpeg, scan + 1 + 2 * channels, _EVERY_COEFFICIENT, 3)


@borrowing_kernel
def _copy_tables(
    jpeg: np.ndarray, places: np.ndarray, huffman: np.ndarray, steps: np.ndarray
) -> bool:
    """Copy each component's tables. A frame of a video may lack them, and then gives False."""
    for component in range(len(steps) // 64):
        number = as_int(jpeg[places[_FRAME] + 8 + 3 * component])
        both = as_int(jpeg[places[_SCAN] + 2 + 2 * component])
        if number > 3 or both & 0xCC or not places[_STEPS + number]:
            return False
        copy_bytes(steps, component * 64, jpeg, places[_STEPS + number], 64)
        for is_ac in range(2):
            at = places[_AC + (both & 3)] if is_ac else places[_DC + (both >> 4)]
            if not at:
                return False
            to = (2 * component + is_ac) * TABLE_BYTES
            copy_bytes(huffman, to, jpeg, at, _huffman_size(jpeg, at))
    return True


@kernel
def read_frame(jpeg: np.ndarray) -> Frame:
    """Return a file's frame. Its bytes may be any, and need SLACK behind them."""
    places = np.zeros(_PLACES, np.int64)
    is_usual = _index_header(jpeg, places) and _is_usual(jpeg, places)
    frame = places[_FRAME]
    channels = as_int(jpeg[frame + 5]) if is_usual else 0
    huffman = np.zeros(2 * channels * TABLE_BYTES, np.uint8)
    steps = np.zeros(channels * 64, np.uint8)
    luma = as_int(jpeg[frame + 7]) if channels == 3 else _ONE_BLOCK  # whatever a grey file says
    return Frame(
        u16(jpeg, frame + 3),
        u16(jpeg, frame + 1),
        channels if _copy_tables(jpeg, places, huffman, steps) else 0,
        luma >> 4,
        luma & 15,
        u16(jpeg, places[_INTERVAL]) if places[_INTERVAL] else 0,
        places[_SCAN] + 4 + 2 * channels,
        huffman,
        steps,
    )
