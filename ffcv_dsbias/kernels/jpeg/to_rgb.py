"""From luma and chroma to RGB, with libjpeg's interpolation and rounding."""

from typing import Any

import numpy as np

from ..jit import inline_kernel, kernel
from ..native import allocate
from ..simd import clip_to_byte, convert, load, reinterpret, store, zip_lanes
from .frame import Frame

# What libjpeg adds to an even pixel's chroma and to an odd one's, in sixteenths.
ROUNDING_420 = (8, 7)
_ROUNDING_422 = (4, 8)
_OPAQUE = -(1 << 24)  # a word whose highest byte is 255


@inline_kernel
def _chroma_pair(sums: np.ndarray, at: int, rounding: tuple[int, int]) -> Any:
    """Return chroma, centred on 0, for 16 even pixels and for the odd ones after them.

    `sums` is a row of chroma at half the width, times 4.
    """
    nearest = load(sums, at, 16) * 3 - (128 << 4)
    even = (nearest + load(sums, at - 1, 16) + rounding[0]) >> 4
    odd = (nearest + load(sums, at + 1, 16) + rounding[1]) >> 4
    return convert(even, np.int32), convert(odd, np.int32)


@inline_kernel
def _to_words(luma: Any, cb: Any, cr: Any) -> Any:
    """Return 16 pixels, each as a word with red in its lowest byte."""
    # libjpeg's factors less their whole parts, as 16-bit factors multiply faster.
    red = luma + cr + ((cr * 26345 + 32768) >> 16)
    green = luma - cr + ((cr * 18734 + cb * -22554 + 32768) >> 16)
    blue = luma + cb + cb + ((cb * -14942 + 32768) >> 16)
    return clip_to_byte(red) | (clip_to_byte(green) << 8) | (clip_to_byte(blue) << 16)


@inline_kernel
def chroma_rows(y: int, height: int) -> tuple[int, int]:
    """Return the row of halved chroma that is nearest to a row of pixels, and the next nearest."""
    near = y >> 1
    far = near + (y & 1) * 2 - 1  # above an even row, and below an odd one
    return near, min(max(far, 0), (height - 1) // 2)


@inline_kernel
def interpolate_down(
    planes: np.ndarray, near: int, far: int, count: int, sums: np.ndarray, to: int
) -> None:
    """Put 3 parts of one row and 1 of another into `sums`, and repeat the pixel at each end."""
    for x in range(0, count, 32):
        nearest = convert(load(planes, near + x, 32), np.int16)
        other = convert(load(planes, far + x, 32), np.int16)
        store(sums, to + x, nearest * 3 + other)
    sums[to - 1] = sums[to]
    sums[to + count] = sums[to + count - 1]


@inline_kernel
def rgb_words(
    planes: np.ndarray, luma_at: int, sums: np.ndarray, cb_at: int, cr_at: int, rounding: Any
) -> Any:
    """Return 32 pixels as words, from their luma and from chroma at half the width."""
    luma = convert(reinterpret(load(planes, luma_at, 32), np.uint16), np.int32)
    cb_even, cb_odd = _chroma_pair(sums, cb_at, rounding)
    cr_even, cr_odd = _chroma_pair(sums, cr_at, rounding)
    even = _to_words(luma & 255, cb_even, cr_even)
    odd = _to_words(luma >> 8, cb_odd, cr_odd)
    return zip_lanes(even, odd)


@kernel
def planes_to_rgbx(
    planes: np.ndarray, stride: int, plane_size: int, frame: Frame, out: np.ndarray
) -> None:
    """Write RGBX from the planes of Y, Cb and Cr. A row's overrun is overwritten by the next."""
    width = frame.width
    height = frame.height
    half_width = (width + 1) // 2
    sums = allocate(half_width * 4 + 512).view(np.int16)
    cb_at = 32
    cr_at = 128 + half_width
    rounding = ROUNDING_420 if frame.high == 2 else _ROUNDING_422
    for y in range(height):
        row = y * stride
        if frame.wide == 1:
            for x in range(0, width, 16):
                luma = convert(load(planes, row + x, 16), np.int32)
                cb = convert(load(planes, plane_size + row + x, 16), np.int32) - 128
                cr = convert(load(planes, 2 * plane_size + row + x, 16), np.int32) - 128
                store(out, (y * width + x) * 4, _to_words(luma, cb, cr) | _OPAQUE)
            continue
        near, far = chroma_rows(y, height) if frame.high == 2 else (y, y)
        for to, plane in ((cb_at, plane_size), (cr_at, 2 * plane_size)):
            interpolate_down(
                planes, plane + near * stride, plane + far * stride, half_width, sums, to
            )
        for x in range(0, half_width, 16):
            words = rgb_words(planes, row + x * 2, sums, cb_at + x, cr_at + x, rounding)
            store(out, (y * width + x * 2) * 4, words | _OPAQUE)
