"""Interleaves planes of bytes, in the order that takes the fewest shuffles."""

from typing import Any

import numpy as np

from ..jit import borrowing_kernel
from ..simd import lane_list, pick, reinterpret, store, zip_within

IN_TURN = lane_list(half + lane // 2 + lane % 2 * 8 for half in (0, 16) for lane in range(16))
"""Takes the front and the back 8 of each 16 bytes in turn."""
_FRONT = lane_list(range(4))
_BACK = lane_list(range(4, 8))
# Four pixels without their fourth bytes, and then four bytes that the next store overwrites.
_THREE_OF_FOUR = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 3, 7, 11, 15]
_WITHOUT_FOURTHS = lane_list(half + lane for half in (0, 16) for lane in _THREE_OF_FOUR)


@borrowing_kernel
def zip_as(dtype: Any, first: Any, second: Any) -> Any:
    """Return the `zip_within` of two vectors that are taken as lanes of another type."""
    return zip_within(reinterpret(first, dtype), reinterpret(second, dtype))


@borrowing_kernel
def words_of(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the 32 words of four vectors of bytes, with `a` lowest, as four vectors.

    Vector i has the four words from 4i, and then the four from 16 + 4i.
    """
    ab, cd = zip_within(a, b), zip_within(c, d)
    front, back = zip_as(np.int16, ab[0], cd[0]), zip_as(np.int16, ab[1], cd[1])
    return (
        reinterpret(front[0], np.int32),
        reinterpret(front[1], np.int32),
        reinterpret(back[0], np.int32),
        reinterpret(back[1], np.int32),
    )


@borrowing_kernel
def _store_halves(out: np.ndarray, to: int, words: Any, step: int) -> None:
    for number in range(4):
        store(out, to + number * step, pick(words[number], _FRONT))
    for number in range(4):
        store(out, to + (4 + number) * step, pick(words[number], _BACK))


@borrowing_kernel
def store_words(out: np.ndarray, to: int, words: Any) -> None:
    """Write the 128 bytes of four vectors that are ordered as `words_of` gives them."""
    _store_halves(out, to, words, 16)


@borrowing_kernel
def _without_fourths(words: Any) -> Any:
    return reinterpret(pick(reinterpret(words, np.uint8), _WITHOUT_FOURTHS), np.int32)


@borrowing_kernel
def store_triples(out: np.ndarray, to: int, words: Any) -> None:
    """Write the lowest three bytes of each of those words, and four more bytes of no meaning."""
    a, b, c, d = words
    triples = _without_fourths(a), _without_fourths(b), _without_fourths(c), _without_fourths(d)
    _store_halves(out, to, triples, 12)
