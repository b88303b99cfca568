"""Decodes an ordinary JPEG from any encoder, to exactly the pixels that libjpeg-turbo gives.

It declines a file that libjpeg would warn about, or whose coefficients no picture has. It also
gives up on some sound ones, mostly flat images. The writer then gives the file to libjpeg-turbo.
"""

from typing import NamedTuple

import numpy as np

from ..jit import as_int, borrowing_kernel, inline_kernel, kernel
from ..native import SLACK, allocate, copy_bytes
from ..simd import convert, load, multiply_add, splat, store
from .codes import make_codes
from .frame import Frame
from .idct import GROUP_COEFFICIENTS, GROUP_WIDTH, inverse_dct
from .lanes import GAP, MARKER_TOKEN, WRONG_BIT, read_tokens
from .scan import unstuff
from .to_rgb import planes_to_rgbx

# The squares of a block's coefficients add up to at most 1024 ** 2 before they are quantised.
# Up to this, the 16-bit arithmetic of libjpeg-turbo's vector code cannot overflow.
_MOST_ENERGY = 1400.0**2


class _Layout(NamedTuple):
    """How a row of MCUs lies in memory: its rows of luma blocks, and then each chroma's row."""

    across: int  # MCUs
    down: int
    interval: int  # the MCUs that come before each marker
    groups: int  # that each row of blocks has room for
    stride: int  # of the planes that the rows become
    plane_size: int
    components: np.ndarray  # of each block of an MCU
    places: np.ndarray  # of each block of the row, in the order of the file


class _Tokens(NamedTuple):
    """The result of `read_tokens`, and how far it has been used."""

    values: np.ndarray
    stretches: np.ndarray
    cursor: np.ndarray  # the stretch and the token that come next
    levels: np.ndarray  # each component's last DC value


@inline_kernel
def _lay_out(frame: Frame) -> _Layout:
    across = (frame.width + 8 * frame.wide - 1) // (8 * frame.wide)
    down = (frame.height + 8 * frame.high - 1) // (8 * frame.high)
    groups = (across * frame.wide + 15) // 16
    lumas = frame.wide * frame.high
    parts = lumas + frame.channels - 1
    components = np.empty(parts, np.int64)
    places = np.empty(across * parts, np.int64)
    for part in range(parts):
        component = components[part] = max(part + 1 - lumas, 0)
        row = frame.high + component - 1 if component else part // frame.wide
        for mcu in range(across):
            column = mcu if component else mcu * frame.wide + part % frame.wide
            group = row * groups + (column >> 4)
            places[mcu * parts + part] = group * GROUP_COEFFICIENTS + (column & 15)
    interval = frame.interval or across * down
    stride = groups * GROUP_WIDTH
    plane_size = down * frame.high * 8 * stride
    return _Layout(across, down, interval, groups, stride, plane_size, components, places)


@borrowing_kernel
def _scatter(tokens: _Tokens, places: np.ndarray, out: np.ndarray) -> bool:
    """Put the next tokens into the blocks at `places`, and return whether they were sound."""
    values = tokens.values
    at = tokens.cursor[1]
    block = 0
    seen = 0
    for stretch in range(tokens.cursor[0], len(tokens.stretches)):
        at = max(at, tokens.stretches[stretch, 0])
        stop = tokens.stretches[stretch, 1]
        while at < stop and block < len(places):
            token = as_int(values[np.uint64(at)])
            in_group = token & (63 << 4)  # the zigzag index, times a group's 16 blocks
            out[np.uint64(places[np.uint64(block)] + in_group)] = token >> 16
            block += token & 1
            seen |= token
            at += 1
        if at < stop:  # even the last block has a marker's token after it
            tokens.cursor[0] = stretch
            tokens.cursor[1] = at
            return not seen & WRONG_BIT
    return False


