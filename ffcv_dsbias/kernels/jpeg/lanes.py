"""Reads a scan's Huffman symbols at several places at once.

Each symbol says where the next one starts, so a single reader spends its time waiting. Here several
readers, the lanes, start at even distances on a guess that an MCU starts there, and take turns. A
wrong guess reads nonsense, but soon falls into step with the true symbols. The lane before it finds
that place by reading on until both have the same position and context, after which they must
agree. So the result is exact. The idea is Klein and Wiseman's, from "Parallel Huffman decoding
with applications to JPEG files" (2003).

Each symbol becomes a token: `coefficient << 16 | zigzag index << 4 | whether it ends its block`.
Indices are cast to uint64 so that Numba does not check them for being negative.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import as_int, borrowing_kernel, inline_kernel, kernel
from ..native import copy_bytes, rarely
from ..simd import equal_mask, load, lowest_bit, splat, store
from .codes import FAST_BITS, INDEX_AT, SIZE_AT, WRONG, Codes
from .scan import bits_at

GAP = 2
"""The bytes of ones that stand for a marker. No code has 16 ones, so a reader notices them."""
_MARKER = 128 + WRONG  # a zigzag index that no symbol reaches
MARKER_TOKEN = _MARKER << 4 | 1
WRONG_BIT = WRONG << 4
"""It is set in the token of a marker, and of any symbol that a sound file cannot have."""
_LANES = 6  # `_take_turns` has a line for each
_STEPS = 64  # that each lane takes before its symbols are made into tokens
_SYMBOLS_AT = _LANES * _STEPS  # in the scratch array, after their bits
_SPARE_SHARE = 0.02  # of a scan, which the lanes read beyond where its blocks are expected to end
_FEWEST_BYTES = 4096  # for the lanes to share, if the scan has so many. Fewer may never meet.
_FEWEST_BITS = 2  # of a symbol, on average. Only a blank image has fewer.


class _Scan(NamedTuple):
    clean: np.ndarray
    starts: np.ndarray
    codes: Codes


class _Lanes(NamedTuple):
    """What the lanes have read. Each has an equal share of `tokens`."""

    tokens: np.ndarray
    stretches: np.ndarray  # the start and the stop of each one's tokens
    borders: np.ndarray  # the position at which each began, and then where the last may stop
    last_states: np.ndarray  # the position and the context of each at its stop


@borrowing_kernel
def _count_up_to(rising: np.ndarray, value: int) -> int:
    """Return how many of some sorted numbers are at most `value`, but never all of them."""
    count = 0
    unknown = len(rising)
    while unknown > 1:
        half = unknown >> 1
        count += half * (rising[np.uint64(count + half - 1)] <= value)
        unknown -= half
    return count


@borrowing_kernel
def _where_no_code_fits(position: int, context: int, ahead: int, starts: np.ndarray) -> Any:
    """Return the next position, and the symbol: a marker if an MCU ends at one, or else wrong."""
    after_gap = ((position + 7) >> 3) + GAP
    if ahead == 0xFFFF and starts[_count_up_to(starts, after_gap - 1)] == after_gap:
        return after_gap * 8, (WRONG if context else _MARKER) << INDEX_AT
    return min(position + 1, starts[-1] * 8), WRONG << INDEX_AT


@borrowing_kernel
def _read(scan: _Scan, position: int, context: int) -> Any:
    """Return the next position and context, then the 32 bits here, and their entry + context."""
    codes = scan.codes
    bits = as_int(bits_at(scan.clean, position) >> np.uint64(32))
    table_at = context & 0xFFFF
    entry = as_int(codes.fast[np.uint64(table_at + (bits >> (32 - FAST_BITS)))])
    if rarely(entry == 0):
        table = table_at >> FAST_BITS
        entry = as_int(codes.entries[table, _count_up_to(codes.limits[table], bits >> 16)])
        if not entry:
            position, symbol = _where_no_code_fits(position, context, bits >> 16, scan.starts)
            return position, 0, bits, symbol
    symbol = context + entry
    context = as_int(codes.contexts[np.uint64(symbol >> INDEX_AT)])
    return position + (entry & 255), context, bits, symbol


@borrowing_kernel
def _tokens_of(bits: Any, symbols: Any) -> Any:
    """Return 16 tokens, from vectors of the last two things that `_read` returns."""
    one = splat(np.int32(1), 16)
    length = symbols & 31
    size = (symbols >> SIZE_AT) & 15
    mask = (one << size) - 1
    raw = (bits >> ((one * 32 - length) & 31)) & mask
    is_negative = (raw * 2 - mask) >> 31  # as the lower half of the raw values are
    index = (symbols >> INDEX_AT) & 255
    ends_block = ((one * 62 - index) >> 31) & 1
    return (raw - (mask & is_negative)) << 16 | index << 4 | ends_block


@borrowing_kernel
def _read_into(scan: _Scan, position: int, context: int, tokens: np.ndarray, to: int) -> Any:
    """Read one symbol into 16 tokens from `to`, and return the next position and context."""
    position, context, bits, symbol = _read(scan, position, context)
    store(tokens, to, _tokens_of(splat(np.int32(bits), 16), splat(np.int32(symbol), 16)))
    return position, context


@borrowing_kernel
def _step(scan: _Scan, states: np.ndarray, lane: int, scratch: np.ndarray, step: int) -> None:
    """Move a lane on by one symbol, and keep in `scratch` what its token needs."""
    position, context, bits, symbol = _read(scan, states[2 * lane], states[2 * lane + 1])
    states[2 * lane] = position
    states[2 * lane + 1] = context
    scratch[lane * _STEPS + step] = bits
    scratch[_SYMBOLS_AT + lane * _STEPS + step] = symbol


@borrowing_kernel
def _take_turns(
    scan: _Scan, states: np.ndarray, scratch: np.ndarray, tokens: np.ndarray, done: int
) -> None:
    """Move each lane on by _STEPS symbols, and put their tokens after the `done` that it has."""
    for step in range(_STEPS):  # a loop over the lanes would not be unrolled, and is slower
        _step(scan, states, 0, scratch, step)
        _step(scan, states, 1, scratch, step)
        _step(scan, states, 2, scratch, step)
        _step(scan, states, 3, scratch, step)
        _step(scan, states, 4, scratch, step)
        _step(scan, states, 5, scratch, step)
    room = len(tokens) // _LANES
    for lane in range(_LANES):
        for step in range(0, _STEPS, 16):
            at = lane * _STEPS + step
            made = _tokens_of(load(scratch, at, 16), load(scratch, _SYMBOLS_AT + at, 16))
            store(tokens, lane * room + done + step, made)


@inline_kernel
def _read_to_borders(scan: _Scan, lanes: _Lanes) -> bool:
    """Read until each lane has crossed into the next. Return False if the room runs out."""
    room = len(lanes.tokens) // _LANES
    scratch = np.empty(2 * _LANES * _STEPS, np.int32)
    states = np.zeros(2 * _LANES, np.int64)  # each lane's position and context
    for lane in range(_LANES):
        states[2 * lane] = lanes.borders[lane]
    unfinished = _LANES
    for done in range(0, room - _STEPS, _STEPS):
        _take_turns(scan, states, scratch, lanes.tokens, done)
        for lane in range(_LANES):
            if not lanes.stretches[lane, 1] and states[2 * lane] >= lanes.borders[lane + 1]:
                lanes.stretches[lane, 1] = lane * room + done + _STEPS
                lanes.last_states[lane, 0] = states[2 * lane]
                lanes.last_states[lane, 1] = states[2 * lane + 1]
                unfinished -= 1
        if not unfinished:
            return True
    return False


@borrowing_kernel
def _join(scan: _Scan, lanes: _Lanes, lane: int) -> bool:
    """Read on from the lane before until it meets this one, and return whether it does.

    This lane's start is read again meanwhile, to count the tokens that it drops.
    """
    position = lanes.last_states[lane - 1, 0]
    context = lanes.last_states[lane - 1, 1]
    guessed_position = lanes.borders[lane]
    guessed_context = 0
    first = lane * (len(lanes.tokens) // _LANES)
    stop_before = lanes.stretches[lane - 1, 1]
    start = first
    while position != guessed_position or context != guessed_context:
        if stop_before + 16 > first or start == lanes.stretches[lane, 1]:
            return False
        if position < guessed_position:
            position, context = _read_into(scan, position, context, lanes.tokens, stop_before)
            stop_before += 1
        else:
            guessed_position, guessed_context, _, _ = _read(scan, guessed_position, guessed_context)
            start += 1
    lanes.stretches[lane - 1, 1] = stop_before
    lanes.stretches[lane, 0] = start
    return True


@borrowing_kernel
def _close_gaps(lanes: _Lanes) -> int:
    """Move the lanes' stretches of tokens together, and return their number."""
    end = 0
    for lane in range(_LANES):
        start, stop = lanes.stretches[lane, 0], lanes.stretches[lane, 1]
        copy_bytes(lanes.tokens, end, lanes.tokens, start, stop - start)
        end += stop - start
    return end


