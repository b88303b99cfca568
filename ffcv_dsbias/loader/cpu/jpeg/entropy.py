"""From a scan's bytes to DCT coefficients."""

import numpy as np

from ....kernels.jit import as_int, inline_kernel, kernel
from ....kernels.jpeg.scan import LONGEST_MCU, bits_at
from .template import END_OF_BLOCK, FAST, FAST_BITS, LONG_CODES, QUARTERS, SLOW

# Rows of SLOW. Each one's AC table is the next row.
_LUMA_DC = 0
_CHROMA_DC = 2
_NO_CHROMA_BITS = 8  # two empty chroma blocks are this many zero bits
# A block that is being read is one word. From the lowest bit up, it has the zigzag index of its
# last coefficient (8 bits), its position in the scan (24), its MCU (10), and its place in `out`.
_POSITIONS = (1 << 24) - 1
_MCU_AT = 32
_MCUS = (1 << 10) - 1
_PLACE_AT = 42


@inline_kernel
def _one_coefficient(table: int, bits: np.uint64) -> tuple[int, int, int]:
    """Return the next coefficient's length in bits, its step along the zigzag, and its value."""
    ahead = as_int(bits >> np.uint64(48))
    entry = as_int(SLOW[table, np.uint64(max(ahead >> 6, ahead - LONG_CODES + (LONG_CODES >> 6)))])
    length = entry & 63
    size = entry >> 16
    raw = as_int((bits << np.uint64(length)) >> np.uint64(32)) >> (32 - size)
    # The lower half of the raw values stand for negative ones. A product, not an `if`, since no
    # processor can predict a sign.
    negative = raw < (1 << size) >> 1
    return length + size, entry >> 8 & 255, raw - negative * ((1 << size) - 1)


@inline_kernel
def _read_ac(
    clean: np.ndarray, table: int, queue: np.ndarray, count: int, ends: np.ndarray, out: np.ndarray
) -> bool:
    """Read the AC coefficients of the `count` blocks in `queue`, and note where each one ends.

    A block gets one look-up and then goes to the back of the queue, unless it is finished. So no
    look-up waits for the one before, and no branch depends on a block's length. Indices are cast to
    uint64 so that Numba does not check them for being negative.
    """
    fast = FAST[table >> 1]
    head = 0
    tail = count
    while head < tail:
        block = queue[np.uint64(head)]
        head += 1
        index = block & 255
        bits = bits_at(clean, block >> 8 & _POSITIONS)
        entry = fast[bits >> np.uint64(64 - FAST_BITS)]
        to = (block >> _PLACE_AT) + index * 16
        if index * QUARTERS + entry.to_second <= 63 * QUARTERS:
            out[np.uint64(to + entry.to_first * (16 // QUARTERS))] = entry.first
            out[np.uint64(to + entry.to_second * (16 // QUARTERS))] = entry.second
            block += entry.advance
        else:  # the code is too long for FAST, or the second belongs to the next block
            used, step, value = _one_coefficient(table + 1, bits)
            if step != END_OF_BLOCK:
                if index + step > 63:
                    return False
                out[np.uint64(to + step * 16)] = value
            block += step | used << 8
        ends[np.uint64(block >> _MCU_AT & _MCUS)] = block
        queue[np.uint64(tail)] = block
        tail += (block & 255) < 63
    return True


@kernel
def decode_rows(
    clean: np.ndarray,
    starts: np.ndarray,
    across: int,
    chroma_at: int,
    row_size: int,
    is_grey: bool,
    out: np.ndarray,
) -> bool:
    """Decode some rows of `across` MCUs into zeroed int16 memory, laid out for the inverse DCT.

    A row takes `row_size` values. Its blocks come in groups of 16, as [group, zigzag index, block].
    The upper luma blocks come first, then the lower ones, and from block `chroma_at` the blue and
    then the red ones. Return whether every MCU was valid, and with `is_grey` whether its chroma
    was all zeros.
    """
    count = len(starts) - 1
    if count > _MCUS or (starts[count] - starts[0] + LONGEST_MCU) * 8 > _POSITIONS:
        return False
    clean = clean[starts[0] :]
    ends = (starts[:count] - starts[0]) * 8 << 8
    levels = np.zeros(count, np.int64)  # each MCU's last DC value
    queue = np.empty(count * 64 + 1, np.int64)
    for part in range(4 if is_grey else 6):  # four luma blocks, then one of each chroma
        table = _LUMA_DC if part < 4 else _CHROMA_DC
        first = (part >> 1) * 2 * across + (part & 1)
        spacing = 2
        if part >= 4:
            first = chroma_at + (part - 4) * across
            spacing = 1
            levels[:] = 0
        for row in range(count // across):
            for column in range(across):
                mcu = np.uint64(row * across + column)
                position = ends[mcu] >> 8 & _POSITIONS
                used, step, difference = _one_coefficient(table, bits_at(clean, position))
                if step:
                    return False
                number = first + column * spacing
                to = row * row_size + (number >> 4) * 1024 + (number & 15)
                levels[mcu] += difference
                out[np.uint64(to)] = levels[mcu]
                queue[mcu] = (position + used) << 8 | as_int(mcu) << _MCU_AT | to << _PLACE_AT
        if not _read_ac(clean, table, queue, count, ends, out):
            return False
    for number in range(count):
        position = ends[number] >> 8 & _POSITIONS
        if is_grey:
            if bits_at(clean, position) >> np.uint64(64 - _NO_CHROMA_BITS):
                return False
            position += _NO_CHROMA_BITS
        if (position + 7) >> 3 != starts[number + 1] - starts[0]:
            return False
    return True
