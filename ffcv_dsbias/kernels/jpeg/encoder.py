"""Encodes the scan of a stored JPEG, to exactly the bytes that libjpeg-turbo gives.

It makes one kind only: baseline, 4:2:0, with a restart marker after each MCU.
"""

import numpy as np

from ..jit import as_int, borrowing_kernel, inline_kernel, kernel
from ..native import allocate, rarely, store_big_endian
from ..simd import equal_mask, load, lowest_bit, store
from .fdct import divisors_of, forward_dct
from .frame import TABLE_BYTES, Frame
from .idct import GROUP_COEFFICIENTS, GROUP_WIDTH
from .markers import END_OF_IMAGE, RESTART
from .scan import LONGEST_MCU
from .to_ycbcr import rgb_to_strip

_ROOM_FOR_AN_MCU = 16 * 16 * 2  # on average, which only noise at the highest qualities exceeds
_END_OF_BLOCK = 0x00
_SIXTEEN_ZEROS = 0xF0
_CHROMA_CODES = 2 * 256  # where they start, after the luma's for DC and for AC
_LARGEST = 2047  # of a coefficient, or of the difference of two


def _value_word(value: int) -> int:
    """Return `a value's bits in the file << 4 | their number`."""
    size = abs(value).bit_length()
    return (value - (value < 0)) % (1 << size) << 4 | size


_VALUES = np.array([_value_word(value) for value in range(-_LARGEST, _LARGEST + 1)], np.uint16)

# The latest bits, how many of them make no whole byte yet, and the number of whole bytes so far.
Bits = tuple[int, int, int]


@inline_kernel
def _codes_of(huffman: np.ndarray) -> np.ndarray:
    """Return, by table and symbol, `the code << size << 8 | the length of code and value`."""
    codes = np.zeros(4 * 256, np.int64)
    for number in range(4):
        table = huffman[number * TABLE_BYTES :]
        code = 0
        count = 0
        for length in range(1, 17):
            for _ in range(table[length - 1]):
                symbol = as_int(table[16 + count])
                size = symbol & 15
                codes[number * 256 + symbol] = code << size << 8 | (length + size)
                code += 1
                count += 1
            code *= 2
    return codes


@borrowing_kernel
def _put(bits: Bits, code: int, value: int, out: np.ndarray) -> Bits:
    """Append an entry of `_codes_of`, with the bits of its value."""
    latest, pending, end = bits
    latest = latest << (code & 63) | code >> 8 | value
    pending += code & 63
    store_big_endian(out, end, latest << (-pending & 63))
    return latest, pending & 7, end + (pending >> 3)


@borrowing_kernel
def _put_dc(bits: Bits, difference: int, codes: np.ndarray, out: np.ndarray) -> Bits:
    word = as_int(_VALUES[np.uint64(difference + _LARGEST)])
    return _put(bits, codes[np.uint64(word & 15)], word >> 4, out)


@borrowing_kernel
def _put_ac(bits: Bits, block: np.ndarray, codes: np.ndarray, out: np.ndarray) -> Bits:
    """Append the AC coefficients of a block from `forward_dct`."""
    remaining = ~equal_mask(load(block, 0, 64), 0) & ~np.uint64(1)
    previous = 0
    while remaining:
        index = lowest_bit(remaining)
        remaining &= remaining - np.uint64(1)
        zeros = index - previous - 1
        previous = index
        while rarely(zeros > 15):
            bits = _put(bits, codes[256 + _SIXTEEN_ZEROS], 0, out)
            zeros -= 16
        word = as_int(_VALUES[np.uint64(block[np.uint64(index)] + _LARGEST)])
        code = codes[np.uint64(256 + zeros * 16 + (word & 15))]
        bits = _put(bits, code, word >> 4, out)
    if previous < 63:
        bits = _put(bits, codes[256 + _END_OF_BLOCK], 0, out)
    return bits


