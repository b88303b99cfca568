"""The header that our writer's JPEGs share, and look-up tables for its Huffman codes."""

import io

import numpy as np
from PIL import Image

from ....kernels.jpeg.markers import BASELINE_FRAME, HUFFMAN_TABLE, QUANTISATION_TABLE, SCAN

FAST_BITS = 11
LONG_CODES = 0xFC00
"""Only codes that start with six ones have over 10 bits, so SLOW keeps 1 in 64 entries below."""
# Two special steps along the zigzag. Both lead out of the block.
END_OF_BLOCK = 128
INVALID = 64
QUARTERS = 4
"""In a step along the zigzag. One is 8 bytes of coefficients, which an address can scale by."""
_PAIR = np.dtype(
    [
        ("advance", "u2"),  # the step of both coefficients, and above it the bits of both
        ("to_first", "u1"),  # in quarters of a step
        ("to_second", "u1"),
        ("first", "i2"),
        ("second", "i2"),
    ],
    align=True,
)
_TOO_LONG = 32  # the length given to bits that start no code, so that they fit no table
_LUMA_THEN_CHROMA = [0x00, 0x10, 0x01, 0x11]  # the ids of the Huffman tables, DC before AC


def _read_template() -> tuple[bytes, dict[int, list[int]]]:
    """Return the header, and by marker where the content of each of its segments starts."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", subsampling="4:2:0", restart_marker_blocks=1)
    jpeg = file.getvalue()
    segments: dict[int, list[int]] = {}
    at = 2
    while SCAN not in segments:
        segments.setdefault(jpeg[at + 1], []).append(at + 4)
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return jpeg[:at], segments


def _codes(table: bytes) -> list[tuple[int, int, int, int]]:
    """Return each code as (code, its length, bits of value after it, step along the zigzag)."""
    is_ac = table[0] >> 4 == 1
    symbols = iter(table[17:])
    codes = []
    code = 0
    for length, count in enumerate(table[1:17], start=1):
        for _ in range(count):
            zeros, size = divmod(next(symbols), 16)
            if not is_ac:
                step = 0
            elif zeros == size == 0:
                step = END_OF_BLOCK
            else:
                step = zeros + 1
            codes.append((code, length, size, step))
            code += 1
        code *= 2
    return codes


def _one_code_table(table: bytes) -> np.ndarray:
    """Return, by the next 16 bits, `code's length | step << 8 | value's length << 16`."""
    entries = np.full(1 << 16, INVALID << 8, np.int64)
    for code, length, size, step in _codes(table):
        spare = 16 - length
        entries[code << spare : (code + 1) << spare] = length | step << 8 | size << 16
    return entries


def _two_code_table(one_code: np.ndarray) -> np.ndarray:
    """Return a `_PAIR` for each value of the next FAST_BITS bits.

    An entry for one coefficient repeats it as the second, and the end of a block is a zero in the
    next place. If not even one fits, the second lies beyond any block.
    """

    def read(ahead: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        entry = one_code[ahead & 0xFFFF]
        length = entry & 255
        size = entry >> 16
        raw = (ahead << length & 0xFFFF) >> (16 - size)
        value = np.where(raw < (1 << size) >> 1, raw - (1 << size) + 1, raw)
        return np.where(length > 0, length + size, _TOO_LONG), entry >> 8 & 255, value

    ahead = np.arange(1 << FAST_BITS) << (16 - FAST_BITS)
    bits, step, value = read(ahead)
    next_bits, next_step, next_value = read(ahead << bits)
    both_fit = (bits + next_bits <= FAST_BITS) & (step != END_OF_BLOCK)
    total_bits = np.where(both_fit, bits + next_bits, bits)
    total_step = np.where(both_fit, step + next_step, step)
    to_first = np.where(step == END_OF_BLOCK, 1, step)
    to_second = to_first + both_fit * np.where(next_step == END_OF_BLOCK, 1, next_step)
    entries = np.empty(len(ahead), _PAIR)
    entries["advance"] = total_step | total_bits << 8
    entries["to_first"] = to_first * QUARTERS
    entries["to_second"] = np.where(bits <= FAST_BITS, to_second * QUARTERS, 255)
    entries["first"] = value
    entries["second"] = np.where(both_fit, next_value, value)
    return entries


def _thinned(one_code: np.ndarray) -> np.ndarray:
    """Return a one-code table without the repeats of its short codes."""
    return np.concatenate([one_code[:LONG_CODES:64], one_code[LONG_CODES:]])


_header, _segments = _read_template()
_is_baseline = BASELINE_FRAME in _segments
_table_ids = [_header[at] for at in _segments[HUFFMAN_TABLE]]
USABLE = _is_baseline and _table_ids == _LUMA_THEN_CHROMA
"""Pillow built on another JPEG library may write another header. Then every image goes to the
engine's decoder."""

HEADER = np.frombuffer(_header, np.uint8)
# Luma's table and then chroma's. A header with one table has it for both.
QUANTISATION_AT = (_segments[QUANTISATION_TABLE][0] + 1, _segments[QUANTISATION_TABLE][-1] + 1)
FIXED = np.full(len(HEADER), 0xFF, np.uint8)
"""A mask of the header's bytes that are the same at every size and quality."""
for _at in _segments.get(BASELINE_FRAME, []):
    FIXED[_at + 1 : _at + 5] = 0  # the height and the width
for _at in QUANTISATION_AT:
    FIXED[_at : _at + 64] = 0

_tables = [_one_code_table(_header[at:]) for at in _segments[HUFFMAN_TABLE]]
FAST = np.stack([_two_code_table(table) for table in _tables[1::2]])
"""The two-code tables for luma AC and chroma AC."""
SLOW = np.stack([_thinned(table) for table in _tables]).astype(np.int32)
"""The one-code tables for luma DC, luma AC, chroma DC and chroma AC."""