@borrowing_kernel
def _find_blocks(tokens: np.ndarray, end: int, firsts: np.ndarray, count: int) -> int:
    """Note where each block after the first starts. Return how many ended, or at least `count`."""
    found = 0
    for at in range(0, end, 64):
        ends = equal_mask(load(tokens, at, 64) & 1, 1)
        ends &= ~np.uint64(0) >> np.uint64(max(at + 64 - end, 0))
        while ends:
            found += 1
            firsts[np.uint64(found)] = at + lowest_bit(ends) + 1
            ends &= ends - np.uint64(1)
        if found >= count:
            break
    return found


@kernel
def read_blocks(
    clean: np.ndarray, starts: np.ndarray, codes: Codes, count: int, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens of a scan's first `count` blocks, and where each of those starts and ends.

    `clean` and `starts` are from `unstuff` with GAP, and a marker counts as a block. The lanes
    read the `share` of the scan that is expected to hold those blocks, and one reader takes any
    that remain. There are `count` + 1 places, or none if it gave up.
    """
    size = starts[-1]
    for at in range(size, size + 16):
        clean[at] = 0xFF  # which holds a lane at the end
    scan = _Scan(clean, starts, codes)
    room = size * 8 // _LANES // _FEWEST_BITS + 16 * _STEPS
    lanes = _Lanes(
        np.empty(_LANES * room + 64, np.int32)[:-64],
        np.zeros((_LANES, 2), np.int64),
        np.empty(_LANES + 1, np.int64),
        np.empty((_LANES, 2), np.int64),
    )
    expected = min(max(int(size * (share + _SPARE_SHARE)), _FEWEST_BYTES), size)
    for lane in range(_LANES + 1):
        lanes.borders[lane] = expected * lane // _LANES * 8
    tokens = lanes.tokens
    firsts = np.zeros(count + 65, np.int64)
    is_whole = _read_to_borders(scan, lanes)
    for lane in range(1, _LANES):
        is_whole = is_whole and _join(scan, lanes, lane)
    if not is_whole:
        return tokens, firsts[:0]

    end = _close_gaps(lanes)
    found = _find_blocks(tokens, end, firsts, count)
    position, context = lanes.last_states[-1, 0], lanes.last_states[-1, 1]
    while found < count:
        if end + 16 > len(tokens):
            return tokens, firsts[:0]
        position, context = _read_into(scan, position, context, tokens, end)
        end += 1
        if tokens[end - 1] & 1:
            found += 1
            firsts[found] = end
    return tokens, firsts[: count + 1]
