"""From RGB to luma and halved chroma, with libjpeg's rounding and its way of filling the edges."""

from typing import Any

import numpy as np

from ..jit import borrowing_kernel, kernel
from ..native import copy_bytes
from ..simd import EVEN_LANES, ODD_LANES, convert, lane_list, load, pick, splat, store, zip_lanes
from .frame import Frame

_RGB_AS_WORDS = lane_list(3 * pixel + min(byte, 2) for pixel in range(16) for byte in range(4))
_CHROMA_OFFSET = (128 << 16) + 32767


@borrowing_kernel
def _load_row(pixels: np.ndarray, channels: int, width: int, y: int, words: np.ndarray) -> None:
    """Put a row into `words`, red lowest, and repeat its last pixel to a multiple of 32."""
    for x in range(0, width, 16):
        at = (y * width + x) * channels
        if channels == 4:
            store(words, x, load(pixels, at, 64))
        elif channels == 3:
            store(words, x, pick(load(pixels, at, 64), _RGB_AS_WORDS))
        else:
            store(words, x, convert(load(pixels, at, 16), np.int32) * 0x010101)
    store(words, width, splat(words[width - 1], 32))


@borrowing_kernel
def _ycbcr(words: Any) -> Any:
    red = words & 255
    green = (words >> 8) & 255
    blue = (words >> 16) & 255
    return (
        (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16,
        ((blue << 15) - red * 11059 - green * 21709 + _CHROMA_OFFSET) >> 16,
        ((red << 15) - green * 27439 - blue * 5329 + _CHROMA_OFFSET) >> 16,
    )


@borrowing_kernel
def _halved(upper: Any, lower: Any) -> Any:
    """Return the mean of each 2 x 2 pixels as bytes. Rounding goes down and up in turn."""
    sums = upper + lower
    rounding = zip_lanes(splat(np.int32(1), 8), splat(np.int32(2), 8))
    return convert((pick(sums, EVEN_LANES) + pick(sums, ODD_LANES) + rounding) >> 2, np.uint8)


@kernel
def rgb_to_strip(
    pixels: np.ndarray,
    channels: int,
    frame: Frame,
    top: int,
    words: np.ndarray,
    strip: np.ndarray,
    stride: int,
) -> None:
    """Convert 16 rows from `top` into 16 rows of luma, then 8 of Cb, then 8 of Cr.

    `words` has room for two rows that are `stride` + 32 long.
    """
    lower_words = words[stride + 32 :]
    for pair in range(8):
        y = top + 2 * pair
        luma_at = 2 * pair * stride
        cb_at = (16 + pair) * stride
        cr_at = (24 + pair) * stride
        if y >= frame.height:  # the last row of each is repeated
            for at in (luma_at, luma_at + stride, cb_at, cr_at):
                copy_bytes(strip, at, strip, at - stride, stride)
            continue
        _load_row(pixels, channels, frame.width, y, words)
        _load_row(pixels, channels, frame.width, min(y + 1, frame.height - 1), lower_words)
        for x in range(0, frame.width, 32):
            upper = _ycbcr(load(words, x, 32))
            lower = _ycbcr(load(lower_words, x, 32))
            store(strip, luma_at + x, convert(upper[0], np.uint8))
            store(strip, luma_at + stride + x, convert(lower[0], np.uint8))
            store(strip, cb_at + x // 2, _halved(upper[1], lower[1]))
            store(strip, cr_at + x // 2, _halved(upper[2], lower[2]))
