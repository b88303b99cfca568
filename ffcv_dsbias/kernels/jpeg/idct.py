"""The exact inverse DCT, with libjpeg's constants and rounding, on 16 blocks at a time."""

from typing import Any

import numpy as np

from ..jit import borrowing_kernel, inline_kernel, kernel
from ..native import allocate
from ..simd import load, pack_within, splat, store, weigh_pairs, zip_within
from .words import store_words, words_of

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


@borrowing_kernel
def odd_part(first: Any, second: Any) -> Any:
    """Return the odd half of the 8-point transform, either way, from two pairs of inputs.

    libjpeg's 13-bit factors are multiplied out, since one instruction weighs and adds a pair.
    """
    return (
        weigh_pairs(first, 11363, 9633) + weigh_pairs(second, 6437, 2260),
        weigh_pairs(first, 9633, -2259) + weigh_pairs(second, -11362, -6436),
        weigh_pairs(first, 6437, -11362) + weigh_pairs(second, 2261, 9633),
        weigh_pairs(first, 2260, -6436) + weigh_pairs(second, 9633, -11363),
    )


@borrowing_kernel
def _half_butterfly(x04: Any, x26: Any, x13: Any, x57: Any, rounding: int, shift: int) -> Any:
    """Return the 8-point transform of pairs of inputs, as int32."""
    total = weigh_pairs(x04, 8192, 8192) + rounding
    difference = weigh_pairs(x04, 8192, -8192) + rounding
    outer = weigh_pairs(x26, 10703, 4433)
    inner = weigh_pairs(x26, 4433, -10704)
    even = total + outer, difference + inner, difference - inner, total - outer
    odd = odd_part(x13, x57)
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


@borrowing_kernel
def _butterfly(x: Any, rounding: int, shift: int) -> Any:
    """Return the 8-point transform of int16 vectors, as int16."""
    x04, x26 = zip_within(x[0], x[4]), zip_within(x[2], x[6])
    x13, x57 = zip_within(x[1], x[3]), zip_within(x[5], x[7])
    front = _half_butterfly(x04[0], x26[0], x13[0], x57[0], rounding, shift)
    back = _half_butterfly(x04[1], x26[1], x13[1], x57[1], rounding, shift)
    return pack_eight(front, back)


@borrowing_kernel
def pack_eight(front: Any, back: Any) -> Any:
    """Return eight int16 vectors, from the int32 results for each side of a `zip_within`."""
    return (
        pack_within(front[0], back[0], np.int16),
        pack_within(front[1], back[1], np.int16),
        pack_within(front[2], back[2], np.int16),
        pack_within(front[3], back[3], np.int16),
        pack_within(front[4], back[4], np.int16),
        pack_within(front[5], back[5], np.int16),
        pack_within(front[6], back[6], np.int16),
        pack_within(front[7], back[7], np.int16),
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
def step_vectors(steps: np.ndarray) -> np.ndarray:
    """Return some quantisation steps as int16, each of them 16 times."""
    vectors = allocate(len(steps) * 32).view(np.int16)
    for index in range(len(steps)):
        store(vectors, index * 16, splat(np.int16(steps[index]), 16))
    return vectors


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

    The group starts at `coefficients[at]`, and the rows at `out[to]`. `steps` is from
    `step_vectors`, and `scratch` has room for a group of int16.
    """
    for cell in range(64):
        index = ZIGZAG[cell] * 16
        store(scratch, cell * 16, load(coefficients, at + index, 16) * load(steps, index, 16))
        store(coefficients, at + index, splat(np.int16(0), 16))
    for column in range(8):
        to_scratch = column * 16
        for value in _butterfly(eight_vectors(scratch, column * 16, 128), 1 << 10, 11):
            store(scratch, to_scratch, value)
            to_scratch += 128
    for row in range(8):
        p = _butterfly(eight_vectors(scratch, row * 128, 16), (1 << 17) + (128 << 18), 18)
        # The left four pixels of eight blocks, in two vectors, and then their right four.
        words = words_of(
            pack_within(p[0], p[4], np.uint8),
            pack_within(p[1], p[5], np.uint8),
            pack_within(p[2], p[6], np.uint8),
            pack_within(p[3], p[7], np.uint8),
        )
        blocks = zip_within(words[0], words[2]) + zip_within(words[1], words[3])
        store_words(out, to + row * stride, blocks)
