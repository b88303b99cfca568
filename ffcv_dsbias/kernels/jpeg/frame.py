"""What a baseline JPEG's header says about its one scan."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .markers import BASELINE_FRAME, HUFFMAN_TABLE, QUANTISATION_TABLE, RESTART_INTERVAL, SCAN

TABLE_BYTES = 16 + 256
"""Of a Huffman table: the number of codes of each length, and then room for their symbols."""
_AC = 0x10  # added to a Huffman table's number
_STEPS_BYTES = 65  # a quantisation table's number, and its steps of 8 bits
_ONE_BLOCK = 0x11
_LUMA_SAMPLINGS = (_ONE_BLOCK, 0x21, 0x22)  # of 4:4:4, 4:2:2 and 4:2:0
_EVERY_COEFFICIENT = b"\0\x3f\0"
_NARROWEST = 5  # libjpeg does not interpolate a narrower image's chroma

Segment = tuple[int, int, int]  # a marker, and where its segment starts and ends


class Frame(NamedTuple):
    """The layout and the tables of a grey or YCbCr image."""

    width: int
    height: int
    channels: int
    wide: int  # the luma blocks across an MCU, in which each chroma has one block
    high: int  # and those down it
    interval: int  # the MCUs from one restart marker to the next, or 0 if there are none
    scan_at: int  # where the scan's data starts in the file
    huffman: np.ndarray  # each component's DC and AC table, of TABLE_BYTES each
    steps: np.ndarray  # each component's 64 quantisation steps, in zigzag order


def read_frame(jpeg: bytes, segments: Iterable[Segment]) -> Frame | None:
    """Return the frame of a file that our decoder can take, or None.

    `segments` go up to the first scan's. libjpeg must have accepted them as grey or YCbCr.
    """
    contents = {}  # of the last segment with each marker
    huffman = {}
    steps = {}
    for marker, start, end in segments:
        content = contents[marker] = jpeg[start + 4 : end]
        while marker == QUANTISATION_TABLE and content:
            if content[0] >> 4:  # its steps have 16 bits
                return None
            steps[content[0]] = content[1:_STEPS_BYTES]
            content = content[_STEPS_BYTES:]
        while marker == HUFFMAN_TABLE and content:
            size = 17 + sum(content[1:17])
            huffman[content[0]] = content[1:size].ljust(TABLE_BYTES, b"\0")
            content = content[size:]
        scan_at = end
    if BASELINE_FRAME not in contents:
        return None

    frame = contents[BASELINE_FRAME]  # 6 bytes, then each component's id, sampling and steps
    scan = contents[SCAN]  # 1 byte, then each component's id and Huffman tables, then 3 bytes
    width = int.from_bytes(frame[3:5])
    luma, *chromas = frame[7::3]
    if not chromas:
        luma = _ONE_BLOCK  # whatever it says
    is_one_scan = scan[1:-3:2] == frame[6::3] and scan.endswith(_EVERY_COEFFICIENT)
    is_usual = luma in _LUMA_SAMPLINGS and set(chromas) <= {_ONE_BLOCK}
    if frame[0] != 8 or width < _NARROWEST or not is_one_scan or not is_usual:
        return None
    try:
        used_huffman = b"".join(huffman[n >> 4] + huffman[_AC + (n & 15)] for n in scan[2:-3:2])
        used_steps = b"".join(steps[number] for number in frame[8::3])
    except KeyError:  # a frame of a video may leave out its tables
        return None
    return Frame(
        width=width,
        height=int.from_bytes(frame[1:3]),
        channels=1 + len(chromas),
        wide=luma >> 4,
        high=luma & 15,
        interval=int.from_bytes(contents.get(RESTART_INTERVAL, b"")),
        scan_at=scan_at,
        huffman=np.frombuffer(used_huffman, np.uint8),
        steps=np.frombuffer(used_steps, np.uint8),
    )
