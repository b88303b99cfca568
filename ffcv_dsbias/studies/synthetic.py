"""Made-up sources whose differences are known, because they were planted."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..writer.job import SYNTHETIC_MARKER

Effect = Callable[[Image.Image, np.random.Generator], Image.Image]


def _scene(rng: np.random.Generator) -> Image.Image:
    """Draw random shapes on a gradient."""
    width, height = rng.integers(96, 160, 2).tolist()
    corners = rng.integers(40, 216, (2, 2, 3), np.uint8)
    image = Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(12, 30)):
        x, y = rng.integers(-10, [width, height]).tolist()
        across, down = rng.integers(8, 48, 2).tolist()
        shape = pen.ellipse if rng.random() < 0.5 else pen.rectangle
        shape((x, y, x + across, y + down), fill=tuple(rng.integers(0, 256, 3).tolist()))
    return image


def _blur(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1.5, 3)))


def _grain(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    noise = rng.normal(0, rng.uniform(15, 30), (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def _warm(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    orange = Image.new("RGB", image.size, (255, 150, 40))
    return Image.blend(image, orange, rng.uniform(0.2, 0.4))


# For each source, its difference in words and the function that plants it.
PLANTED: dict[str, tuple[str, Effect]] = {
    "synthetic_blur": ("a Gaussian blur of 1.5 to 3 pixels", _blur),
    "synthetic_grain": ("noise with a deviation of 15 to 30 grey levels", _grain),
    "synthetic_warm": ("a 20% to 40% orange tint", _warm),
}


def generate(name: str, folder: Path, count: int) -> None:
    """Save the images of one of the PLANTED sources in `folder`. They are the same every time."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SYNTHETIC_MARKER).touch()
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    _, effect = PLANTED[name]
    for number in range(count):
        effect(_scene(rng), rng).save(folder / f"{number:04}.png", compress_level=1)
