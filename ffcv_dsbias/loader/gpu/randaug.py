"""One RandAugment layer for a whole batch, each image with its own operation."""

import triton
import triton.language as tl

from ...config.reference import FILL
from ..plan import operations
from . import params as columns
from .pixels import blend, grey, read, to_byte

# A Triton kernel can read only those globals that are marked as constants.
_WIDTH = tl.constexpr(columns.WIDTH)
_FLIP = tl.constexpr(columns.FLIP)
_OPERATION = tl.constexpr(columns.OPERATION)
_ARGUMENT = tl.constexpr(columns.ARGUMENT)
_GEOMETRIC = tl.constexpr(columns.GEOMETRIC)
_MATRIX = tl.constexpr(columns.MATRIX)
_COLOUR = tl.constexpr(operations.COLOUR)
_SHARPNESS = tl.constexpr(operations.SHARPNESS)
_FILL_RED, _FILL_GREEN, _FILL_BLUE = map(tl.constexpr, FILL)


@triton.jit
def _weights(t: tl.tensor) -> tuple[tl.tensor, ...]:
    """Return four pixels' weights at `t` past the second, by Pillow's cubic for warps (a = -1)."""
    return ((2 - t) * t - 1) * t, (t - 2) * t * t + 1, ((1 - t) * t + 1) * t, (t - 1) * t * t


@triton.jit
def _warp(
    first: tl.tensor,
    step: tl.tensor,
    matrix: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    live: tl.tensor,
    out: tl.tensor,
    SIDE: tl.constexpr,
) -> None:
    """Write a block of a warped image. Its rows start at `first`, with `step` between pixels."""
    # In float64 like Pillow, or pixels on the image's outline would fall on its other side.
    across, down = x.to(tl.float64) + 0.5, y.to(tl.float64) + 0.5
    u = tl.load(matrix) * across + tl.load(matrix + 1) * down + tl.load(matrix + 2)
    v = tl.load(matrix + 3) * across + tl.load(matrix + 4) * down + tl.load(matrix + 5)
    inside = live & (u >= 0) & (u < SIDE) & (v >= 0) & (v < SIDE)
    left, top = tl.floor(u - 0.5), tl.floor(v - 0.5)
    in_row = _weights((u - 0.5 - left).to(tl.float32))
    in_column = _weights((v - 0.5 - top).to(tl.float32))
    # Pillow truncates. Without this start, float32 error would take a flat area one level down.
    red = tl.full(x.shape, 1e-3, tl.float32)
    green, blue = red, red
    for j in tl.static_range(4):
        row = tl.minimum(tl.maximum(top.to(tl.int32) + (j - 1), 0), SIDE - 1)
        for i in tl.static_range(4):
            column = tl.minimum(tl.maximum(left.to(tl.int32) + (i - 1), 0), SIDE - 1)
            at = first + row * (SIDE * 3) + column * step
            weight = in_row[i] * in_column[j]
            red += tl.load(at, mask=inside, other=0).to(tl.float32) * weight
            green += tl.load(at + 1, mask=inside, other=0).to(tl.float32) * weight
            blue += tl.load(at + 2, mask=inside, other=0).to(tl.float32) * weight
    tl.store(out, tl.where(inside, to_byte(red.to(tl.int32)), _FILL_RED), mask=live)
    tl.store(out + 1, tl.where(inside, to_byte(green.to(tl.int32)), _FILL_GREEN), mask=live)
    tl.store(out + 2, tl.where(inside, to_byte(blue.to(tl.int32)), _FILL_BLUE), mask=live)


@triton.jit
def _smooth(at: tl.tensor, level: tl.tensor, inner: tl.tensor, SIDE: tl.constexpr) -> tl.tensor:
    """Return the levels after Pillow's SMOOTH filter, which leaves the outermost pixels alone."""
    total = level * 4 + 6
    for j in tl.static_range(3):
        for i in tl.static_range(3):
            total += read(at + ((j - 1) * SIDE + (i - 1)) * 3, inner)
    return tl.where(inner, total // 13, level)


@triton.jit
def apply_layer(
    pixels: tl.tensor,
    params: tl.tensor,
    tables: tl.tensor,
    result: tl.tensor,
    SIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Write each slot's image to `result`, flipped and changed by its operation.

    There is a program for each slot and block of pixels, so that no program's threads diverge.
    """
    slot = tl.program_id(0).to(tl.int64)
    row = params + slot * _WIDTH
    operation = tl.load(row + _OPERATION).to(tl.int32)
    argument = tl.load(row + _ARGUMENT)
    geometric = tl.load(row + _GEOMETRIC) != 0
    flip = tl.load(row + _FLIP) != 0
    # The flip costs nothing: rows are read from their other end.
    first = pixels + slot * (SIDE * SIDE * 3) + tl.where(flip, SIDE * 3 - 3, 0)
    step = tl.where(flip, -3, 3)
    pixel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = pixel < SIDE * SIDE
    x, y = pixel % SIDE, pixel // SIDE
    at = first + y * (SIDE * 3) + x * step
    out = result + slot * (SIDE * SIDE * 3) + pixel * 3
    if geometric:
        _warp(first, step, row + _MATRIX, x, y, live, out, SIDE)
    elif operation == _COLOUR:
        luma = grey(at, live)
        for channel in tl.static_range(3):
            tl.store(out + channel, blend(luma, read(at + channel, live), argument), mask=live)
    elif operation == _SHARPNESS:
        inner = (x > 0) & (x < SIDE - 1) & (y > 0) & (y < SIDE - 1)
        for channel in tl.static_range(3):
            level = read(at + channel, live)
            smooth = _smooth(at + channel, level, inner, SIDE)
            tl.store(out + channel, blend(smooth, level, argument), mask=live)
    else:  # SKIP, and the operations of `make_tables`
        for channel in tl.static_range(3):
            entry = tables + (slot * 3 + channel) * 256 + read(at + channel, live)
            tl.store(out + channel, tl.load(entry), mask=live)
