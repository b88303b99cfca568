"""Made-up sources whose differences are known, because they were planted."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..writing.job import SYNTHETIC_MARKER

Effect = Callable[[Image.Image, np.random.Generator], Image.Image]


def _scene(random: np.random.Generator) -> Image.Image:
    width, height = random.integers(96, 160, 2).tolist()
    corners = random.integers(40, 216, (2, 2, 3), np.uint8)
    image = Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)
    for _ in range(random.integers(12, 30)):
        x, y = random.integers(-10, [width, height]).tolist()
        across, down = random.integers(8, 48, 2).tolist()
        shape = pen.ellipse if random.random() < 0.5 else pen.rectangle
        shape((x, y, x + across, y + down), fill=tuple(random.integers(0, 256, 3).tolist()))
    return image


def _blur(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 3)))


def _grain(image: Image.Image, random: np.random.Generator) -> Image.Image:
    noise = random.normal(0, random.uniform(15, 30), (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def _warm(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return Image.blend(
        image, Image.new("RGB", image.size, (255, 150, 40)), random.uniform(0.2, 0.4)
    )


PLANTED: dict[str, tuple[str, Effect]] = {
    "synthetic_blur": ("a Gaussian blur of 1.5 to 3 pixels", _blur),
    "synthetic_grain": ("noise with a deviation of 15 to 30 grey levels", _grain),
    "synthetic_warm": ("a 20% to 40% orange tint", _warm),
}


def generate(name: str, folder: Path, count: int) -> None:
    """The same images every time."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SYNTHETIC_MARKER).touch()
    random, effect = np.random.default_rng(zlib.crc32(name.encode())), PLANTED[name][1]
    for number in range(count):
        effect(_scene(random), random).save(folder / f"{number:04}.png", compress_level=1)
