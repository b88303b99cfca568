"""Cuts a JPEG down to the blocks under a crop, without decoding it.

An MCU is JPEG's unit of coding, 16 x 16 pixels in our files. With a restart marker after every
MCU, each is a self-contained run of bytes. Any rectangle of them, behind the same header with a
new size and with the markers renumbered, is a valid JPEG.
"""

import numpy as np

from ....kernels.jit import as_int, kernel
from ....kernels.jpeg.decoder import GRID, Box
from ....kernels.jpeg.frame import u16
from ....kernels.jpeg.markers import (
    ARITHMETIC_TABLE,
    BASELINE_FRAME,
    END_OF_IMAGE,
    HUFFMAN_TABLE,
    RESTART,
    RESTART_INTERVAL,
    SCAN,
)
from ....kernels.native import allocate, copy_bytes
from ....kernels.simd import equal_mask, load, lowest_bit

# Where a frame header holds these, counted from its marker. Each component takes three bytes.
_HEIGHT_AT = 5
_WIDTH_AT = 7
_COUNT_AT = 9
_COMPONENTS_AT = 10


@kernel
def _read_header(data: np.ndarray, size: int) -> tuple[int, int, int, int]:
    """Return where the frame header and the scan's data start, and an MCU's width and height.

    The frame is at 0 if the header is broken. The MCU is 0 wide if the image cannot be cut.
    """
    frame = interval = 0
    at = 2
    while at + 5 <= size and data[at] == 0xFF:
        marker = data[at + 1]
        end = at + 2 + u16(data, at + 2)
        if marker == 0xFF:  # padding
            at += 1
            continue
        if end > size or end < at + 4:
            break
        is_table = marker in (HUFFMAN_TABLE, ARITHMETIC_TABLE)
        if marker & 0xF0 == BASELINE_FRAME and not is_table:
            if frame or end < at + _COMPONENTS_AT:
                break
            if end != at + _COMPONENTS_AT + 3 * as_int(data[at + _COUNT_AT]):
                break
            frame = at
        elif marker == RESTART_INTERVAL and end == at + 6:
            interval = u16(data, at + 4)
        elif marker == SCAN and frame:
            components = as_int(data[frame + _COUNT_AT])
            if data[frame + 1] != BASELINE_FRAME or interval != 1 or data[at + 4] != components:
                return frame, end, 0, 0
            across = down = 1
            if components > 1:  # a lone component's MCU is one block, whatever it declares
                for i in range(components):
                    factors = as_int(data[frame + _COMPONENTS_AT + 3 * i + 1])
                    across = max(across, factors >> 4)
                    down = max(down, factors & 15)
            return frame, end, 8 * across, 8 * down
        at = end
    return 0, 0, 0, 0


@kernel
def _find_mcus(data: np.ndarray, size: int, scan: int, starts: np.ndarray) -> bool:
    """Fill `starts` with where each MCU starts, and return whether the markers were all in order.

    The MCU before each start ends 2 bytes earlier, at its marker.
    """
    starts[0] = scan
    count = 1
    for block in range(scan, size - 1, 64):
        following = load(data, block + 1, 64)
        markers = equal_mask(load(data, block, 64), 0xFF)
        markers &= ~(equal_mask(following, 0) | equal_mask(following, 0xFF))
        while markers:
            at = block + lowest_bit(markers)
            markers &= markers - np.uint64(1)
            last = count == len(starts) - 1
            marker = data[at + 1]
            expected = marker == RESTART + (count - 1) % 8 or (last and marker == END_OF_IMAGE)
            if at + 2 > size or not expected:
                return False
            starts[count] = at + 2
            if last:
                return True
            count += 1
    return False


@kernel
def _blocks_under(low: int, high: int, length: int, block: int) -> tuple[int, int]:
    """Return the blocks to decode so that pixels `low` to `high` are as in the whole image."""
    # Chroma is interpolated from one pixel further out, and not at all in a very narrow image.
    first = max(low - 1, 0) // block
    stop = (min(high + 1, length) + block - 1) // block
    if first > 0 and length - first * block < 8:
        first -= 1
    return first, stop


@kernel
def box_on_grid(box: Box, width: int, height: int) -> Box:
    """Return the box that the decoder for ordinary JPEGs must be given, to get this one right."""
    left, right = _blocks_under(box[0], box[2], width, as_int(GRID))
    top, bottom = _blocks_under(box[1], box[3], height, as_int(GRID))
    return left * GRID, top * GRID, min(right * GRID, width), min(bottom * GRID, height)


@kernel
def cut(data: np.ndarray, size: int, width: int, height: int, box: Box) -> tuple[np.ndarray, Box]:
    """Return a JPEG that covers `box`, and the box that it does cover.

    That is the whole image if it has no markers. It is empty if `data[:size]` is not a JPEG of
    the given width and height. `data` needs SLACK bytes past `size`.
    """
    frame, scan, mcu_width, mcu_height = _read_header(data, size)
    height_at = frame + _HEIGHT_AT
    width_at = frame + _WIDTH_AT
    if frame == 0 or u16(data, height_at) != height or u16(data, width_at) != width:
        return data[:0], box
    if mcu_width == 0 or (box[2] - box[0] == width and box[3] - box[1] == height):
        return data[:size], (0, 0, width, height)
    left, right = _blocks_under(box[0], box[2], width, mcu_width)
    top, bottom = _blocks_under(box[1], box[3], height, mcu_height)
    per_row = (width + mcu_width - 1) // mcu_width
    starts = np.empty((bottom - 1) * per_row + right + 1, np.int64)
    if not _find_mcus(data, size, scan, starts):
        return data[:size], (0, 0, width, height)

    out = allocate(size)
    copy_bytes(out, 0, data, 0, scan)
    x, y = left * mcu_width, top * mcu_height
    x_end, y_end = min(right * mcu_width, width), min(bottom * mcu_height, height)
    out[height_at], out[height_at + 1] = divmod(y_end - y, 256)
    out[width_at], out[width_at + 1] = divmod(x_end - x, 256)
    end = scan
    number = 0
    for row in range(top, bottom):
        first = row * per_row + left
        stop = row * per_row + right
        copy_bytes(out, end, data, starts[first], starts[stop] - starts[first])
        for mcu in range(first + 1, stop + 1):
            out[end + starts[mcu] - starts[first] - 1] = RESTART + (number & 7)
            number += 1
        end += starts[stop] - starts[first]
    out[end - 1] = END_OF_IMAGE
    return out[:end], (x, y, x_end, y_end)
