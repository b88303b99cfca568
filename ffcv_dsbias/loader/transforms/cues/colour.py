"""Cues that keep all, none or only the mean of an image's colour."""

import numpy as np

from ....kernels.jit import kernel
from ..luma import to_grey
from ..planes import copy


def unchanged(image: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return the image as it is."""
    return image


def grey(image: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return the image without its colour."""
    return to_grey(image)


@kernel
def mean_colour(image: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return an image that has the mean colour everywhere."""
    height, width, channels = image.shape
    column_sums = np.zeros(width * channels, np.float32)
    levels = image.reshape(height, -1)
    for y in range(height):
        row = levels[y]
        for i in range(len(row)):
            column_sums[i] += np.float32(row[i])
    sums = column_sums.reshape(width, channels).astype(np.float64).sum(axis=0)
    filled = np.empty(image.shape, np.float32)
    filled[0] = sums / (height * width)
    rows = filled.reshape(height, -1)
    for y in range(1, height):
        copy(rows[0], rows[y])
    return filled
