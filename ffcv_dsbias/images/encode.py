"""From a clean image to the bytes that are stored."""

from dataclasses import dataclass
from typing import Any

from PIL import Image

from ..common.errors import DsbError, Unusable, require_int
from ..common.stable_names import spelled_as
from ..store.stored import JPEG, MAX_SIDE, RAW, StoredImage
from .clean import Original, clean
from .jpeg import keepable
from .jpeg_encoding import to_jpeg
from .pixels import resize

_DEFAULT_SHORT_SIDE = 500
_DEFAULT_SQUARE_SIDE = 512
_LARGEST_SQUARE_SIDE = 8192


@spelled_as("Storage", "quality short_side grey_square")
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
        """Check the user's options and fill in the default side."""
        if short_side is None:
            short_side = _DEFAULT_SQUARE_SIDE if grey_square else _DEFAULT_SHORT_SIDE
        largest = _LARGEST_SQUARE_SIDE if grey_square else MAX_SIDE
        side = require_int("--short-side", short_side, 1, largest)
        text = str(quality).strip().lower()
        if text in ("keep", "raw"):
            return cls(text, side, grey_square)
        if text.isdecimal() and 1 <= int(text) <= 100:
            return cls(int(text), side, grey_square)
        raise DsbError(f"--quality must be 1 to 100, keep or raw, not {quality!r}.")

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "Storage":
        """Return the storage that a manifest's settings describe."""
        return cls(settings["quality"], settings["short_side"], bool(settings.get("grey_square")))

    def settings(self) -> dict[str, int | str | None]:
        """Return the storage settings as the manifest lists them."""
        encoded = isinstance(self.quality, int)
        return {
            **vars(self),
            "subsampling": "4:2:0" if encoded else None,
            "restart_interval": 1 if encoded else None,
        }


def prepare(data: bytes, storage: Storage, max_pixels: int) -> tuple[StoredImage, Original]:
    """Decode, shrink and encode an image file, or raise Unusable if it cannot be stored."""
    image, original = clean(data, max_pixels)
    side = storage.short_side
    shorter = min(image.size)
    if storage.grey_square:
        image = resize(image if image.mode == "L" else image.convert("L"), side, side)
    elif shorter > side:
        image = resize(image, image.width * side // shorter, image.height * side // shorter)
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


def encode(image: Image.Image, quality: int | str) -> StoredImage:
    """Encode an L, RGB or RGBX image as a JPEG if `quality` is a number, and else as raw RGB."""
    if isinstance(quality, int):
        return StoredImage(to_jpeg(image, quality), JPEG, *image.size)
    if image.mode == "L":
        image = image.convert("RGB")
    return StoredImage(image.tobytes("raw", "RGB"), RAW, *image.size)
