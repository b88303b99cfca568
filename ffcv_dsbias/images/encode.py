"""From a clean image to the bytes that are stored."""

import functools

from PIL import Image

from ..common.errors import Unusable
from ..config.storage import Storage
from ..store.stored import JPEG, MAX_SIDE, RAW, StoredImage
from .clean import Original, clean
from .jpeg import keepable
from .jpeg_encoding import to_jpeg
from .pixels import resize


def prepare(data: bytes, storage: Storage, max_pixels: int) -> tuple[StoredImage, Original]:
    """Decode, shrink and encode an image file, or raise Unusable if it cannot be stored."""
    shrink = functools.partial(_shrunk, storage=storage)
    image, original = clean(data, max_pixels, storage.as_encoded, shrink)
    if max(image.size) > MAX_SIDE:
        raise Unusable("too_large")
    stored = encode(image, storage.quality)
    if storage.quality == "keep":
        # What `keep` cannot keep is stored losslessly. Compressing only the large or non-JPEG
        # images would mark the sources that have many of them.
        kept = keepable(data, image.size, stored.data)
        if kept:
            stored = StoredImage(kept, JPEG, *image.size)
    return stored, original


def _shrunk(image: Image.Image, storage: Storage) -> Image.Image:
    side = storage.short_side
    shorter = min(image.size)
    if storage.grey_square:
        return resize(image if image.mode == "L" else image.convert("L"), side, side)
    if shorter > side:
        return resize(image, image.width * side // shorter, image.height * side // shorter)
    return image


def encode(image: Image.Image, quality: int | str) -> StoredImage:
    """Encode an L, RGB or RGBX image as a JPEG if `quality` is a number, and else as raw RGB."""
    if isinstance(quality, int):
        return StoredImage(to_jpeg(image, quality), JPEG, *image.size)
    if image.mode == "L":
        image = image.convert("RGB")
    return StoredImage(image.tobytes("raw", "RGB"), RAW, *image.size)