@borrowing_kernel
def _put_mcu(
    blocks: np.ndarray, column: int, across: int, down: int, codes: np.ndarray, out: np.ndarray
) -> int:
    """Write an MCU's bytes and return their number. Its luma has `across` x `down` real blocks.

    `blocks` holds a row of MCUs: their upper luma blocks, the lower ones, and then each chroma's.
    """
    row_size = len(blocks) // 4
    bits = as_int(0), as_int(0), as_int(0)
    level = 0
    for part in range(4):
        if (part & 1) < across and (part >> 1) < down:
            block = blocks[(part >> 1) * row_size + (column * 2 + (part & 1)) * 64 :]
            bits = _put_dc(bits, block[0] - level, codes, out)
            bits = _put_ac(bits, block, codes, out)
            level = as_int(block[0])
        else:  # libjpeg fills an MCU with flat blocks at the level of the last
            bits = _put_dc(bits, 0, codes, out)
            bits = _put(bits, codes[256 + _END_OF_BLOCK], 0, out)
    for row in range(2, 4):
        block = blocks[row * row_size + column * 64 :]
        bits = _put_dc(bits, as_int(block[0]), codes[_CHROMA_CODES:], out)
        bits = _put_ac(bits, block, codes[_CHROMA_CODES:], out)
    return _put(bits, 7, 0x7F, out)[2]  # ones fill the last byte


@borrowing_kernel
def _stuff(plain: np.ndarray, count: int, out: np.ndarray, end: int) -> int:
    """Append `count` bytes to `out` with a zero after each 0xFF, and return its new end."""
    at = 0
    while at < count:
        chunk = load(plain, at, 64)
        store(out, end, chunk)
        run = min(lowest_bit(equal_mask(chunk, 0xFF)) + 1, 64, count - at)
        at += run
        end += run
        out[end] = 0
        end += plain[at - 1] == 0xFF
    return end


@kernel
def encode_scan(pixels: np.ndarray, channels: int, frame: Frame) -> np.ndarray:
    """Return all that follows the header, or nothing if that would be unusually long.

    `pixels` are grey, RGB or RGBX bytes, with SLACK behind them.
    """
    across = (frame.width + 15) // 16
    down = (frame.height + 15) // 16
    groups = (across * 2 + 15) // 16
    stride = groups * GROUP_WIDTH
    codes = _codes_of(frame.huffman)
    divisors = divisors_of(frame.steps)
    strip = allocate(32 * stride)
    strip[:] = 0
    words = allocate(2 * (stride + 32) * 4).view(np.int32)
    scratch = allocate(2 * GROUP_COEFFICIENTS * 2).view(np.int16)
    blocks = allocate(4 * groups * GROUP_COEFFICIENTS * 2).view(np.int16)
    blocks = blocks[: 4 * groups * GROUP_COEFFICIENTS]
    plain = allocate(LONGEST_MCU)
    room = across * down * _ROOM_FOR_AN_MCU
    out = allocate(room + 2 * LONGEST_MCU)
    end = 0
    for row in range(down):
        rgb_to_strip(pixels, channels, frame, row * 16, words, strip, stride)
        for block_row in range(4):
            table = 0 if block_row < 2 else 64
            for group in range(groups if block_row < 2 else (across + 15) // 16):
                rows = strip[block_row * 8 * stride + group * GROUP_WIDTH :]
                to = blocks[(block_row * groups + group) * GROUP_COEFFICIENTS :]
                forward_dct(rows, stride, divisors[table:], scratch, to)
        blocks_down = (frame.height + 7) // 8 - row * 2
        for column in range(across):
            if end > room:
                return out[:0]
            blocks_across = (frame.width + 7) // 8 - column * 2
            count = _put_mcu(blocks, column, blocks_across, blocks_down, codes, plain)
            end = _stuff(plain, count, out, end)
            out[end] = 0xFF
            out[end + 1] = RESTART + ((row * across + column) & 7)
            end += 2
    out[end - 1] = END_OF_IMAGE
    return out[:end]
