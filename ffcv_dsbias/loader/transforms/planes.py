"""What the transforms share: images as C x H x W float32 planes, their statistics and filters.

Constants in these kernels are float32, since a Python float would make a loop twice as wide.
Rows and planes are taken by index: Numba forgets that those of a `for` loop are contiguous.
"""

import numpy as np

from ...kernels.jit import kernel
from ...kernels.simd import convert, load, maximum, minimum, multiply_add, splat, store

_LANES = 64


@kernel
def to_planes(image: np.ndarray) -> np.ndarray:
    """Return an H x W x C image of grey levels as planes from 0 to 1."""
    height, width, channels = image.shape
    levels = image.reshape(-1)
    planes = np.empty((channels, height * width), np.float32)
    scale = np.float32(1 / 255)
    if channels == 1:
        grey = planes[0]
        for i in range(len(grey)):
            grey[i] = np.float32(levels[i]) * scale
    else:
        red, green, blue = planes[0], planes[1], planes[2]
        for i in range(len(red)):
            red[i] = np.float32(levels[3 * i]) * scale
            green[i] = np.float32(levels[3 * i + 1]) * scale
            blue[i] = np.float32(levels[3 * i + 2]) * scale
    return planes.reshape(channels, height, width)


@kernel
def scale_and_shift(values: np.ndarray, scale: float, shift: float) -> None:
    """Replace each of an array's values by `value * scale + shift`."""
    flat = values.reshape(-1)
    factor = np.float32(scale)
    offset = np.float32(shift)
    for i in range(len(flat)):
        flat[i] = flat[i] * factor + offset


@kernel
def extremes(values: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest of a float32 array's values."""
    flat = values.reshape(-1)
    whole = len(flat) // _LANES * _LANES
    lows = highs = splat(flat[0], _LANES)
    for at in range(0, whole, _LANES):
        lows = minimum(lows, load(flat, at, _LANES))
        highs = maximum(highs, load(flat, at, _LANES))
    candidates = np.empty(2 * _LANES + len(flat) - whole, np.float32)
    store(candidates, 0, lows)
    store(candidates, _LANES, highs)
    candidates[2 * _LANES :] = flat[whole:]
    return candidates.min(), candidates.max()


@kernel
def _sums_about(flat: np.ndarray, centre: float) -> tuple[float, float]:
    """Return the sum of the values' differences from `centre`, and the sum of their squares."""
    whole = len(flat) // _LANES * _LANES
    totals = squares = splat(np.float32(0), _LANES)
    for at in range(0, whole, _LANES):
        differences = convert(load(flat, at, _LANES), np.float32) - centre
        totals = totals + differences
        squares = multiply_add(differences, differences, squares)
    lanes = np.empty((2, _LANES), np.float32)
    store(lanes, 0, totals)
    store(lanes, _LANES, squares)
    total, square = lanes.astype(np.float64).sum(axis=1)
    for value in flat[whole:]:
        total += value - centre
        square += (value - centre) ** 2
    return total, square


@kernel
def mean_and_std(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation of an array of bytes or of float32."""
    flat = values.reshape(-1)
    # Twice, since float32 squares lose a small variance unless they are taken about the mean.
    centre = np.float64(np.float32(_sums_about(flat, 0.0)[0] / len(flat)))
    total, square = _sums_about(flat, centre)
    rest = total / len(flat)
    return centre + rest, np.sqrt(max(square / len(flat) - rest**2, 0.0))


@kernel
def _weighted_sum(
    source: np.ndarray, start: int, step: int, weights: np.ndarray, out: np.ndarray, count: int
) -> None:
    """Set `out[i]` to the sum of `weights[k] * source[start + i + k * step]`, in whole vectors."""
    for i in range(0, count, _LANES):
        total = splat(np.float32(0), _LANES)
        for k in range(len(weights)):
            total = multiply_add(load(source, start + i + k * step, _LANES), weights[k], total)
        store(out, i, total)


@kernel
def convolve(planes: np.ndarray, down: np.ndarray, across: np.ndarray, repeat_edges: bool) -> None:
    """Filter each plane in place, with an odd number of float32 weights each way.

    Beyond a plane lie zeros, or with `repeat_edges` its nearest pixels.
    """
    _, height, width = planes.shape
    above = len(down) // 2
    left = len(across) // 2
    stride = (width + _LANES - 1) // _LANES * _LANES
    line = np.zeros(stride + 2 * left, np.float32)
    result = np.empty(stride, np.float32)
    rows = np.empty((height + 2 * above, stride), np.float32)  # filtered across
    for channel in range(len(planes)):
        plane = planes[channel]
        for y in range(height):
            copy(plane[y], line[left : left + width])
            if repeat_edges:
                line[:left] = plane[y, 0]
                line[left + width :] = plane[y, width - 1]
            _weighted_sum(line, 0, 1, across, rows[above + y], width)
        for y in range(above):
            for outside, edge in ((y, above), (above + height + y, above + height - 1)):
                if repeat_edges:
                    copy(rows[edge], rows[outside])
                else:
                    rows[outside] = 0
        for y in range(height):
            _weighted_sum(rows, y * stride, stride, down, result, width)
            copy(result, plane[y])


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill a flat array from the start of another. Numba's slice assignment is far slower."""
    for i in range(len(target)):
        target[i] = source[i]
