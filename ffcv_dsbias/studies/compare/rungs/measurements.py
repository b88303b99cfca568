"""Measures the traces of the stored images, as they are and as they would be at one small size."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ....images.encode import encode
from ...sides.cache import of_each_image
from ...sides.sample import Sample
from .forensics import traces

_SHRUNK_SIDE = 128
_SHRUNK_QUALITY = 90
_LONGEST_ASPECT = 8  # only the centre is read, so a banner need not be enlarged whole


class Measurements(NamedTuple):
    """A row for each image. `shrunk_traces` are those left at a shorter side of `shrunk_side`."""

    traces: np.ndarray
    shrunk_traces: np.ndarray
    shrunk_side: int


def measure(sample: Sample, root: Path) -> Measurements:
    """Return the traces of every image, from the cache where they are."""
    side = sample.side_without_history(_SHRUNK_SIDE)

    def of_image(image: Image.Image) -> np.ndarray:
        return np.concatenate([traces(image), traces(_stored_at(image, side))])

    rows = of_each_image(sample.sides, root, "traces", ["as stored", side], of_image)
    stored, shrunk = np.hsplit(rows, 2)
    return Measurements(stored, shrunk, side)


def _stored_at(image: Image.Image, side: int) -> Image.Image:
    """Return an image as `dsb-write --short-side` would store it, but enlarged if it is smaller."""
    shorter = min(image.size)
    width, height = (min(length, _LONGEST_ASPECT * shorter) for length in image.size)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    size = width * side // shorter, height * side // shorter
    resized = image.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))
    return Image.open(io.BytesIO(encode(resized, _SHRUNK_QUALITY).data))
