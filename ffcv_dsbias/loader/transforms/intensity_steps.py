"""MONAI's intensity transforms as kernels, which hold no GIL. The tests hold each to MONAI's.

Each changes C x H x W float32 planes in place.
"""

import math

import numpy as np
from scipy.special import ndtri

from ...kernels.jit import inline_kernel, kernel
from ...kernels.power import power_of_fraction
from ..plan.rng import random_bits, shuffle, uniform
from .planes import convolve, copy, extremes, mean_and_std, scale_and_shift

# The normal distribution's quantiles. A look-up is ten times as fast as the Box-Muller method.
_NORMAL_BITS = 16
_NORMALS = ndtri((np.arange(1 << _NORMAL_BITS) + 0.5) / (1 << _NORMAL_BITS)).astype(np.float32)
_SAVITZKY_GOLAY = np.array([-3, 12, 17, 12, -3], np.float32) / 35  # a parabola through 5 points
_GAUSSIAN_REACH = 4.0
_LEAST_RANGE = 1e-7


@kernel
def add_noise(planes: np.ndarray, std: float, generator: np.ndarray) -> None:
    """Add Gaussian noise."""
    flat = planes.reshape(-1)
    words = np.empty(len(flat) // 4 + 1, np.uint64)
    for i in range(len(words)):
        words[i] = random_bits(generator)
    quantiles = words.view(np.uint16)
    scale = np.float32(std)
    for i in range(len(flat)):
        flat[i] += scale * _NORMALS[quantiles[i]]


@kernel
def shift_by_std(planes: np.ndarray, factor: float) -> None:
    """Add a multiple of the image's standard deviation."""
    scale_and_shift(planes, 1.0, factor * mean_and_std(planes)[1])


@kernel
def scale_about_mean(planes: np.ndarray, factor: float) -> None:
    """Scale the differences from the image's mean."""
    scale_and_shift(planes, factor, (1 - factor) * mean_and_std(planes)[0])


@kernel
def adjust_gamma(planes: np.ndarray, gamma: float) -> None:
    """Raise each level's place in the image's range to a power."""
    flat = planes.reshape(-1)
    least, greatest = extremes(flat)
    low = np.float32(least)
    span = np.float32(greatest - least)
    shrink = np.float32(1 / (span + _LEAST_RANGE))
    exponent = np.float32(gamma)
    for i in range(len(flat)):
        flat[i] = power_of_fraction((flat[i] - low) * shrink, exponent) * span + low


@kernel
def savitzky_golay(planes: np.ndarray) -> None:
    """Smooth down the columns only, as MONAI does by default."""
    convolve(planes, _SAVITZKY_GOLAY, np.ones(1, np.float32), False)


@kernel
def _gaussian(sigma: float) -> np.ndarray:
    """Return the Gaussian's integral over each pixel."""
    reach = int(max(sigma * _GAUSSIAN_REACH, 0.5) + 0.5)
    scale = 1 / (sigma * math.sqrt(2))
    weights = np.empty(2 * reach + 1, np.float32)
    for x in range(-reach, reach + 1):
        weights[reach + x] = (math.erf(scale * (x + 0.5)) - math.erf(scale * (x - 0.5))) / 2
    return weights


@kernel
def gaussian_smooth(planes: np.ndarray, sigma_down: float, sigma_across: float) -> None:
    """Blur, with black beyond the image."""
    convolve(planes, _gaussian(sigma_down), _gaussian(sigma_across), False)


@kernel
def gaussian_sharpen(
    planes: np.ndarray, first: tuple[float, float], second: tuple[float, float], alpha: float
) -> None:
    """Blur by the `first` sigmas, and add `alpha` times what the `second` would take away."""
    gaussian_smooth(planes, *first)
    softer = planes.copy()
    gaussian_smooth(softer, *second)
    flat = planes.reshape(-1)
    flat_softer = softer.reshape(-1)
    gain = np.float32(alpha)
    for i in range(len(flat)):
        flat[i] += gain * (flat[i] - flat_softer[i])


@inline_kernel
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def median_smooth(planes: np.ndarray) -> None:
    """Take the median of each 3 x 3 pixels, with the edges repeated.

    Once each column of three is sorted, it is the middle one of the greatest low, the middle
    middle and the least high.
    """
    _, height, width = planes.shape
    sorted_columns = np.empty((3, width + 2), np.float32)
    lows, middles, highs = sorted_columns[0], sorted_columns[1], sorted_columns[2]
    before = np.empty((height, width), np.float32)
    for channel in range(len(planes)):
        plane = planes[channel]
        copy(plane.reshape(-1), before.reshape(-1))
        for y in range(height):
            above, here, below = before[max(y - 1, 0)], before[y], before[min(y + 1, height - 1)]
            for x in range(width):
                lows[x + 1] = min(above[x], here[x], below[x])
                middles[x + 1] = _middle(above[x], here[x], below[x])
                highs[x + 1] = max(above[x], here[x], below[x])
            for row in sorted_columns:
                row[0] = row[1]
                row[width + 1] = row[width]
            out = plane[y]
            for x in range(width):
                low = max(lows[x], lows[x + 1], lows[x + 2])
                middle = _middle(middles[x], middles[x + 1], middles[x + 2])
                high = min(highs[x], highs[x + 1], highs[x + 2])
                out[x] = _middle(low, middle, high)


@kernel
def shift_histogram(planes: np.ndarray, points: np.ndarray) -> None:
    """Move evenly spaced levels to `points`, which are shares of the range, and interpolate."""
    flat = planes.reshape(-1)
    least, greatest = extremes(flat)
    if least == greatest:
        return
    levels = (least + points * (greatest - least)).astype(np.float32)
    last = np.uint32(len(points) - 2)
    low = np.float32(least)
    scale = np.float32((len(points) - 1) / (greatest - least))
    for i in range(len(flat)):
        place = (flat[i] - low) * scale
        start = min(np.uint32(place), last)
        rise = levels[start + 1] - levels[start]
        flat[i] = levels[start] + (place - np.float32(start)) * rise


@kernel
def fill_holes(planes: np.ndarray, corners: np.ndarray, side: int, generator: np.ndarray) -> None:
    """Fill squares, given by their top and left, with uniform noise over the image's range."""
    least, greatest = extremes(planes)
    for top, left in corners:
        for plane in planes:
            for y in range(top, top + side):
                for x in range(left, left + side):
                    plane[y, x] = least + (greatest - least) * uniform(generator)


@kernel
def shuffle_holes(
    planes: np.ndarray, corners: np.ndarray, side: int, generator: np.ndarray
) -> None:
    """Shuffle the pixels within squares, in each plane by itself."""
    pixels = np.empty((side, side), np.float32)
    for top, left in corners:
        for plane in planes:
            for y in range(side):
                copy(plane[top + y, left:], pixels[y])
            shuffle(generator, pixels.reshape(-1), 0, pixels.size)
            for y in range(side):
                copy(pixels[y], plane[top + y, left : left + side])
