"""From luma and chroma to RGB, with libjpeg's interpolation and rounding."""

from typing import Any

import numpy as np

from ..jit import borrowing_kernel, kernel
from ..native import allocate
from ..simd import (
    convert,
    load,
    pack_within,
    pick,
    reinterpret,
    splat,
    store,
    weigh_pairs,
    zip_within,
)
from .frame import Frame
from .words import IN_TURN, store_triples, store_words, words_of

# What libjpeg adds to an even pixel's chroma and to an odd one's, in sixteenths.
ROUNDING_420 = (8, 7)
_ROUNDING_422 = (4, 8)


@borrowing_kernel
def _chroma_pair(sums: np.ndarray, at: int, rounding: tuple[int, int]) -> Any:
    """Return chroma, centred on 0, for 16 even pixels and for the odd ones after them.

    `sums` is a row of chroma at half the width, times 4.
    """
    nearest = load(sums, at, 16) * 3 - (128 << 4)
    even = (nearest + load(sums, at - 1, 16) + rounding[0]) >> 4
    odd = (nearest + load(sums, at + 1, 16) + rounding[1]) >> 4
    return even, odd


@borrowing_kernel
def _even_and_odd(plane: np.ndarray, at: int, zero: int) -> Any:
    """Return 16 even bytes and the odd ones after them, as int16 less `zero`."""
    pairs = reinterpret(load(plane, at, 32), np.int16)
    return (pairs & 255) - zero, ((pairs >> 8) & 255) - zero


@borrowing_kernel
def _share_of(chroma: Any, factor: int) -> Any:
    """Return `(chroma * factor + 32768) >> 16`, in the form that stays within 16-bit lanes."""
    doubled = convert((convert(chroma + chroma, np.int32) * factor) >> 16, np.int16)
    return (doubled + 1) >> 1


@borrowing_kernel
def _rgb(luma: Any, cb: Any, cr: Any) -> Any:
    """Return red, green and blue before clipping. libjpeg's factors lack their whole parts here."""
    front, back = zip_within(cb, cr)
    front = (weigh_pairs(front, -22554, 18734) + 32768) >> 16
    back = (weigh_pairs(back, -22554, 18734) + 32768) >> 16
    return (
        luma + cr + _share_of(cr, 26345),
        luma - cr + pack_within(front, back, np.int16),
        luma + cb + cb + _share_of(cb, -14942),
    )


@borrowing_kernel
def _to_words(luma: Any, cb: Any, cr: Any) -> Any:
    """Return 32 pixels as RGBX words, from each component's even and odd pixels."""
    even = _rgb(luma[0], cb[0], cr[0])
    odd = _rgb(luma[1], cb[1], cr[1])
    red = pick(pack_within(even[0], odd[0], np.uint8), IN_TURN)
    green = pick(pack_within(even[1], odd[1], np.uint8), IN_TURN)
    blue = pick(pack_within(even[2], odd[2], np.uint8), IN_TURN)
    return words_of(red, green, blue, splat(np.uint8(255), 32))


@borrowing_kernel
def chroma_rows(y: int, height: int) -> tuple[int, int]:
    """Return the row of halved chroma that is nearest to a row of pixels, and the next nearest."""
    near = y >> 1
    far = near + (y & 1) * 2 - 1  # above an even row, and below an odd one
    return near, min(max(far, 0), (height - 1) // 2)


@borrowing_kernel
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


@borrowing_kernel
def rgb_words(
    planes: np.ndarray, luma_at: int, sums: np.ndarray, cb_at: int, cr_at: int, rounding: Any
) -> Any:
    """Return 32 pixels as words, from their luma and from chroma at half the width."""
    cb = _chroma_pair(sums, cb_at, rounding)
    cr = _chroma_pair(sums, cr_at, rounding)
    return _to_words(_even_and_odd(planes, luma_at, 0), cb, cr)


@kernel
def planes_to_rgb(
    planes: np.ndarray,
    stride: int,
    plane_size: int,
    frame: Frame,
    width: int,
    height: int,
    channels: int,
    out: np.ndarray,
) -> None:
    """Write RGB, or with 4 channels RGBX, from planes of this size. Rows overrun into the next."""
    half_width = (width + 1) // 2
    sums = allocate(half_width * 4 + 512).view(np.int16)
    cb_at = 32
    cr_at = 128 + half_width
    rounding = ROUNDING_420 if frame.high == 2 else _ROUNDING_422
    for y in range(height):
        row = y * stride
        if frame.wide == 2:
            near, far = chroma_rows(y, height) if frame.high == 2 else (y, y)
            for to, plane in ((cb_at, plane_size), (cr_at, 2 * plane_size)):
                interpolate_down(
                    planes, plane + near * stride, plane + far * stride, half_width, sums, to
                )
        for x in range(0, width, 32):
            if frame.wide == 2:
                half = x >> 1
                words = rgb_words(planes, row + x, sums, cb_at + half, cr_at + half, rounding)
            elif frame.channels == 3:
                cb = _even_and_odd(planes, plane_size + row + x, 128)
                cr = _even_and_odd(planes, 2 * plane_size + row + x, 128)
                words = _to_words(_even_and_odd(planes, row + x, 0), cb, cr)
            else:
                grey = load(planes, row + x, 32)
                words = words_of(grey, grey, grey, splat(np.uint8(255), 32))
            if channels == 4:
                store_words(out, (y * width + x) * 4, words)
            else:
                store_triples(out, (y * width + x) * 3, words)
