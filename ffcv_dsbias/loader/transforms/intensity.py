"""The chest X-ray study's 13 augmentations: which are taken, and with what parameters.

The order and the ranges are those of the study's supplement, which uses MONAI's defaults where it
says nothing. The comments give MONAI's names.
"""

import numpy as np

from ...config.input_spec import FULL_SIDE
from ...kernels.jit import kernel
from ..plan.rng import below, uniform
from . import intensity_steps as steps
from .planes import extremes, scale_and_shift, to_planes

_PROBABILITY = 0.5  # of each step but the noise, whose probability the study varies
_CHANGE = 0.1  # the most by which the levels are shifted or scaled
_GREATEST_NOISE = 0.1
_CONTROL_POINTS = 10
_HOLE_SIDE = 32  # at FULL_SIDE
_HOLES = 5
_MOST_SHUFFLED_HOLES = 10


@kernel
def _between(generator: np.ndarray, low: float, high: float) -> float:
    return low + (high - low) * uniform(generator)


@kernel
def _is_taken(generator: np.ndarray) -> bool:
    return uniform(generator) < _PROBABILITY


@kernel
def _vary_levels(planes: np.ndarray, generator: np.ndarray) -> None:
    if _is_taken(generator):  # RandShiftIntensity
        scale_and_shift(planes, 1.0, _between(generator, -_CHANGE, _CHANGE))
    if _is_taken(generator):  # RandStdShiftIntensity
        steps.shift_by_std(planes, _between(generator, -_CHANGE, _CHANGE))
    if _is_taken(generator):  # RandScaleIntensity
        scale_and_shift(planes, 1 + _between(generator, -_CHANGE, _CHANGE), 0.0)
    if _is_taken(generator):  # RandScaleIntensityFixedMean
        steps.scale_about_mean(planes, 1 + _between(generator, -_CHANGE, _CHANGE))
    if _is_taken(generator):  # RandAdjustContrast
        steps.adjust_gamma(planes, _between(generator, 0.5, 4.5))


@kernel
def _vary_texture(planes: np.ndarray, generator: np.ndarray) -> None:
    if _is_taken(generator):  # SavitzkyGolaySmooth
        steps.savitzky_golay(planes)
    if _is_taken(generator):  # RandGaussianSmooth
        steps.gaussian_smooth(planes, 1.0, 1.0)
    if _is_taken(generator):  # MedianSmooth
        steps.median_smooth(planes)
    if _is_taken(generator):  # RandGaussianSharpen
        first = _between(generator, 0.5, 1.0), _between(generator, 0.5, 1.0)
        second = _between(generator, 0.5, first[0]), _between(generator, 0.5, first[1])
        steps.gaussian_sharpen(planes, first, second, _between(generator, 10.0, 30.0))


@kernel
def _draw_control_points(generator: np.ndarray) -> np.ndarray:
    points = np.linspace(0, 1, _CONTROL_POINTS)
    for i in range(1, _CONTROL_POINTS - 1):
        points[i] = _between(generator, points[i - 1], points[i + 1])
    return points


@kernel
def _draw_corners(generator: np.ndarray, count: int, side: int, hole: int) -> np.ndarray:
    corners = np.empty((count, 2), np.int64)
    for corner in corners:
        corner[0] = below(generator, side - hole + 1)
        corner[1] = below(generator, side - hole + 1)
    return corners


@kernel
def vary_intensity(image: np.ndarray, sample_seed: int, noise_probability: float) -> np.ndarray:
    """Return a square H x W x C image as float32 grey levels, which may leave 0 to 255."""
    generator = np.full(1, sample_seed, np.uint64)
    planes = to_planes(image)
    channels, side, _ = planes.shape
    hole = max(round(_HOLE_SIDE * side / FULL_SIDE), 1)
    low, high = extremes(planes)
    if low < high:  # a blank image stays blank
        if uniform(generator) < noise_probability:  # RandGaussianNoise
            steps.add_noise(planes, _between(generator, 0.0, _GREATEST_NOISE), generator)
        _vary_levels(planes, generator)
        _vary_texture(planes, generator)
        if _is_taken(generator):  # RandHistogramShift
            steps.shift_histogram(planes, _draw_control_points(generator))
        if _is_taken(generator):  # RandCoarseDropout
            steps.fill_holes(planes, _draw_corners(generator, _HOLES, side, hole), hole, generator)
        if _is_taken(generator):  # RandCoarseShuffle
            count = _HOLES + below(generator, _MOST_SHUFFLED_HOLES - _HOLES + 1)
            corners = _draw_corners(generator, count, side, hole)
            steps.shuffle_holes(planes, corners, hole, generator)
    scale_and_shift(planes, 255.0, 0.0)
    if channels == 1:
        return planes.reshape(side, side, 1)
    return planes.transpose(1, 2, 0).copy()
