"""Antialiased bicubic resize in Pillow's arithmetic.

It filters along rows, rounds to bytes, and then filters along columns, with 22-bit fixed-point
weights. Pillow 13 swaps the passes for some shapes; the order here is fixed, as it was in the
Pillow of the reference recipe. The first pass transposes strips of 16 rows, so that both passes
are plain multiply-adds of whole vectors by a scalar weight.
"""

from typing import Any

import numpy as np

from .jit import borrowing_kernel, inline_kernel, kernel
from .native import SLACK, allocate
from .simd import clip_to_byte, convert, load, splat, store, transpose_words

BITS = 22
"""The fractional bits of a weight."""
_HALF = 1 << (BITS - 1)


@inline_kernel
def cubic(distance: float) -> float:
    """Return the weight that Pillow's bicubic resize (a = -0.5) gives a pixel at `distance`."""
    x = abs(distance)
    near = (1.5 * x - 2.5) * x * x + 1.0
    far = (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5
    if x < 1.0:
        return near
    return far if x < 2.0 else 0.0


@kernel
def filter_width(length: int, resized: int) -> int:
    """Return the number of columns in the table that `axis_filter` makes."""
    return int(np.ceil(2.0 * max(length / resized, 1.0))) * 2 + 3


@kernel
def axis_filter(length: int, resized: int, offset: int, count: int) -> np.ndarray:
    """Return the filter for `count` outputs from `offset`, when `length` pixels become `resized`.

    It has a row for each output: the first input pixel, the number of taps, and their weights.
    Outputs past the end of the resized axis repeat its last.
    """
    scale = length / resized
    stretch = max(scale, 1.0)
    reach = 2.0 * stretch
    shrink = 1.0 / stretch
    table = np.empty((count, filter_width(length, resized)), np.int32)
    weights = np.empty(table.shape[1])
    for i in range(count):
        centre = (min(offset + i, resized - 1) + 0.5) * scale
        first = max(int(centre - reach + 0.5), 0)
        taps = min(int(centre + reach + 0.5), length) - first
        total = 0.0
        for tap in range(taps):
            weights[tap] = cubic((tap + first - centre + 0.5) * shrink)
            total += weights[tap]
        table[i, 0] = first
        table[i, 1] = taps
        for tap in range(taps):
            weight = weights[tap] / total * (1 << BITS)
            table[i, 2 + tap] = int(weight + (0.5 if weight >= 0 else -0.5))
    return table


@kernel
def filter_span(table: np.ndarray) -> tuple[int, int]:
    """Return the first input pixel that a filter reads, and one past the last."""
    return int(table[0, 0]), int(table[-1, 0]) + int(table[-1, 1])


@borrowing_kernel
def _filter_strip(columns: np.ndarray, across: np.ndarray, x: int, left: int) -> Any:
    """Return output pixel `x` of 16 rows, each as a word with red in its lowest byte."""
    red = green = blue = splat(np.int32(_HALF), 16)
    row = np.uint64(x)  # so that Numba does not check the indices for being negative
    at = (across[row, 0] - left) * 48
    for tap in range(across[row, 1]):
        weight = across[row, np.uint64(2 + tap)]
        red = red + load(columns, at, 16) * weight
        green = green + load(columns, at + 16, 16) * weight
        blue = blue + load(columns, at + 32, 16) * weight
        at += 48
    red = clip_to_byte(red >> BITS)
    green = clip_to_byte(green >> BITS)
    return red | (green << 8) | (clip_to_byte(blue >> BITS) << 16)


@borrowing_kernel
def _filter_grey_strip(columns: np.ndarray, across: np.ndarray, x: int, left: int) -> Any:
    """Return output pixel `x` of 16 rows, each as the lowest byte of a word."""
    total = splat(np.int32(_HALF), 16)
    at = (across[x, 0] - left) * 16
    row = np.uint64(x)
    for tap in range(across[row, 1]):
        total = total + load(columns, at + tap * 16, 16) * across[row, np.uint64(2 + tap)]
    return clip_to_byte(total >> BITS)


@kernel
def _resize_across(
    pixels: np.ndarray,
    start: int,
    stride: int,
    rows: int,
    across: np.ndarray,
    flip: bool,
    channels: int,
) -> tuple[np.ndarray, int]:
    """Filter `rows` rows to their new width. Return the result and its stride in bytes.

    A block is 64 bytes of each of a strip's 16 rows. `columns` holds the strip transposed, with a
    vector of 16 int32 for each byte of a row, less the padding of RGBX.
    """
    left, right = filter_span(across)
    width = len(across)
    blocks_in = ((right - left) * channels + 63) // 64
    blocks_out = (width * min(channels, 3) + 63) // 64
    stride_out = blocks_out * 64
    result = allocate((rows + 15) // 16 * 16 * stride_out)
    columns = allocate(blocks_in * 4096).view(np.int32)
    words = allocate((blocks_out + 1) * 1024).view(np.int32)
    word_size = 48 if channels == 4 else 64  # in `columns`, where the next word overwrites an X
    for top in range(0, rows, 16):
        for block in range(blocks_in):
            transpose_words(
                pixels, start + top * stride + block * 64, stride, rows - top, words, 0, 16
            )
            for i in range(16):
                word = load(words, i * 16, 16)
                to = (block * 16 + i) * word_size
                store(columns, to, word & 255)
                store(columns, to + 16, (word >> 8) & 255)
                store(columns, to + 32, (word >> 16) & 255)
                store(columns, to + 48, (word >> 24) & 255)
        last = width - 1
        origin = last if flip else 0
        step = -1 if flip else 1
        for x in range(0, width, 4):  # four pixels fill a word for each channel
            first = origin + step * x
            second = origin + step * min(x + 1, last)
            third = origin + step * min(x + 2, last)
            fourth = origin + step * min(x + 3, last)
            if channels == 1:
                a = _filter_grey_strip(columns, across, first, left)
                b = _filter_grey_strip(columns, across, second, left)
                c = _filter_grey_strip(columns, across, third, left)
                d = _filter_grey_strip(columns, across, fourth, left)
                store(words, x * 4, a | (b << 8) | (c << 16) | (d << 24))
                continue
            a = _filter_strip(columns, across, first, left)
            b = _filter_strip(columns, across, second, left)
            c = _filter_strip(columns, across, third, left)
            d = _filter_strip(columns, across, fourth, left)
            store(words, x * 12, a | (b << 24))
            store(words, x * 12 + 16, (b >> 8) | (c << 16))
            store(words, x * 12 + 32, (c >> 16) | (d << 8))
        for block in range(blocks_out):
            to = top * stride_out + block * 64
            transpose_words(words, block * 256, 16, 16, result, to, stride_out)
    return result, stride_out


@kernel
def _resize_down(
    pixels: np.ndarray, stride: int, row_bytes: int, down: np.ndarray, out: np.ndarray
) -> None:
    """Filter rows of `row_bytes` bytes to their new number, and write them to `out`."""
    top = down[0, 0]
    for y in range(len(down)):
        for x in range(0, row_bytes, 64):  # the overrun is overwritten by the next row
            total = splat(np.int32(_HALF), 64)
            at = (down[y, 0] - top) * stride + x
            for tap in range(down[y, 1]):
                total = total + convert(load(pixels, at, 64), np.int32) * down[y, 2 + tap]
                at += stride
            store(out, y * row_bytes + x, convert(clip_to_byte(total >> BITS), np.uint8))


@kernel
def resample(
    pixels: np.ndarray,
    start: int,
    stride: int,
    across: np.ndarray,
    down: np.ndarray,
    flip: bool,
    out: np.ndarray,
    channels: int,
) -> None:
    """Filter flat bytes into `out` with two `axis_filter` tables, and mirror them if `flip`.

    `start` is the first byte that the filters read, and `channels` is 1, 3, or 4 for RGBX, which
    comes out as RGB. Both buffers need SLACK bytes behind them.
    """
    left, right = filter_span(across)
    top, bottom = filter_span(down)
    end = start + (bottom - top - 1) * stride + (right - left) * channels
    row_bytes = len(across) * min(channels, 3)
    if start < 0 or end + SLACK > len(pixels) or row_bytes * len(down) + SLACK > len(out):
        raise IndexError("a resize buffer is too small")
    narrow, narrow_stride = _resize_across(
        pixels, start, stride, bottom - top, across, flip, channels
    )
    _resize_down(narrow, narrow_stride, row_bytes, down, out)
