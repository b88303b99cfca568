"""The changes that benchmarks plant in images, so that the right answer is known."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def files_in(folder: Path, count: int | None = None) -> list[Path]:
    """Return the images under a folder, in an order that is random but always the same."""
    suffixes = (".jpg", ".jpeg", ".png")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in suffixes)
    return [paths[at] for at in np.random.default_rng(0).permutation(len(paths))[:count]]


def opened(path: Path) -> Image.Image:
    """Return a file's image in RGB."""
    with Image.open(path) as image:
        return image.convert("RGB")


def fill(folder: Path, images: Iterable[tuple[str, Image.Image]]) -> Path:
    """Save some images under their names, and return the folder."""
    for name, image in images:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=92, compress_level=1)
    return folder


def unchanged(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    """Return the image itself."""
    return image


def noisy(sigma: float) -> Edit:
    """Add Gaussian noise of so many levels."""

    def edit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
        pixels = np.asarray(image) + rng.normal(0, sigma, (image.height, image.width, 3))
        return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))

    return edit


def blurred(radius: float) -> Edit:
    """Blur by so many pixels."""
    return lambda image, _: image.filter(ImageFilter.GaussianBlur(radius))


def compressed(quality: int) -> Edit:
    """Pass through JPEG."""

    def edit(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file)

    return edit


def cropped(share: float) -> Edit:
    """Keep that share of each side, at a random place."""

    def edit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
        size = np.array(image.size)
        corner = rng.random(2) * size * (1 - share)
        return image.crop(tuple(np.concatenate([corner, corner + size * share]).astype(int)))

    return edit


def stamped(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    """Put a white label of 68 x 20 pixels near the bottom right corner."""
    image = image.copy()
    right, bottom = image.width - 6, image.height - 6
    pen = ImageDraw.Draw(image)
    pen.rectangle((right - 68, bottom - 20, right, bottom), fill="white")
    pen.text((right - 64, bottom - 18), "SOUTH", fill="black", font=ImageFont.load_default(16))
    return image


def captioned(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    """Add a bar with a line of text below the image."""
    bar = image.height // 6
    framed = ImageOps.expand(image, (0, 0, 0, bar), "white")
    font = ImageFont.load_default(bar // 2)
    ImageDraw.Draw(framed).text((8, image.height + bar // 5), "A stock picture", "black", font)
    return framed


def augmented(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Turn, crop, mirror and recolour at random, as an export of augmented copies does."""
    image = cropped(rng.uniform(0.75, 0.95))(
        image.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR), rng
    )
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.75, 1.25))
    return ImageOps.mirror(image) if rng.random() < 0.5 else image


COPIES: dict[str, Edit] = {
    "exact": unchanged,
    "quality 30": compressed(30),
    "halved": lambda image, _: image.reduce(2),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "cropped to 97%": cropped(0.97),
    "cropped to 90%": cropped(0.9),
    "cropped to 80%": cropped(0.8),
    "cropped to 70%": cropped(0.7),
    "stamped": stamped,
    "captioned": captioned,
}
