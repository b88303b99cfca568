"""Measures the appearance and the traces of the stored images. It needs no model."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from ....common.host import allowed_cores, in_threads
from ....images.encode import encode
from ....store.reader import BetonFile
from ..cache import features_of
from ..sample import Sample
from .appearance import PROPERTIES, SMALL_SIDE, appearance
from .traces import traces

_SHRUNK_QUALITY = 90
_SMALLEST_SIDE = 16
_LEAST_SHRINKING = 1.5
_LONGEST_ASPECT = 8  # only the centre is read, so a banner need not be enlarged whole


class Measurements(NamedTuple):
    """A row for each image. `shrunk_traces` are those left at a shorter side of `shrunk_side`."""

    appearance: np.ndarray
    traces: np.ndarray
    shrunk_traces: np.ndarray
    shrunk_side: int


def side_without_history(sample: Sample, most: int) -> int:
    """Return `most`, halved until every source's images have to be shrunk well to reach it."""
    side = most
    while side * _LEAST_SHRINKING > sample.typical_side and side > _SMALLEST_SIDE:
        side //= 2
    return side


def measure(sample: Sample, root: Path) -> Measurements:
    """Return the appearance and the traces of every image, from the cache where they are."""
    side = side_without_history(sample, 128)
    small_side = side_without_history(sample, SMALL_SIDE)

    def of_image(image: Image.Image) -> list[np.ndarray]:
        return [appearance(image, small_side), traces(image), traces(_stored_at(image, side))]

    rows = _of_each_image(sample, root, "traces", side, of_image)
    stored, shrunk = np.hsplit(rows[:, len(PROPERTIES) :], 2)
    return Measurements(rows[:, : len(PROPERTIES)], stored, shrunk, side)


def traces_at(sample: Sample, root: Path, sides: Sequence[int]) -> list[np.ndarray]:
    """Return every image's traces as they would be if all were stored at each shorter side."""
    if not sides:
        return []

    def of_image(image: Image.Image) -> list[np.ndarray]:
        return [traces(_stored_at(image, side)) for side in sides]

    return np.hsplit(_of_each_image(sample, root, "sizes", sides, of_image), len(sides))


def _stored_at(image: Image.Image, side: int) -> Image.Image:
    """Return an image as `dsb-write --short-side` would store it, but enlarged if it is smaller."""
    shorter = min(image.size)
    width, height = (min(length, _LONGEST_ASPECT * shorter) for length in image.size)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    size = width * side // shorter, height * side // shorter
    resized = image.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))
    return Image.open(io.BytesIO(encode(resized, _SHRUNK_QUALITY).data))


def _of_each_image(
    sample: Sample,
    root: Path,
    kind: str,
    settings: Any,
    of_image: Callable[[Image.Image], list[np.ndarray]],
) -> np.ndarray:
    def row_of(file: BetonFile, position: int) -> np.ndarray:
        return np.concatenate(of_image(file.image(position)))

    def extract(file: BetonFile, bar: tqdm, positions: range) -> np.ndarray:
        rows = []
        for row in in_threads(row_of, ((file, at) for at in positions), allowed_cores()):
            rows.append(row)
            bar.update()
        return np.stack(rows)

    with threadpool_limits(1):  # each of our threads has a core
        return features_of(sample.sides, root, kind, settings, extract)
