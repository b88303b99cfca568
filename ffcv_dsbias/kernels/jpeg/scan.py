"""A scan's bits, freed of the markers and stuffed zeros that a file has among them."""

import numpy as np

from ..jit import inline_kernel, kernel
from ..native import load_big_endian
from ..simd import equal_mask, load, lowest_bit, store
from .markers import END_OF_IMAGE, RESTART

LONGEST_MCU = 6 * 64 * 4
"""More bytes than any MCU can take, without its stuffed zeros."""


@kernel
def unstuff(jpeg: np.ndarray, scan: int, clean: np.ndarray, starts: np.ndarray, gap: int) -> bool:
    """Copy the scan to `clean`, and note where each restart interval starts.

    Each marker becomes `gap` bytes of ones, at most 2. Return whether the markers were those of
    `len(starts) - 1` intervals, in order.
    """
    starts[0] = 0
    count = 1
    at = scan
    end = 0
    while at < len(jpeg):
        chunk = load(jpeg, at, 64)
        store(clean, end, chunk)
        special = equal_mask(chunk, 0xFF)
        plain = lowest_bit(special)  # 64 if there is none
        at += plain
        end += plain
        if not special:
            continue
        if at + 1 >= len(jpeg):
            break
        marker = jpeg[at + 1]
        at += 2
        if marker == 0:
            end += 1
            continue
        clean[np.uint64(end + 1)] = 0xFF  # the marker's own first byte is before it
        end += gap
        starts[count] = end
        if count == len(starts) - 1:
            return marker == END_OF_IMAGE
        if marker != RESTART + ((count - 1) & 7):
            break
        count += 1
    return False


@inline_kernel
def bits_at(clean: np.ndarray, position: int) -> np.uint64:
    """Return a word that has the bits from `position` on at its top."""
    return load_big_endian(clean, position >> 3) << np.uint64(position & 7)
