"""Look-up tables that read a scan one Huffman symbol at a time, with no branch on its kind.

A reader's *context* and a symbol's *entry* are 32-bit words that are meant to be added:

    bits    in an entry                        in a context
    0-7     the bits of the code and value
    8-15                                       where its table starts in `fast`
    16-19   the bits of the value alone
    20-27   the step along the zigzag          the zigzag index of the last coefficient
    28-30                                      the block of the MCU

The top 11 bits of their sum pick the next context from `contexts`.
"""

from typing import NamedTuple

import numpy as np

from ..jit import as_int, inline_kernel, kernel
from .frame import TABLE_BYTES

FAST_BITS = 11
SIZE_AT = 16
INDEX_AT = 20
WRONG = 64
"""This bit is set in a zigzag index that no sound file reaches. It is a wrong symbol's step."""
_LAST_STEP = 128 + 1  # out of the block. It writes a zero into the next place, which is zero.


class Codes(NamedTuple):
    """The tables of one scan. There are two for each component: DC and then AC."""

    fast: np.ndarray  # by table and the next FAST_BITS bits, an entry, or 0 for a longer code
    entries: np.ndarray  # [table, symbol], in the order of the codes, and 0 after them
    limits: np.ndarray  # [table, symbol]: the next 16 bits are below this for the symbol's code
    contexts: np.ndarray


@inline_kernel
def _ac_step(symbol: int) -> int:
    zeros, size = divmod(symbol, 16)
    if symbol == 0:
        return _LAST_STEP
    return zeros + 1 if size or zeros == 15 else WRONG


@inline_kernel
def _fill_table(table: np.ndarray, number: int, codes: Codes) -> bool:
    """Enter a file's Huffman table, and return whether it is usable."""
    is_ac = number % 2 == 1
    fast = codes.fast[number << FAST_BITS :]
    count = 0
    limit = 0
    for length in range(1, 17):
        for _ in range(table[length - 1]):
            first = limit
            limit += 1 << (16 - length)
            if limit > 0xFFFF:  # no code may be all ones
                return False
            if count == 255:  # the last entry must stay 0
                return False
            symbol = as_int(table[16 + count])
            if symbol > 15 and not is_ac:
                return False
            size = symbol & 15
            step = _ac_step(symbol) if is_ac else 0
            entry = (length + size) | size << SIZE_AT | step << INDEX_AT
            codes.entries[number, count] = entry
            codes.limits[number, count] = limit
            count += 1
            if length <= FAST_BITS:
                for ahead in range(first >> (16 - FAST_BITS), limit >> (16 - FAST_BITS)):
                    fast[np.uint64(ahead)] = entry
    return True


@inline_kernel
def _fill_contexts(components: np.ndarray, contexts: np.ndarray) -> None:
    for block in range(len(components)):
        following = (block + 1) % len(components)
        this_ac = (2 * components[block] + 1) << FAST_BITS
        next_dc = (2 * components[following]) << FAST_BITS
        for index in range(256):
            if index < 63:
                contexts[block * 256 + index] = (block * 256 + index) << INDEX_AT | this_ac
            else:
                contexts[block * 256 + index] = (following * 256) << INDEX_AT | next_dc


@kernel
def make_codes(huffman: np.ndarray, components: np.ndarray) -> tuple[Codes, bool]:
    """Return the tables for a scan, and whether they are sound.

    `huffman` has TABLE_BYTES for each table, and `components` says whose each block of an MCU is.
    """
    tables = len(huffman) // TABLE_BYTES
    codes = Codes(
        np.zeros(tables << FAST_BITS, np.uint32),
        np.zeros((tables, 256), np.uint32),
        np.full((tables, 256), 1 << 16, np.int32),
        np.empty(len(components) * 256, np.uint32),
    )
    is_sound = True
    for number in range(tables):
        is_sound &= _fill_table(huffman[number * TABLE_BYTES :], number, codes)
    _fill_contexts(components, codes.contexts)
    return codes, is_sound
