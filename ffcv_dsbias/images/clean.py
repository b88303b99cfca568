"""From any image file to upright 8-bit pixels, by one policy for every source."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from ..common.errors import DsbError, Unusable
from . import damage, jpeg, jpeg2000, png, tiff
from .dicom.frame import open_dicom
from .dicom.signature import is_dicom

# Named, so that no file's content can reach a plugin that runs a program, as EPS does.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_TWELVE_BITS = 1 << 12
_SMALLEST_PADDED_SIDE = 16
_BAR_TOLERANCE = 6  # the grey levels by which a bar of one colour may vary
# What turns an image upright, by its EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Original:
    """What a file was before cleaning."""

    width: int
    height: int
    format: str
    jpeg_quality: int | None
    padded: bool
    dim: bool  # 16 bits, of which it uses 12
    thumbnail: bytes  # grey, 32 x 32 and upright
    levels: bytes  # see `sample_levels`


class _Decoded(NamedTuple):
    image: Image.Image
    format: str
    jpeg_quality: int | None
    turn: Image.Transpose | None  # what makes it upright
    dim: bool


def clean(data: bytes, max_pixels: int) -> tuple[Image.Image, Original]:
    """Decode the first frame in full, as RGB, RGBX or L, or raise Unusable."""
    try:
        decoded = _decode(data, max_pixels)
        image = decoded.image if decoded.turn is None else decoded.image.transpose(decoded.turn)
        # Averaging all the pixels would slow the writer by a twentieth.
        thumbnail = image.resize((96, 96), Image.Resampling.NEAREST).convert("L").reduce(3)
        return image, Original(
            width=decoded.image.width,
            height=decoded.image.height,
            format=decoded.format,
            jpeg_quality=decoded.jpeg_quality,
            padded=_looks_padded(image),
            dim=decoded.dim,
            thumbnail=thumbnail.tobytes(),
            levels=sample_levels(image),
        )
    except Image.DecompressionBombError:
        raise Unusable("too_large") from None
    except (Unusable, DsbError, MemoryError):
        raise
    except Exception:  # decoders raise OSError, SyntaxError, ValueError, struct.error and more
        raise Unusable("unsupported" if _has_no_decoder(data) else "unreadable") from None


def sample_levels(image: Image.Image) -> bytes:
    """Return the grey levels at 15 x 15 points, so few that a byte can count them."""
    return image.resize((15, 15), Image.Resampling.NEAREST).convert("L").tobytes()


def _decode(data: bytes, max_pixels: int) -> _Decoded:
    plain = None if is_dicom(data) else jpeg.open_plain(data, max_pixels)
    if plain and not plain.has_metadata:
        return _Decoded(plain.image, "JPEG", plain.quality, turn=None, dim=False)
    image, format_ = _open(data, max_pixels)
    if plain:  # Pillow reads only the metadata
        return _Decoded(plain.image, format_, plain.quality, _turn_upright(image), dim=False)
    if format_ != "DICOM" and damage.is_damaged(data):
        raise Unusable("damaged")
    quality = jpeg.quality_of(image)
    loaded = _load(image, data)
    dim = loaded.mode.startswith("I") and np.asarray(loaded).max() < _TWELVE_BITS
    return _Decoded(_to_8_bits(loaded), format_, quality, _turn_upright(loaded), bool(dim))


def _open(data: bytes, max_pixels: int) -> tuple[Image.Image, str]:
    if is_dicom(data):
        return open_dicom(data, max_pixels), "DICOM"
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.width * image.height > max_pixels:
        raise Unusable("too_large")
    return image, str(image.format)


def _load(image: Image.Image, data: bytes) -> Image.Image:
    """Decode an opened file's first frame."""
    if isinstance(image, TiffImageFile):
        return tiff.load(image, data)
    if image.format == "JPEG2000":
        return jpeg2000.load(image, data)
    if image.format == "PNG":
        return png.load(image, data)
    image.load()
    return image


def _has_no_decoder(data: bytes) -> bool:
    heif = data[4:8] == b"ftyp" and data[8:11] != b"avi"
    jpeg_xl = data[:2] == b"\xff\x0a" or data[4:8] == b"JXL "
    return heif or jpeg_xl or b"<svg" in data[:1024] or tiff.has_unknown_layout(data)


def _looks_padded(image: Image.Image) -> bool:
    """Return whether it is a square with bars of one colour on two opposite sides, not all four."""
    side = image.width
    if image.height != side or side < _SMALLEST_PADDED_SIDE:
        return False

    def is_one_colour(*edges: tuple[int, int, int, int]) -> bool:
        levels: list[Any] = []
        for edge in edges:  # most images stop at the first, which matters for thumbnails
            levels += image.crop(edge).convert("L").getextrema()
            if max(levels) - min(levels) > _BAR_TOLERANCE:
                return False
        return True

    top_and_bottom = is_one_colour((0, 0, side, 1), (0, side - 1, side, side))
    left_and_right = is_one_colour((0, 0, 1, side), (side - 1, 0, side, side))
    return top_and_bottom != left_and_right


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # bad EXIF does not make a bad image
        return None


def to_rgb(image: Image.Image) -> Image.Image:
    """Return an image of any mode and depth in 8-bit colour."""
    image = _to_8_bits(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Return an image of any mode and depth as RGB, or as L if it is plain grey."""
    if image.mode == "La":  # premultiplied, which converts to nothing else
        image = image.convert("LA")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white
        deep = np.asarray(image).astype(np.uint32)
        if deep.max() > 65535:  # 32 bits, or signed
            raise Unusable("unsupported")
        grey = ((deep + 128) // 257).astype(np.uint8)  # 65535 is 255 * 257
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    elif image.mode == "F":  # no scale is agreed for floats, and a wrong one gives a blank image
        raise Unusable("unsupported")
    elif image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode in ("RGB", "L") else image.convert("RGB")
