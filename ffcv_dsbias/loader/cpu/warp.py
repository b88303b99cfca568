"""RandAugment's geometry: Pillow's bicubic affine transform, in place, in float32."""

import numpy as np

from ...config.reference import FILL
from ...kernels.jit import inline_kernel, kernel
from ...kernels.native import allocate, copy_bytes
from ...kernels.simd import clip_to_byte, convert, load, multiply_add, pick, splat, store

Matrix = tuple[float, float, float, float, float, float]
"""(a, b, c, d, e, f), by which output (x, y) is read at (ax + by + c, dx + ey + f)."""

# The four taps' weights as cubics in the fractional position, highest power first. Pillow's
# transform uses a sharper cubic (a = -1) than its resize.
_CUBICS = np.array([[-1, 1, -1, 1], [2, -2, 1, -1], [-1, 0, 1, 0], [0, 1, 0, 0]], np.float32)
# The same for the 16 bytes that start at a pixel: four RGB pixels, then four unused bytes.
_BYTE_CUBICS = np.pad(_CUBICS.repeat(3, axis=1), ((0, 0), (0, 4)))
# Pillow truncates. Without this, float32 error would take a flat area one level down.
_NUDGE = np.float32(1e-3)
_MARGIN = 2


@inline_kernel
def _weight(tap: int, fraction: np.float32) -> np.float32:
    value = (_CUBICS[0, tap] * fraction + _CUBICS[1, tap]) * fraction + _CUBICS[2, tap]
    return value * fraction + _CUBICS[3, tap]


@kernel
def _with_margin(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a copy whose edge pixels are repeated, so that no tap needs clamping."""
    stride = (width + 2 * _MARGIN) * 3
    padded = allocate((height + 2 * _MARGIN) * stride)
    for y in range(height + 2 * _MARGIN):
        row = min(max(y - _MARGIN, 0), height - 1) * width * 3
        to = y * stride
        copy_bytes(padded, to + _MARGIN * 3, image, row, width * 3)
        for x in range(_MARGIN):
            copy_bytes(padded, to + x * 3, image, row, 3)
            copy_bytes(padded, to + stride - 3 - x * 3, image, row + width * 3 - 3, 3)
    return padded


@kernel
def _shifted_row(
    padded: np.ndarray, stride: int, x: float, y: float, count: int, out: np.ndarray
) -> None:
    """Interpolate `count` pixels from (x, y) rightwards, where one of x and y is whole.

    They share their weights, so this is a 4-tap filter on whole vectors.
    """
    corner = int(y) * stride + int(x) * 3
    if y % 1 == 0:
        fraction = np.float32(x % 1)
        step = 3
    else:
        fraction = np.float32(y % 1)
        step = stride
    weights = (
        _weight(0, fraction),
        _weight(1, fraction),
        _weight(2, fraction),
        _weight(3, fraction),
    )
    for at in range(0, count * 3, 32):
        total = splat(np.float32(0), 32)
        for tap in range(4):
            pixels = convert(load(padded, corner + at + (tap - 1) * step, 32), np.float32)
            total = multiply_add(pixels, weights[tap], total)
        store(out, at, total)


@kernel
def _slanted_row(
    padded: np.ndarray,
    stride: int,
    start: tuple[float, float],
    step: tuple[float, float],
    corners: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Interpolate `len(corners)` pixels along any line.

    `corners` and `weights` are scratch. For each pixel they get the first byte of its 4 x 4 taps,
    the weights of those four rows, and then its fractional position across.
    """
    # Kept apart from the loop below, this one is vectorised by LLVM.
    for i in range(len(corners)):
        x, y = start[0] + step[0] * i, start[1] + step[1] * i
        column, row = np.floor(x), np.floor(y)
        corners[i] = np.int32((row - 1) * stride + (column - 1) * 3)
        down = np.float32(y - row)
        weights[4, i] = x - column
        weights[0, i], weights[1, i] = _weight(0, down), _weight(1, down)
        weights[2, i], weights[3, i] = _weight(2, down), _weight(3, down)
    cubed = load(_BYTE_CUBICS, 0, 16)
    squared = load(_BYTE_CUBICS, 16, 16)
    linear = load(_BYTE_CUBICS, 32, 16)
    constant = load(_BYTE_CUBICS, 48, 16)
    for i in range(len(corners)):
        total = convert(load(padded, corners[i], 16), np.float32) * weights[0, i]
        for tap in range(1, 4):
            pixels = convert(load(padded, corners[i] + tap * stride, 16), np.float32)
            total = multiply_add(pixels, weights[tap, i], total)
        across = multiply_add(cubed, weights[4, i], squared)
        across = multiply_add(multiply_add(across, weights[4, i], linear), weights[4, i], constant)
        total = total * across
        # Sum the four pixels, two at a time. Every fourth lane is padding.
        pairs = pick(total, "0 1 2 0 3 4 5 0") + pick(total, "6 7 8 0 9 10 11 0")
        store(out, i * 3, pick(pairs, "0 1 2 3") + pick(pairs, "4 5 6 7"))


@kernel
def warp(image: np.ndarray, width: int, height: int, matrix: Matrix) -> None:
    """Transform an image's flat RGB bytes by a matrix. What comes from outside is FILL."""
    a, b, c, d, e, f = matrix
    padded = _with_margin(image, width, height)
    stride = (width + 2 * _MARGIN) * 3
    values = allocate(width * 12).view(np.float32)
    corners = np.empty(width, np.int32)
    weights = np.empty((5, width), np.float32)
    fill = np.empty(width * 3, np.uint8)
    for i in range(width * 3):
        fill[i] = FILL[i % 3]
    # Whether each row is only moved, sideways or else up or down.
    shifted = a == 1 and d == 0 and e == 1 and (f == 0 or b == c == 0)
    for y in range(height):
        # The pixels that come from inside the image form one run, from `first` to `stop`.
        first, stop = 0, width
        for from_left in (True, False):
            while first < stop:
                centre = (first if from_left else stop - 1) + 0.5
                inside_x = 0 <= a * centre + b * (y + 0.5) + c < width
                if inside_x and 0 <= d * centre + e * (y + 0.5) + f < height:
                    break
                if from_left:
                    first += 1
                else:
                    stop -= 1
        x_in = a * (first + 0.5) + b * (y + 0.5) + c - 0.5 + _MARGIN
        y_in = d * (first + 0.5) + e * (y + 0.5) + f - 0.5 + _MARGIN
        count = stop - first
        row = y * width * 3
        if shifted:
            _shifted_row(padded, stride, x_in, y_in, count, values)
        else:
            _slanted_row(padded, stride, (x_in, y_in), (a, d), corners[:count], weights, values)
        for at in range(0, count * 3, 32):  # the overrun is overwritten below, or by the next row
            levels = clip_to_byte(convert(load(values, at, 32) + _NUDGE, np.int32))
            store(image, row + first * 3 + at, convert(levels, np.uint8))
        copy_bytes(image, row, fill, 0, first * 3)
        copy_bytes(image, row + stop * 3, fill, 0, (width - stop) * 3)
