"""The exact forward DCT and quantisation, with libjpeg's rounding, on 16 blocks at a time."""

from typing import Any

import numpy as np

from ..jit import as_int, borrowing_kernel, inline_kernel, kernel
from ..native import bit_length
from ..simd import (
    convert,
    lane_list,
    load,
    pick,
    reinterpret,
    splat,
    store,
    weigh_pairs,
    zip_within,
)
from .idct import GROUP_COEFFICIENTS, ZIGZAG, eight_vectors, odd_part, pack_eight
from .words import IN_TURN, zip_as

_FRONT = lane_list(range(8))
_BACK = lane_list(range(8, 16))


@inline_kernel
def divisors_of(steps: np.ndarray) -> np.ndarray:
    """Return a row for each quantisation step: what rounds, a reciprocal, and that one's shift."""
    divisors = np.empty((len(steps), 3), np.int16)
    for index in range(len(steps)):
        step = as_int(steps[index])
        shift = bit_length(step - 1)
        divisors[index, 0] = 4 * step
        divisors[index, 1] = ((4096 << shift) + step - 1) // step  # exact for numbers below 4096
        divisors[index, 2] = shift
    return divisors


@borrowing_kernel
def _half_butterfly(sums: Any, gaps: Any, d01: Any, d23: Any, shift: int) -> Any:
    half = 1 << (shift - 1)
    odd = odd_part(d01, d23)
    return (
        (weigh_pairs(sums, 8192, 8192) + half) >> shift,
        (odd[0] + half) >> shift,
        (weigh_pairs(gaps, 10703, 4433) + half) >> shift,
        (odd[1] + half) >> shift,
        (weigh_pairs(sums, 8192, -8192) + half) >> shift,
        (odd[2] + half) >> shift,
        (weigh_pairs(gaps, 4433, -10704) + half) >> shift,
        (odd[3] + half) >> shift,
    )


@borrowing_kernel
def _butterfly(x: Any, shift: int) -> Any:
    """Return the 8-point transform of int16 vectors, rounded to `shift` fewer bits."""
    s = x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]
    sums, gaps = zip_within(s[0] + s[3], s[1] + s[2]), zip_within(s[0] - s[3], s[1] - s[2])
    d01, d23 = zip_within(x[0] - x[7], x[1] - x[6]), zip_within(x[2] - x[5], x[3] - x[4])
    front = _half_butterfly(sums[0], gaps[0], d01[0], d23[0], shift)
    back = _half_butterfly(sums[1], gaps[1], d01[1], d23[1], shift)
    return pack_eight(front, back)


@borrowing_kernel
def _levels(two_columns: Any) -> Any:
    """Return the front and the back bytes of each 16 as int16, centred on 0."""
    front, back = zip_as(np.uint8, two_columns, splat(np.uint8(0), 32))
    return reinterpret(front, np.int16) - 128, reinterpret(back, np.int16) - 128


@borrowing_kernel
def _columns(rows: np.ndarray, at: int) -> Any:
    """Return a vector for each of the 8 pixels in a row of 16 blocks.

    The blocks come in the order 0 1 4 5 8 9 12 13, and then each of those plus 2.
    """
    a, b = pick(load(rows, at, 32), IN_TURN), pick(load(rows, at + 32, 32), IN_TURN)
    c, d = pick(load(rows, at + 64, 32), IN_TURN), pick(load(rows, at + 96, 32), IN_TURN)
    ab, cd = zip_as(np.int16, a, b), zip_as(np.int16, c, d)
    left, right = zip_as(np.int32, ab[0], cd[0]), zip_as(np.int32, ab[1], cd[1])
    return _levels(left[0]) + _levels(left[1]) + _levels(right[0]) + _levels(right[1])


@borrowing_kernel
def _quantised(value: Any, divisors: np.ndarray, index: int) -> Any:
    """Return coefficients, from 8 times them before the division by their step."""
    sign = value >> 15
    sixteenths = (((value ^ sign) - sign + divisors[index, 0]) >> 3) << 4
    reciprocal = convert(splat(divisors[index, 1], 16), np.int32)
    product = convert((convert(sixteenths, np.int32) * reciprocal) >> 16, np.int16)
    return ((product >> divisors[index, 2]) ^ sign) - sign


@borrowing_kernel
def _transposed(x: Any) -> Any:
    """Return eight int16 vectors with each half of them transposed."""
    a, b = zip_within(x[0], x[1]), zip_within(x[2], x[3])
    c, d = zip_within(x[4], x[5]), zip_within(x[6], x[7])
    ab = zip_as(np.int32, a[0], b[0]) + zip_as(np.int32, a[1], b[1])
    cd = zip_as(np.int32, c[0], d[0]) + zip_as(np.int32, c[1], d[1])
    front = zip_as(np.int64, ab[0], cd[0]) + zip_as(np.int64, ab[1], cd[1])
    return front + zip_as(np.int64, ab[2], cd[2]) + zip_as(np.int64, ab[3], cd[3])


@kernel
def forward_dct(
    rows: np.ndarray, stride: int, divisors: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Turn 8 rows of 128 bytes into 16 blocks of 64 coefficients, as int16 in zigzag order.

    `divisors` is from `divisors_of`, and `scratch` has room for two groups.
    """
    for row in range(8):
        to = row * 128
        for value in _butterfly(_columns(rows, row * stride), 11):
            store(scratch, to, value)
            to += 16
    for column in range(8):
        values = _butterfly(eight_vectors(scratch, column * 16, 128), 15)
        for row in range(8):
            store(scratch, row * 128 + column * 16, values[row])
    for cell in range(64):
        index = ZIGZAG[cell]
        quantised = _quantised(load(scratch, cell * 16, 16), divisors, index)
        store(scratch, GROUP_COEFFICIENTS + index * 16, quantised)
    for index in range(0, 64, 8):
        pieces = _transposed(eight_vectors(scratch, GROUP_COEFFICIENTS + index * 16, 16))
        for lane in range(8):
            block = (lane >> 1) * 4 + (lane & 1)
            piece = reinterpret(pieces[lane], np.int16)
            store(out, block * 64 + index, pick(piece, _FRONT))
            store(out, (block + 2) * 64 + index, pick(piece, _BACK))
