"""From a clean image to the bytes that are stored."""

import io
from dataclasses import dataclass

from PIL import Image

from ..beton.stored import JPEG, MAX_SIDE, RAW, StoredImage
from ..errors import DsbError, Unusable, require_int
from .clean import Original, clean

_KEPT_SUBSAMPLINGS = ("444", "422", "420", "Gray")  # what every libjpeg-turbo release decodes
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
    if storage.quality == "keep" and (kept := _keepable(data, image.size, stored.data)):
        return StoredImage(kept, JPEG, *image.size), original
    # What `keep` cannot keep is stored losslessly. Compressing only the large or non-JPEG images
    # would mark the sources that have many of them.
    return stored, original


def encode(image: Image.Image, quality: int | str) -> StoredImage:
    """An RGB image at a JPEG quality, or else raw."""
    if not isinstance(quality, int):
        return StoredImage(image.tobytes(), RAW, *image.size)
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
    if image.mode == "RGB" and worth_it and pixels < 40_000_000:
        import numpy as np

        from ..kernels.resize import resize

        return Image.fromarray(resize(np.asarray(image), width, height))
    narrow = image.resize((width, image.height), Image.Resampling.BICUBIC)
    return narrow.resize((width, height), Image.Resampling.BICUBIC)


def _keepable(data: bytes, size: tuple[int, int], pixels: bytes) -> bytes | None:
    """The JPEG without its metadata, if the loader's strict decoder then gives `pixels`."""
    import simplejpeg

    try:
        bare = _without_metadata(data)
        height, width, colour, subsampling = simplejpeg.decode_jpeg_header(bare)
        if (
            (width, height) == size
            and colour in ("YCbCr", "Gray")
            and subsampling in _KEPT_SUBSAMPLINGS
            and simplejpeg.decode_jpeg(bare).tobytes() == pixels
        ):
            return bare
    except (ValueError, KeyError):  # not a JPEG, or one that draws a warning
        pass
    return None


def _without_metadata(jpeg: bytes) -> bytes:
    """Drop comments, and application segments but JFIF's and Adobe's, which affect decoding."""
    parts, at = [jpeg[:2]], 2
    while jpeg[at : at + 2] != b"\xff\xda":
        if at + 4 > len(jpeg) or jpeg[at] != 0xFF:
            raise ValueError("not a plain JPEG")
        marker, end = jpeg[at + 1], at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker < 0xE1 or marker == 0xEE:
            parts.append(jpeg[at:end])
        at = end
    return b"".join([*parts, jpeg[at:]])
