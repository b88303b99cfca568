"""The exact forward DCT and quantisation, with libjpeg's rounding, on 16 blocks at a time."""

from typing import Any

import numpy as np

from ..jit import borrowing_kernel, kernel
from ..simd import (
    EVEN_LANES,
    ODD_LANES,
    convert,
    load,
    pick,
    reinterpret,
    splat,
    store,
    transpose_words,
)
from .idct import ZIGZAG, eight_vectors


@borrowing_kernel
def _butterfly(x: Any, shift: int) -> Any:
    """Return the 8-point transform with 13-bit constants, rounded to `shift` fewer bits."""
    half = 1 << (shift - 1)
    outer = x[0] + x[7] + x[3] + x[4]
    inner = x[1] + x[6] + x[2] + x[5]
    outer_gap = x[0] + x[7] - x[3] - x[4]
    inner_gap = x[1] + x[6] - x[2] - x[5]
    even_shared = (outer_gap + inner_gap) * 4433 + half

    d = x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4]
    odd_shared = (d[0] + d[1] + d[2] + d[3]) * 9633 + half
    sum_03 = (d[0] + d[3]) * 7373
    sum_12 = (d[1] + d[2]) * 20995
    sum_13 = odd_shared - (d[1] + d[3]) * 16069
    sum_02 = odd_shared - (d[0] + d[2]) * 3196
    return (
        (((outer + inner) << 13) + half) >> shift,
        (d[0] * 12299 + sum_02 - sum_03) >> shift,
        (even_shared + outer_gap * 6270) >> shift,
        (d[1] * 25172 + sum_13 - sum_12) >> shift,
        (((outer - inner) << 13) + half) >> shift,
        (d[2] * 16819 + sum_02 - sum_12) >> shift,
        (even_shared - inner_gap * 15137) >> shift,
        (d[3] * 2446 + sum_13 - sum_03) >> shift,
    )


@borrowing_kernel
def _levels(word: Any) -> Any:
    """Return the four bytes of some words, centred on 0."""
    return (
        (word & 255) - 128,
        ((word >> 8) & 255) - 128,
        ((word >> 16) & 255) - 128,
        ((word >> 24) & 255) - 128,
    )


@borrowing_kernel
def _quantised(value: Any, step: int, reciprocal: float) -> Any:
    """Return `coefficient << 16 | its bits in the file << 4 | their number`, from 8 times it."""
    sign = value >> 31
    rounded = convert((value ^ sign) - sign + step * 4, np.float32)
    magnitude = convert((rounded + 0.5) * reciprocal, np.int32)  # the half outweighs any error
    exponent = reinterpret(convert(magnitude * 2 + 1, np.float32), np.int32) >> 23
    size = exponent - 127
    bits = (magnitude ^ sign) & ((splat(np.int32(1), 16) << size) - 1)
    return ((magnitude ^ sign) - sign) << 16 | bits << 4 | size


@kernel
def forward_dct(
    rows: np.ndarray,
    stride: int,
    steps: np.ndarray,
    reciprocals: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Turn 8 rows of 128 bytes into 16 blocks of 64 words, as `_quantised` makes them.

    `steps`, the `reciprocals` of 8 times those, and each block are in zigzag order. `scratch` has
    room for two groups.
    """
    for row in range(8):
        words = reinterpret(load(rows, row * stride, 128), np.int32)
        to = row * 128
        for value in _butterfly(
            _levels(pick(words, EVEN_LANES)) + _levels(pick(words, ODD_LANES)), 11
        ):
            store(scratch, to, value)
            to += 16
    for column in range(8):
        cell = column
        for value in _butterfly(eight_vectors(scratch, column * 16, 128), 15):
            index = ZIGZAG[cell]
            store(scratch, 1024 + index * 16, _quantised(value, steps[index], reciprocals[index]))
            cell += 8
    for quarter in range(4):
        transpose_words(scratch, 1024 + quarter * 256, 16, 16, out, quarter * 16, 64)
