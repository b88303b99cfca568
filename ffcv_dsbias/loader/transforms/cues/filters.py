"""Cues that keep the low or the high frequencies of the grey image, by an ideal filter.

Few waves pass the filter, so four small matrix products with just those are faster than an FFT.
"""

import functools
import math

import numpy as np

from ....kernels.jit import kernel
from ....kernels.matmul import matmul, padded
from ..luma import to_grey
from ..planes import copy

_MID_GREY = np.float32(128)
_BLACK = np.float32(0)
_WHITE = np.float32(255)


def low_pass(image: np.ndarray, sample_seed: int, size: float) -> np.ndarray:
    """Return the waves of up to `size` cycles across the image."""
    return _filter(image, *_waves(len(image), size), False)


def high_pass(image: np.ndarray, sample_seed: int, size: float) -> np.ndarray:
    """Return the waves of over `size` cycles across the image, about mid-grey."""
    return _filter(image, *_waves(len(image), size), True)


@functools.cache
def _waves(side: int, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return orthonormal cosines and sines as rows, the same as columns, and which pairs pass."""
    cosine_cycles = np.arange(min(math.floor(radius), side // 2) + 1)
    sine_cycles = cosine_cycles[(cosine_cycles > 0) & (2 * cosine_cycles < side)]
    angles = 2 * np.pi * np.arange(side) / side
    cosines = np.cos(cosine_cycles[:, None] * angles)
    sines = np.sin(sine_cycles[:, None] * angles)
    waves = np.concatenate([cosines, sines])
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    cycles = np.concatenate([cosine_cycles, sine_cycles])
    passes = cycles[:, None] ** 2 + cycles**2 <= radius**2
    return padded(waves), padded(waves.T), padded(passes)


@kernel
def _filter(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, passes: np.ndarray, is_high: bool
) -> np.ndarray:
    side = len(image)
    levels = to_grey(image).reshape(side, side)
    grey = np.zeros((len(columns), len(columns)), np.float32)
    for y in range(side):
        copy(levels[y], grey[y, :side])
    spectrum = matmul(matmul(rows, grey), columns) * passes
    low = matmul(columns, matmul(spectrum, rows))
    filtered = np.empty((side, side), np.float32)
    for y in range(side):
        for x in range(side):
            level = grey[y, x] - low[y, x] + _MID_GREY if is_high else low[y, x]
            filtered[y, x] = min(max(level, _BLACK), _WHITE)
    return filtered.reshape(side, side, 1)