@borrowing_kernel
def _read_row(tokens: _Tokens, layout: _Layout, row: int, out: np.ndarray) -> bool:
    """Put a row of MCUs into zeroed memory, and return whether it and its markers were sound."""
    parts = len(layout.components)
    column = 0
    while column < layout.across:
        mcu = row * layout.across + column
        before_marker = min(
            layout.interval - mcu % layout.interval, layout.across * layout.down - mcu
        )
        count = min(layout.across - column, before_marker)
        places = layout.places[column * parts : (column + count) * parts]
        if not _scatter(tokens, places, out):
            return False
        for first in range(0, len(places), parts):  # each DC value is stored as a difference
            for part in range(parts):
                place = np.uint64(places[np.uint64(first + part)])
                component = np.uint64(layout.components[part])
                tokens.levels[component] += out[place]
                out[place] = tokens.levels[component]
        if count == before_marker:
            if tokens.values[tokens.cursor[1]] != MARKER_TOKEN:
                return False
            tokens.cursor[1] += 1
            tokens.levels[:] = 0
        column += count
    return True


@borrowing_kernel
def _is_in_range(coefficients: np.ndarray, at: int, steps: np.ndarray, sums: np.ndarray) -> bool:
    """Return whether each block of a group could have come from a picture."""
    energy = splat(np.float32(0), 16)
    for index in range(64):
        values = convert(load(coefficients, at + index * 16, 16), np.float32) * steps[index]
        energy = multiply_add(values, values, energy)
    store(sums, 0, energy)
    too_large = 0
    for block in range(16):
        too_large += sums[block] > _MOST_ENERGY
    return not too_large


@inline_kernel
def _to_planes(frame: Frame, layout: _Layout, tokens: _Tokens, planes: np.ndarray) -> bool:
    """Turn tokens into the planes of Y, Cb and Cr, and return whether they were sound."""
    block_rows = frame.high + frame.channels - 1
    coefficients = allocate(block_rows * layout.groups * GROUP_COEFFICIENTS * 2).view(np.int16)
    coefficients[:] = 0
    scratch = allocate(GROUP_COEFFICIENTS * 4).view(np.int32)
    float_steps = frame.steps.astype(np.float32)
    sums = np.empty(16, np.float32)
    for row in range(layout.down):
        if not _read_row(tokens, layout, row, coefficients):
            return False
        for block_row in range(block_rows):
            component = max(block_row + 1 - frame.high, 0)
            steps = frame.steps[component * 64 :]
            steps_as_floats = float_steps[component * 64 :]
            y = (row if component else row * frame.high + block_row) * 8
            for group in range((layout.across + 15) // 16 if component else layout.groups):
                at = (block_row * layout.groups + group) * GROUP_COEFFICIENTS
                if not _is_in_range(coefficients, at, steps_as_floats, sums):
                    return False
                to = component * layout.plane_size + y * layout.stride + group * GROUP_WIDTH
                inverse_dct(coefficients, at, steps, scratch, planes, to, layout.stride)
    return True


@kernel
def _decode(jpeg: np.ndarray, frame: Frame, out: np.ndarray) -> bool:
    layout = _lay_out(frame)
    codes, is_sound = make_codes(frame.huffman, layout.components)
    clean = allocate(len(jpeg))
    intervals = (layout.across * layout.down + layout.interval - 1) // layout.interval
    starts = np.empty(intervals + 1, np.int64)
    if not is_sound or not unstuff(jpeg, frame.scan_at, clean, starts, GAP):
        return False
    values, stretches = read_tokens(clean, starts, codes)
    tokens = _Tokens(values, stretches, np.zeros(2, np.int64), np.zeros(frame.channels, np.int64))

    planes = allocate(frame.channels * layout.plane_size)
    if not _to_planes(frame, layout, tokens, planes):
        return False
    if frame.channels == 1:
        for y in range(frame.height):
            copy_bytes(out, y * frame.width, planes, y * layout.stride, frame.width)
    else:
        planes_to_rgbx(planes, layout.stride, layout.plane_size, frame, out)
    return True


def decode(jpeg: bytes, frame: Frame, out: np.ndarray) -> bool:
    """Write grey or RGBX bytes to `out`, which needs SLACK behind them, or return False."""
    if len(out) < frame.width * frame.height * (1 if frame.channels == 1 else 4) + SLACK:
        raise IndexError("a decoding buffer is too small")
    return _decode(np.frombuffer(jpeg + bytes(SLACK), np.uint8)[: len(jpeg)], frame, out)
