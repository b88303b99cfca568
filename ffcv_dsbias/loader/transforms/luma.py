"""Turns colour images grey."""

import numpy as np

from ...kernels.jit import kernel


@kernel
def to_grey(image: np.ndarray) -> np.ndarray:
    """Return Pillow's luma of an H x W x C image, as one channel. Its weights have 16 bits."""
    height, width, channels = image.shape
    if channels == 1:
        return image
    levels = image.reshape(-1)
    grey = np.empty(height * width, image.dtype)
    for i in range(height * width):
        red = np.int32(levels[3 * i])
        green = np.int32(levels[3 * i + 1])
        blue = np.int32(levels[3 * i + 2])
        grey[i] = np.int32(red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16
    return grey.reshape(height, width, 1)
