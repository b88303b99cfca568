"""Decodes a box of an ordinary JPEG from any encoder, to exactly libjpeg-turbo's pixels.

The writer takes whole images from it, and the loader takes crops. The scan is read only as far as
the box's last row, and of a block outside the box only the DC is used.

It declines a file that libjpeg would warn about up to there, or whose coefficients no picture has.
It also gives up on some sound ones, mostly flat images. Those then go to libjpeg-turbo.
"""

from typing import NamedTuple

import numpy as np

from ..jit import as_int, borrowing_kernel, c_kernel, inline_kernel
from ..native import SLACK, allocate, bytes_at, copy_bytes
from ..simd import convert, load, multiply_add, splat, store
from .codes import make_codes
from .frame import Frame, read_frame
from .idct import GROUP_COEFFICIENTS, GROUP_WIDTH, inverse_dct, step_vectors
from .lanes import GAP, MARKER_TOKEN, WRONG_BIT, read_blocks
from .scan import unstuff
from .to_rgb import planes_to_rgb

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

GRID = 16
"""A box's edges lie on multiples of this, or on the image's own. No MCU is larger."""
SMALLEST = 160 * 160
"""On an image of fewer pixels, this decoder gains too little, or loses."""
# The squares of a block's coefficients add up to at most 1024 ** 2 before they are quantised.
# Up to this, the 16-bit arithmetic of our inverse DCT and of libjpeg-turbo's cannot overflow.
_MOST_ENERGY = 1400.0**2


class _Layout(NamedTuple):
    """How a row of the box's MCUs lies in memory: its rows of luma blocks, then each chroma's."""

    across: int  # the MCUs of the whole image
    down: int
    interval: int  # the MCUs that come before each marker
    box: Box  # in MCUs
    groups: int  # that each row of blocks has room for
    stride: int  # of the planes that the rows become
    plane_size: int
    components: np.ndarray  # of each block of an MCU
    places: np.ndarray  # of each block of the row, in the order of the file


class _Blocks(NamedTuple):
    """The result of `read_blocks`, and each component's last DC value."""

    tokens: np.ndarray
    firsts: np.ndarray
    levels: np.ndarray


@inline_kernel
def _lay_out(frame: Frame, box: Box) -> _Layout:
    mcu_width, mcu_height = 8 * frame.wide, 8 * frame.high
    across = (frame.width + mcu_width - 1) // mcu_width
    down = (frame.height + mcu_height - 1) // mcu_height
    left, right = box[0] // mcu_width, (box[2] + mcu_width - 1) // mcu_width
    top, bottom = box[1] // mcu_height, (box[3] + mcu_height - 1) // mcu_height
    groups = ((right - left) * frame.wide + 15) // 16
    lumas = frame.wide * frame.high
    parts = lumas + frame.channels - 1
    components = np.empty(parts, np.int64)
    places = np.empty((right - left) * parts, np.int64)
    for part in range(parts):
        component = components[part] = max(part + 1 - lumas, 0)
        row = frame.high + component - 1 if component else part // frame.wide
        for mcu in range(right - left):
            column = mcu if component else mcu * frame.wide + part % frame.wide
            group = row * groups + (column >> 4)
            places[mcu * parts + part] = group * GROUP_COEFFICIENTS + (column & 15)
    interval = frame.interval or across * down
    stride = groups * GROUP_WIDTH
    plane_size = (bottom - top) * mcu_height * stride
    mcus = left, top, right, bottom
    return _Layout(across, down, interval, mcus, groups, stride, plane_size, components, places)


@borrowing_kernel
def _add_up_levels(blocks: _Blocks, components: np.ndarray, start: int, stop: int) -> bool:
    """Turn the DC differences of some MCUs' blocks into values. Return whether all are sound."""
    tokens, firsts, levels = blocks
    seen = 0
    for mcu_start in range(start, stop, len(components)):
        for part in range(len(components)):
            block = np.uint64(mcu_start + part)
            first = np.uint64(firsts[block])
            component = np.uint64(components[part])
            seen |= tokens[np.uint64(firsts[block + np.uint64(1)] - 1)]  # a wrong one ends a block
            levels[component] += tokens[first] >> 16
            tokens[first] = levels[component] << 16
    return not seen & WRONG_BIT


@borrowing_kernel
def _scatter(
    tokens: np.ndarray, start: int, stop: int, places: np.ndarray, block: int, out: np.ndarray
) -> None:
    """Put some tokens into their blocks, the first of which is at `places[block]`."""
    for at in range(start, stop):
        token = as_int(tokens[np.uint64(at)])
        in_group = token & (63 << 4)  # the zigzag index, times a group's 16 blocks
        out[np.uint64(places[np.uint64(block)] + in_group)] = token >> 16
        block += token & 1


@borrowing_kernel
def _read_row(blocks: _Blocks, layout: _Layout, row: int, out: np.ndarray) -> bool:
    """Put a row's MCUs within the box into zeroed memory. Return whether the row was sound."""
    tokens, firsts, levels = blocks
    left, top, right, _ = layout.box
    parts = len(layout.components)
    column = 0
    while column < layout.across:
        mcu = row * layout.across + column
        before_marker = min(
            layout.interval - mcu % layout.interval, layout.across * layout.down - mcu
        )
        count = min(layout.across - column, before_marker)
        start = mcu * parts + mcu // layout.interval  # each marker counts as a block
        stop = start + count * parts
        if not _add_up_levels(blocks, layout.components, start, stop):
            return False
        low, high = max(column, left), min(column + count, right)
        if row >= top and low < high:
            first = firsts[start + (low - column) * parts]
            last = firsts[start + (high - column) * parts]
            _scatter(tokens, first, last, layout.places, (low - left) * parts, out)
        if count == before_marker:
            if tokens[firsts[stop]] != MARKER_TOKEN:
                return False
            for component in range(len(levels)):
                levels[component] = 0
        column += count
    return True


