"""Decodes the JPEGs that our writer makes, to exactly the pixels that libjpeg-turbo gives.

It handles one header only (baseline, 4:2:0, the standard Huffman codes, a marker after each MCU),
which lets it read a code and its value in one look-up, read many MCUs side by side, and transform
16 blocks at once. At the first thing that it does not expect it declines, and the decoder for
ordinary JPEGs takes the image. docs/measurements.md compares it with libjpeg-turbo.
"""

import numpy as np

from ....kernels.jit import as_int, inline_kernel, kernel
from ....kernels.jpeg.idct import GROUP_COEFFICIENTS, GROUP_WIDTH, inverse_dct, step_vectors
from ....kernels.jpeg.scan import LONGEST_MCU, unstuff
from ....kernels.jpeg.to_rgb import ROUNDING_420, chroma_rows, interpolate_down, rgb_words
from ....kernels.jpeg.words import store_triples
from ....kernels.native import allocate, copy_bytes
from ....kernels.simd import splat, store
from .entropy import decode_rows
from .template import FIXED, HEADER, QUANTISATION_AT, USABLE

_MCUS_AT_ONCE = 96  # enough to keep the queue of blocks long, and few enough for the cache


@kernel
def _has_our_header(jpeg: np.ndarray) -> bool:
    if not USABLE or len(jpeg) <= len(HEADER):
        return False
    differences = 0
    for i in range(len(HEADER)):
        differences |= as_int((jpeg[i] ^ HEADER[i]) & FIXED[i])
    return differences == 0


@inline_kernel
def _luma_row(y: int, stride: int, mcus: int) -> int:
    """Return where a row's luma starts. A strip has its MCUs' upper blocks and then the lower."""
    return ((y >> 4) * 8 + (y & 7)) * stride + (y >> 3 & 1) * mcus * 16


@kernel
def _to_rgb(
    strips: np.ndarray, stride: int, chroma_at: int, width: int, height: int, out: np.ndarray
) -> None:
    """Interpolate the chroma (3 parts nearest, 1 part next, each way) and convert the colours."""
    mcus = (width + 15) // 16
    half_width = (width + 1) // 2
    # One row of each chroma, interpolated downwards, with room on either side.
    sums = allocate(mcus * 32 + 256).view(np.int16)
    cb_at = 32
    cr_at = 96 + mcus * 8
    for y in range(height):
        near, far = chroma_rows(y, height)
        for to, source in ((cb_at, chroma_at), (cr_at, chroma_at + mcus * 8)):
            interpolate_down(
                strips, near * stride + source, far * stride + source, half_width, sums, to
            )
        luma_at = _luma_row(y, stride, mcus)
        for x in range(0, half_width, 16):  # the overrun is overwritten by the next row
            words = rgb_words(strips, luma_at + x * 2, sums, cb_at + x, cr_at + x, ROUNDING_420)
            store_triples(out, (y * width + x * 2) * 3, words)


@kernel
def _to_grey(strips: np.ndarray, stride: int, width: int, height: int, out: np.ndarray) -> None:
    mcus = (width + 15) // 16
    for y in range(height):
        copy_bytes(out, y * width, strips, _luma_row(y, stride, mcus), width)


@kernel
def decode(jpeg: np.ndarray, width: int, height: int, out: np.ndarray, channels: int) -> bool:
    """Write flat bytes to `out`, or return False. Both arrays need SLACK bytes behind them.

    `channels` is 3 for RGB. With 1 it writes the luma alone, and declines an image with any colour.
    """
    if width <= 4 or not _has_our_header(jpeg):  # libjpeg does not interpolate so narrow a chroma
        return False
    across, down = (width + 15) // 16, (height + 15) // 16
    clean = allocate(len(jpeg) + LONGEST_MCU)
    starts = np.empty(across * down + 1, np.int64)
    if not unstuff(jpeg, len(HEADER), clean, starts, gap=0):
        return False

    # Each row of MCUs becomes a strip 8 pixels high, with its blocks side by side.
    luma_groups = (across * 4 + 15) // 16
    is_grey = channels == 1
    groups = luma_groups if is_grey else luma_groups + (across * 2 + 15) // 16
    stride = groups * GROUP_WIDTH
    strips = allocate(down * 8 * stride)
    row_size = groups * GROUP_COEFFICIENTS
    rows_at_once = min(max(_MCUS_AT_ONCE // across, 1), down)
    coefficients = allocate(rows_at_once * row_size * 2).view(np.int16)
    scratch = allocate(GROUP_COEFFICIENTS * 2).view(np.int16)
    for at in range(0, rows_at_once * row_size, 64):
        store(coefficients, at, splat(np.int16(0), 64))
    luma_steps = step_vectors(jpeg[QUANTISATION_AT[0] :][:64])
    chroma_steps = step_vectors(jpeg[QUANTISATION_AT[1] :][:64])
    for top in range(0, down, rows_at_once):
        bottom = min(top + rows_at_once, down)
        mcus = starts[top * across : bottom * across + 1]
        if not decode_rows(clean, mcus, across, luma_groups * 16, row_size, is_grey, coefficients):
            return False
        for row in range(top, bottom):
            for group in range(groups):
                steps = luma_steps if group < luma_groups else chroma_steps
                to = row * 8 * stride + group * GROUP_WIDTH
                at = (row - top) * row_size + group * GROUP_COEFFICIENTS
                inverse_dct(coefficients, at, steps, scratch, strips, to, stride)
    if is_grey:
        _to_grey(strips, stride, width, height, out)
    else:
        _to_rgb(strips, stride, luma_groups * GROUP_WIDTH, width, height, out)
    return True
