"""The operations that map each level to another, as a table for each image and channel."""

import triton
import triton.language as tl

from ..plan import operations
from . import params as columns
from .pixels import blend, grey, read, to_byte

# A Triton kernel can read only those globals that are marked as constants.
_WIDTH = tl.constexpr(columns.WIDTH)
_OPERATION = tl.constexpr(columns.OPERATION)
_ARGUMENT = tl.constexpr(columns.ARGUMENT)
_AUTO_CONTRAST = tl.constexpr(operations.AUTO_CONTRAST)
_EQUALIZE = tl.constexpr(operations.EQUALIZE)
_INVERT = tl.constexpr(operations.INVERT)
_POSTERIZE = tl.constexpr(operations.POSTERIZE)
_SOLARIZE = tl.constexpr(operations.SOLARIZE)
_SOLARIZE_ADD = tl.constexpr(operations.SOLARIZE_ADD)
_CONTRAST = tl.constexpr(operations.CONTRAST)
_BRIGHTNESS = tl.constexpr(operations.BRIGHTNESS)


@triton.jit
def _stretch(
    channel: tl.tensor, equalize: tl.tensor, COUNT: tl.constexpr, BLOCK: tl.constexpr
) -> tl.tensor:
    """Return a channel's table for Equalize or else AutoContrast, from its histogram."""
    level = tl.arange(0, 256)
    counts = tl.zeros((256,), tl.int32)
    for start in range(0, COUNT, BLOCK):
        pixel = start + tl.arange(0, BLOCK)
        counts += tl.histogram(read(channel + pixel * 3, pixel < COUNT), 256)
    counts -= tl.where(level == 0, tl.sum(counts) - COUNT, 0)  # the last block's padding
    low = tl.min(tl.where(counts > 0, level, 255))
    high = tl.max(tl.where(counts > 0, level, 0))
    step = (COUNT - tl.sum(tl.where(level == high, counts, 0))) // 255
    equalized = (step // 2 + tl.cumsum(counts, 0) - counts) // tl.maximum(step, 1)
    scale = tl.full((), 255, tl.float64) / tl.maximum(high - low, 1).to(tl.float64)
    spread = (level.to(tl.float64) * scale - low.to(tl.float64) * scale).to(tl.int32)
    unchanged = (low == high) | (equalize & (step == 0))
    return tl.where(unchanged, level, to_byte(tl.where(equalize, equalized, spread)))


@triton.jit
def _mean_grey(image: tl.tensor, COUNT: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    totals = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, COUNT, BLOCK):
        pixel = start + tl.arange(0, BLOCK)
        totals += grey(image + pixel * 3, pixel < COUNT)
    return ((2 * tl.sum(totals.to(tl.int64)) + COUNT) // (2 * COUNT)).to(tl.int32)


@triton.jit
def make_tables(
    pixels: tl.tensor, params: tl.tensor, tables: tl.tensor, SIDE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Write each slot's table for each channel, with a program for each.

    An operation with no branch here gets the identity. A kernel cannot raise, so it is the start-up
    check that catches one with no branch in `apply_layer` either.
    """
    slot = tl.program_id(0).to(tl.int64)
    channel = tl.program_id(1)
    image = pixels + slot * (SIDE * SIDE * 3)
    operation = tl.load(params + slot * _WIDTH + _OPERATION).to(tl.int32)
    argument = tl.load(params + slot * _WIDTH + _ARGUMENT)
    level = tl.arange(0, 256)
    integer = argument.to(tl.int32)
    value = level
    if (operation == _AUTO_CONTRAST) | (operation == _EQUALIZE):
        value = _stretch(image + channel, operation == _EQUALIZE, SIDE * SIDE, BLOCK)
    elif operation == _INVERT:
        value = 255 - level
    elif operation == _POSTERIZE:
        value = (level >> (8 - integer)) << (8 - integer)
    elif operation == _SOLARIZE:
        value = tl.where(level < integer, level, 255 - level)
    elif operation == _SOLARIZE_ADD:
        value = tl.where(level < 128, to_byte(level + integer), level)
    elif operation == _CONTRAST:
        value = blend(_mean_grey(image, SIDE * SIDE, BLOCK), level, argument)
    elif operation == _BRIGHTNESS:
        value = blend(level * 0, level, argument)
    tl.store(tables + (slot * 3 + channel) * 256 + level, value.to(tl.uint8))
