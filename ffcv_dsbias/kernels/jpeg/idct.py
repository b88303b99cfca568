"""The exact inverse DCT, with libjpeg's constants and rounding, on 16 blocks at a time."""

from typing import Any

import numpy as np

from ..jit import inline_kernel, kernel
from ..simd import clip_to_byte, convert, load, splat, store, zip_lanes

GROUP_COEFFICIENTS = 16 * 64
"""A group is 16 blocks side by side, laid out as [zigzag index, block]."""
GROUP_WIDTH = 16 * 8


def _place_in_zigzag(cell: int) -> tuple[int, int]:
    """Return a cell's diagonal and its place on it. Odd diagonals run down, and even ones up."""
    row, column = divmod(cell, 8)
    diagonal = row + column
    return diagonal, row if diagonal % 2 == 1 else column


ZIGZAG = np.argsort(sorted(range(64), key=_place_in_zigzag)).astype(np.uint32)
"""Where each coefficient of a block, row by row, comes in the file."""


@inline_kernel
def _butterfly(x: Any, rounding: int, shift: int) -> Any:
    """Return Loeffler, Ligtenberg and Moschytz's 8-point transform, with 13-bit constants."""
    shared = (x[2] + x[6]) * 4433
    outer = shared + x[2] * 6270
    inner = shared - x[6] * 15137
    total = ((x[0] + x[4]) << 13) + rounding
    difference = ((x[0] - x[4]) << 13) + rounding
    even = total + outer, difference + inner, difference - inner, total - outer

    shared = (x[1] + x[3] + x[5] + x[7]) * 9633
    sum_17 = (x[1] + x[7]) * 7373
    sum_35 = (x[3] + x[5]) * 20995
    sum_37 = shared - (x[3] + x[7]) * 16069
    sum_15 = shared - (x[1] + x[5]) * 3196
    odd = (
        x[1] * 12299 + sum_15 - sum_17,
        x[3] * 25172 + sum_37 - sum_35,
        x[5] * 16819 + sum_15 - sum_35,
        x[7] * 2446 + sum_37 - sum_17,
    )
    return (
        (even[0] + odd[0]) >> shift,
        (even[1] + odd[1]) >> shift,
        (even[2] + odd[2]) >> shift,
        (even[3] + odd[3]) >> shift,
        (even[3] - odd[3]) >> shift,
        (even[2] - odd[2]) >> shift,
        (even[1] - odd[1]) >> shift,
        (even[0] - odd[0]) >> shift,
    )


@inline_kernel
def eight_vectors(values: np.ndarray, at: int, step: int) -> Any:
    """Return eight vectors that lie `step` apart."""
    return (
        load(values, at, 16),
        load(values, at + step, 16),
        load(values, at + 2 * step, 16),
        load(values, at + 3 * step, 16),
        load(values, at + 4 * step, 16),
        load(values, at + 5 * step, 16),
        load(values, at + 6 * step, 16),
        load(values, at + 7 * step, 16),
    )


@inline_kernel
def _word(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four vectors of levels as the bytes of one, with `a` lowest."""
    low = clip_to_byte(a) | (clip_to_byte(b) << 8)
    return low | (clip_to_byte(c) << 16) | (clip_to_byte(d) << 24)


@kernel
def inverse_dct(
    coefficients: np.ndarray,
    at: int,
    steps: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    to: int,
    stride: int,
) -> None:
    """Turn a group of 16 blocks into 8 rows of 128 bytes, and zero its coefficients again.

    The group starts at `coefficients[at]`, and the rows at `out[to]`. `steps` is its quantisation
    table, in zigzag order.
    """
    for cell in range(64):
        index = ZIGZAG[cell]
        values = convert(load(coefficients, at + index * 16, 16), np.int32)
        store(scratch, cell * 16, values * np.int32(steps[index]))
    for cell in range(0, GROUP_COEFFICIENTS, 64):
        store(coefficients, at + cell, splat(np.int16(0), 64))
    for column in range(8):
        to_scratch = column * 16
        for value in _butterfly(eight_vectors(scratch, column * 16, 128), 1 << 10, 11):
            store(scratch, to_scratch, value)
            to_scratch += 128
    for row in range(8):
        p = _butterfly(eight_vectors(scratch, row * 128, 16), (1 << 17) + (128 << 18), 18)
        left = _word(p[0], p[1], p[2], p[3])
        right = _word(p[4], p[5], p[6], p[7])
        store(out, to + row * stride, zip_lanes(left, right))
