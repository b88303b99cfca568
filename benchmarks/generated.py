"""Made-up images that cost as much to decode as photographs: as large, and as many JPEG bytes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.writer.job import SYNTHETIC_MARKER

_SIZES = (500, 375), (375, 500), (500, 333), (666, 500)


def _photograph_like(number: int) -> Image.Image:
    """Return noise at every scale, as in scenes, with more detail in brightness than colour."""
    rng = np.random.default_rng(number)
    size = _SIZES[number % len(_SIZES)]
    pixels = np.full((size[1], size[0], 3), 120, np.float32)
    detail = rng.uniform(0.5, 1.5)
    for cell, strength in ((128, 36), (32, 20), (8, 14), (3, 9 * detail), (1, 3 * detail)):
        shape = size[1] // cell + 1, size[0] // cell + 1
        noise = rng.normal(size=(*shape, 1)) + rng.normal(size=(*shape, 3)) * cell**0.5 / 16
        layer = Image.fromarray((128 + noise * strength).clip(0, 255).astype(np.uint8))
        pixels += np.asarray(layer.resize(size, Image.Resampling.BICUBIC), np.float32) - 128
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def generate(folder: Path, count: int) -> Path:
    """Save that many images in a new folder, and return it."""
    folder.mkdir(parents=True)
    (folder / SYNTHETIC_MARKER).touch()

    def save(number: int) -> None:
        _photograph_like(number).save(folder / f"{number}.png", compress_level=0)

    with ThreadPoolExecutor(allowed_cores()) as pool:
        list(pool.map(save, range(count)))
    return folder