@borrowing_kernel
def _is_in_range(coefficients: np.ndarray, at: int, steps: np.ndarray, sums: np.ndarray) -> bool:
    """Return whether each block of a group could have come from a picture."""
    energy = other = splat(np.float32(0), 16)  # two sums, so that neither waits for the other
    for index in range(0, 64, 2):
        values = convert(load(coefficients, at + index * 16, 16), np.float32)
        values = values * steps[np.uint64(index)]
        energy = multiply_add(values, values, energy)
        values = convert(load(coefficients, at + index * 16 + 16, 16), np.float32)
        values = values * steps[np.uint64(index + 1)]
        other = multiply_add(values, values, other)
    store(sums, 0, energy + other)
    too_large = 0
    for block in range(16):
        too_large += sums[block] > _MOST_ENERGY
    return not too_large


@inline_kernel
def _to_planes(frame: Frame, layout: _Layout, blocks: _Blocks, planes: np.ndarray) -> bool:
    """Turn tokens into the box's planes of Y, Cb and Cr, and return whether they were sound."""
    left, top, right, bottom = layout.box
    block_rows = frame.high + frame.channels - 1
    coefficients = np.zeros(block_rows * layout.groups * GROUP_COEFFICIENTS, np.int16)
    scratch = allocate(GROUP_COEFFICIENTS * 2).view(np.int16)
    all_steps = step_vectors(frame.steps)
    float_steps = np.empty(len(frame.steps), np.float32)
    for index in range(len(float_steps)):
        float_steps[index] = frame.steps[index]
    sums = np.empty(16, np.float32)
    for row in range(bottom):
        if not _read_row(blocks, layout, row, coefficients):
            return False
        for block_row in range(block_rows if row >= top else 0):
            component = max(block_row + 1 - frame.high, 0)
            steps = all_steps[component * GROUP_COEFFICIENTS :]
            steps_as_floats = float_steps[component * 64 :]
            y = (row - top if component else (row - top) * frame.high + block_row) * 8
            for group in range((right - left + 15) // 16 if component else layout.groups):
                at = (block_row * layout.groups + group) * GROUP_COEFFICIENTS
                if not _is_in_range(coefficients, at, steps_as_floats, sums):
                    return False
                to = component * layout.plane_size + y * layout.stride + group * GROUP_WIDTH
                inverse_dct(coefficients, at, steps, scratch, planes, to, layout.stride)
    return True


@c_kernel
def decode_at(
    jpeg_address: int,
    size: int,
    left: int,
    top: int,
    right: int,
    bottom: int,
    channels: int,
    out_address: int,
) -> int:
    """Is `decode` on addresses, and returns 1 or 0.

    The loader's kernels call it through its own address. So they are compiled without it, and a
    run on our own JPEGs never waits for its compilation.
    """
    jpeg = bytes_at(jpeg_address, size)
    frame = read_frame(jpeg)
    if not 0 < frame.channels <= channels or right > frame.width or bottom > frame.height:
        return 0
    layout = _lay_out(frame, (left, top, right, bottom))
    mcus = layout.across * layout.down
    if mcus * len(layout.components) > size * 4:  # a block takes two bits or more
        return 0
    codes, is_sound = make_codes(frame.huffman, layout.components)
    clean = allocate(size)
    starts = np.empty((mcus + layout.interval - 1) // layout.interval + 1, np.int64)
    if not is_sound or not unstuff(jpeg, frame.scan_at, clean, starts, GAP):
        return 0
    rows = layout.box[3]
    needed = rows * layout.across
    count = needed * len(layout.components) + (needed - 1) // layout.interval + 1
    tokens, firsts = read_blocks(clean, starts, codes, count, rows / layout.down)
    if len(firsts) <= count:
        return 0

    planes = allocate(frame.channels * layout.plane_size)
    blocks = _Blocks(tokens, firsts, np.zeros(frame.channels, np.int64))
    if not _to_planes(frame, layout, blocks, planes):
        return 0
    width, height = right - left, bottom - top
    out = bytes_at(out_address, width * height * channels + SLACK)
    if channels == 1:
        for y in range(height):
            copy_bytes(out, y * width, planes, y * layout.stride, width)
    else:
        planes_to_rgb(planes, layout.stride, layout.plane_size, frame, width, height, channels, out)
    return 1


def decode(jpeg: np.ndarray, box: Box, channels: int, out: np.ndarray) -> bool:
    """Write the pixels of a box on the GRID to `out`, or return False.

    `channels` is 3 for RGB, 4 for RGBX, or 1 for a grey file's levels. Both arrays need SLACK bytes
    behind them. The box is decoded as if it were the whole image, so the colours of its outermost
    pixels are right only at the image's edges.
    """
    if len(out) < (box[2] - box[0]) * (box[3] - box[1]) * channels + SLACK:
        raise IndexError("a decoding buffer is too small")
    return bool(decode_at(jpeg.ctypes.data, len(jpeg), *box, channels, out.ctypes.data))
