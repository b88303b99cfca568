"""From a clean image to the bytes that are stored."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..beton.stored import JPEG, MAX_SIDE, RAW, StoredImage
from ..errors import DsbError, Unusable, require_int
from .clean import Original, clean
from .jpeg import keepable

_PIXELS_WORTH_NUMBA = 60_000_000  # in which its kernel wins back the time that loading it takes
_resized_pixels = _foreseen_pixels = 0


@dataclass(frozen=True)
class Storage:
    """How images are stored: a JPEG quality, "keep" or "raw", and the shorter side's limit.

    With `grey_square`, every image is grey and is stretched to that side in both directions.
    """

    quality: int | str
    short_side: int
    grey_square: bool = False

    @classmethod
    def parse(cls, quality: int | str, short_side: int | None, grey_square: bool) -> "Storage":
        side = (512 if grey_square else 500) if short_side is None else short_side
        side = require_int("--short-side", side, 1, 8192 if grey_square else MAX_SIDE)
        text = str(quality).strip().lower()
        if text in ("keep", "raw"):
            return cls(text, side, grey_square)
        if text.isdecimal() and 1 <= int(text) <= 100:
            return cls(int(text), side, grey_square)
        raise DsbError(f"--quality must be 1 to 100, keep or raw, not {quality!r}.")

    def settings(self) -> dict[str, int | str | None]:
        encoded = isinstance(self.quality, int)
        return {
            **vars(self),
            "subsampling": "4:2:0" if encoded else None,
            "restart_interval": 1 if encoded else None,
        }


def prepare(data: bytes, storage: Storage, max_pixels: int) -> tuple[StoredImage, Original]:
    """Raises Unusable for an image that cannot be stored."""
    image, original = clean(data, max_pixels)
    side = storage.short_side
    if storage.grey_square:
        image = _resize(image.convert("L"), side, side).convert("RGB")
    elif (shorter := min(image.size)) > side:
        image = _resize(image, image.width * side // shorter, image.height * side // shorter)
    if max(image.size) > MAX_SIDE:
        raise Unusable("too_large")
    stored = encode(image, storage.quality)
    if storage.quality == "keep" and (kept := keepable(data, image.size, stored.data)):
        return StoredImage(kept, JPEG, *image.size), original
    # What `keep` cannot keep is stored losslessly. Compressing only the large or non-JPEG images
    # would mark the sources that have many of them.
    return stored, original


def encode(image: Image.Image, quality: int | str) -> StoredImage:
    """An RGB or RGBX image at a JPEG quality, or else raw."""
    if not isinstance(quality, int):
        return StoredImage(image.tobytes("raw", "RGB"), RAW, *image.size)
    file = io.BytesIO()
    image.info = {}  # or the original's comment is carried over
    image.save(file, "JPEG", quality=quality, subsampling="4:2:0", restart_marker_blocks=1)
    return StoredImage(file.getvalue(), JPEG, *image.size)


def foresee(done: int, in_all: int) -> None:
    """Say how many images this process has prepared, and how many it is likely to."""
    global _foreseen_pixels
    _foreseen_pixels = max(_foreseen_pixels, _resized_pixels * in_all // max(done, 200))


def _resize(image: Image.Image, width: int, height: int) -> Image.Image:
    """Bicubic, rows first. Pillow and our kernel give the same bytes."""
    global _resized_pixels
    _resized_pixels += (pixels := image.width * image.height)
    worth_it = max(_resized_pixels, _foreseen_pixels) > _PIXELS_WORTH_NUMBA
    if image.mode != "L" and worth_it and pixels < 40_000_000:
        from ..kernels.resize import resize

        rgb = np.frombuffer(image.tobytes("raw", "RGB"), np.uint8)
        return Image.fromarray(resize(rgb.reshape(image.height, image.width, 3), width, height))
    narrow = image.resize((width, image.height), Image.Resampling.BICUBIC)
    return narrow.resize((width, height), Image.Resampling.BICUBIC)
