"""Pixels that Pillow and our Numba kernels share, and the resize that either can do."""

import numpy as np
from PIL import Image

from . import workload

_SLACK = 128  # as in kernels/native.py, which cannot be imported without Numba
_ROUNDING = 1e-3  # by which a float may lie outside 0 to 1


def is_on_unit_scale(low: float, high: float) -> bool:
    """Return whether floats with these extremes are levels from 0 to 1. NaN is not."""
    return low >= -_ROUNDING and high <= 1 + _ROUNDING


def allocate(size: int) -> np.ndarray:
    """Return room for `size` bytes of pixels, and for what a kernel touches behind them."""
    return np.empty(size + _SLACK, np.uint8)


def as_image(flat: np.ndarray, mode: str, size: tuple[int, int]) -> Image.Image:
    """Return a read-only L or RGBX image of the pixels in an array from `allocate`.

    They are not copied, here or when the image is resized.
    """
    image = Image.frombuffer(mode, size, flat, "raw", mode, 0, 1)
    vars(image)["flat"] = flat  # unlike `info`, this does not pass to images that are made from it
    return image


def resize(image: Image.Image, width: int, height: int) -> Image.Image:
    """Resize an L, RGB or RGBX image by bicubic, rows first."""
    if not workload.suits_numba(image):
        narrow = image.resize((width, image.height), Image.Resampling.BICUBIC)
        return narrow.resize((width, height), Image.Resampling.BICUBIC)

    from ..kernels.resize import axis_filter, resample

    channels = len(image.getbands())
    mode = "L" if channels == 1 else "RGB"
    across = axis_filter(image.width, width, 0, width)
    down = axis_filter(image.height, height, 0, height)
    out = allocate(width * height * len(mode))
    resample(flat_bytes(image), 0, image.width * channels, across, down, False, out, channels)
    return Image.frombuffer(mode, (width, height), out, "raw", mode, 0, 1)


def flat_bytes(image: Image.Image) -> np.ndarray:
    """Return an image's bytes in an array from `allocate`."""
    if "flat" in vars(image) and image.readonly:  # Pillow copies an image before changing it
        return vars(image)["flat"]
    return _copied(image.tobytes())


def padded(content: bytes) -> np.ndarray:
    """Return some bytes as an array that has room behind it, as one from `allocate` has within."""
    return _copied(content)[: len(content)]


def _copied(content: bytes) -> np.ndarray:
    flat = allocate(len(content))
    flat[: len(content)] = np.frombuffer(content, np.uint8)
    return flat
