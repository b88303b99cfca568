"""MoCo v3's colour augmentation of an image's two crops.

A view here is 3 x H x W float32 planes from 0 to 1, which each step changes in place.
"""

import math

import numpy as np

from ...config.input_spec import FULL_SIDE
from ...kernels.jit import inline_kernel, kernel
from ..plan.rng import uniform
from .planes import convolve, copy, mean_and_std, to_planes

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
_JITTER_STRENGTHS = 0.4, 0.4, 0.2, 0.1  # in that order
_JITTER_PROBABILITY = 0.8
_GREY_PROBABILITY = 0.2
_FLIP_PROBABILITY = 0.5
# For the first view and for the second.
_BLUR_PROBABILITIES = 1.0, 0.1
_SOLARISE_PROBABILITIES = 0.0, 0.2
# The blur's std at FULL_SIDE, and the number of stds at which it is cut off.
_LEAST_SIGMA = 0.1
_GREATEST_SIGMA = 2.0
_BLUR_REACH = 3
_LEAST_WEIGHT = 1e-9  # smaller ones change nothing, and lead to slow subnormal numbers

_ZERO, _HALF, _ONE, _TWO, _FOUR, _SIX = (np.float32(value) for value in (0, 0.5, 1, 2, 4, 6))
_LUMA = np.float32(0.299), np.float32(0.587), np.float32(0.114)
_LEAST_CHROMA = np.float32(1e-8)
_WHITE = np.float32(255)


@inline_kernel
def _channels(view: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    flat = view.reshape(3, -1)
    return flat[0], flat[1], flat[2]


@inline_kernel
def _clip(value: np.float32) -> np.float32:
    return min(max(value, _ZERO), _ONE)


@kernel
def _luma(view: np.ndarray) -> np.ndarray:
    red, green, blue = _channels(view)
    grey = np.empty_like(red)
    for i in range(len(grey)):
        grey[i] = _LUMA[0] * red[i] + _LUMA[1] * green[i] + _LUMA[2] * blue[i]
    return grey


@kernel
def _move_from_level(view: np.ndarray, level: np.float32, change: np.float32) -> None:
    flat = view.reshape(-1)
    for i in range(len(flat)):
        flat[i] = _clip(flat[i] + change * (flat[i] - level))


@kernel
def _move_from_grey(view: np.ndarray, change: np.float32) -> None:
    grey = _luma(view)
    for channel in _channels(view):
        for i in range(len(grey)):
            channel[i] = _clip(channel[i] + change * (channel[i] - grey[i]))


@inline_kernel
def _shortfall(sixths: np.float32) -> np.float32:
    """Return how far a channel lies below the highest, in chromas, at a place on the hue circle."""
    place = sixths - _SIX * np.floor(sixths * np.float32(1 / 6))
    return _clip(min(place, _FOUR - place))


@kernel
def _turn_hue(view: np.ndarray, turns: np.float32) -> None:
    red, green, blue = _channels(view)
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        high = max(r, g, b)
        chroma = max(high - min(r, g, b), _LEAST_CHROMA)
        start, difference = (_TWO, b - r) if g == high else (_FOUR, r - g)
        if r == high:
            start, difference = _ZERO, g - b
        sixths = start + difference / chroma + _SIX * turns
        red[i] = high - chroma * _shortfall(sixths + np.float32(5))
        green[i] = high - chroma * _shortfall(sixths + np.float32(3))
        blue[i] = high - chroma * _shortfall(sixths + _ONE)


@kernel
def jitter(view: np.ndarray, operation: int, change: float) -> None:
    """Apply one of the operations of torchvision's ColorJitter.

    Its factor is 1 + `change`, but the hue is turned by `change` turns.
    """
    amount = np.float32(change)
    if operation == BRIGHTNESS:
        _move_from_level(view, _ZERO, amount)
    elif operation == CONTRAST:
        _move_from_level(view, np.float32(mean_and_std(_luma(view))[0]), amount)
    elif operation == SATURATION:
        _move_from_grey(view, amount)
    elif operation == HUE:
        _turn_hue(view, amount)
    else:
        raise ValueError("no jitter operation has this id")


@kernel
def blur(view: np.ndarray, sigma: float, reach: int) -> None:
    """Blur by a Gaussian that is cut off at `reach` pixels."""
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    kept = (weights[weights > _LEAST_WEIGHT] / weights.sum()).astype(np.float32)
    convolve(view, kept, kept, True)


@kernel
def _solarise(view: np.ndarray) -> None:
    flat = view.reshape(-1)
    for i in range(len(flat)):
        flat[i] = _HALF - abs(flat[i] - _HALF)


@kernel
def _flip(view: np.ndarray) -> None:
    width = view.shape[2]
    before = np.empty(width, np.float32)
    rows = view.reshape(-1, width)
    for y in range(len(rows)):
        row = rows[y]
        copy(row, before)
        for x in range(width):
            row[x] = before[np.uint64(width - 1 - x)]


@kernel
def _recolour_view(image: np.ndarray, number: int, generator: np.ndarray) -> np.ndarray:
    """Return the first or the second view. Each takes the same draws, whichever steps it takes."""
    jittered = uniform(generator) < _JITTER_PROBABILITY
    greyed = uniform(generator) < _GREY_PROBABILITY
    blurred = uniform(generator) < _BLUR_PROBABILITIES[number]
    solarised = uniform(generator) < _SOLARISE_PROBABILITIES[number]
    flipped = uniform(generator) < _FLIP_PROBABILITY
    sigma = _LEAST_SIGMA + (_GREATEST_SIGMA - _LEAST_SIGMA) * uniform(generator)
    changes = [(2 * uniform(generator) - 1) * strength for strength in _JITTER_STRENGTHS]
    ranks = np.array([uniform(generator) for _ in _JITTER_STRENGTHS])

    view = to_planes(image)
    if jittered:
        for _ in _JITTER_STRENGTHS:  # by rising rank
            operation = int(ranks.argmin())
            ranks[operation] = np.inf
            jitter(view, operation, changes[operation])
    if greyed:
        grey = _luma(view)
        for channel in _channels(view):
            copy(grey, channel)
    if blurred:
        scale = view.shape[1] / FULL_SIDE
        blur(view, sigma * scale, math.ceil(_BLUR_REACH * _GREATEST_SIGMA * scale))
    if solarised:
        _solarise(view)
    if flipped:
        _flip(view)
    return view


@kernel
def recolour(crops: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return 2 x H x W x 3 bytes as H x W x 6 grey levels, each view with draws of its own."""
    generator = np.full(1, sample_seed, np.uint64)
    _, height, width, _ = crops.shape
    first = _channels(_recolour_view(crops[0], 0, generator))
    second = _channels(_recolour_view(crops[1], 1, generator))
    levels = np.empty(height * width * 6, np.float32)
    for i in range(height * width):
        for channel in range(3):
            levels[6 * i + channel] = _WHITE * first[channel][i]
            levels[6 * i + 3 + channel] = _WHITE * second[channel][i]
    return levels.reshape(height, width, 6)
