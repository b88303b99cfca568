"""From any image file to upright 8-bit pixels, by one policy for every source."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from ..common.errors import DsbError, Unusable, import_extra
from ..store.caveats import Correction
from . import damage, deep, jpeg, jpeg2000, png, profiles, tiff
from .dicom.frame import open_dicom
from .dicom.signature import is_dicom

# Named, so that no file's content can reach a plugin that runs a program, as EPS does.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
LFS_POINTER = b"version https://git-lfs"
"""How the note starts that a clone without Git LFS has in place of a file."""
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
    corrections: Correction
    thumbnail: bytes  # grey, 32 x 32 and upright
    levels: bytes  # see `sample_levels`


class _Decoded(NamedTuple):
    image: Image.Image
    format: str
    jpeg_quality: int | None
    turn: Image.Transpose | None  # what makes it upright
    corrections: Correction = Correction(0)
    to_srgb: profiles.Transform | None = None  # which is still to be applied


def clean(
    data: bytes,
    max_pixels: int,
    as_encoded: bool = False,
    shrink: Callable[[Image.Image], Image.Image] = lambda image: image,
) -> tuple[Image.Image, Original]:
    """Decode the first frame in full, as RGB, RGBX or L, or raise Unusable.

    `as_encoded` makes no `Correction`. `shrink` is applied before the colours are converted, which
    spares that most of a large image's pixels.
    """
    try:
        decoded = _decode(data, max_pixels, as_encoded)
        image = decoded.image if decoded.turn is None else decoded.image.transpose(decoded.turn)
        # Averaging all the pixels would slow the writer by a twentieth.
        thumbnail = image.resize((96, 96), Image.Resampling.NEAREST).convert("L").reduce(3)
        original = Original(
            width=decoded.image.width,
            height=decoded.image.height,
            format=decoded.format,
            jpeg_quality=decoded.jpeg_quality,
            padded=_looks_padded(image),
            corrections=decoded.corrections,
            thumbnail=thumbnail.tobytes(),
            levels=sample_levels(image),
        )
    except Image.DecompressionBombError:
        raise Unusable("too_large") from None
    except (Unusable, DsbError, MemoryError):
        raise
    except Exception:  # decoders raise OSError, SyntaxError, ValueError, struct.error and more
        raise Unusable(_why_undecodable(data)) from None
    image = shrink(image)
    return profiles.to_srgb(image, decoded.to_srgb) if decoded.to_srgb else image, original


def sample_levels(image: Image.Image) -> bytes:
    """Return the grey levels at 15 x 15 points, so few that a byte can count them."""
    return image.resize((15, 15), Image.Resampling.NEAREST).convert("L").tobytes()


def _decode(data: bytes, max_pixels: int, as_encoded: bool) -> _Decoded:
    plain = None if is_dicom(data) else jpeg.open_plain(data, max_pixels)
    if plain and not plain.has_metadata:
        return _Decoded(plain.image, "JPEG", plain.quality, turn=None)
    if as_encoded and _is_heif(data):
        raise Unusable("unsupported")
    opened, format_ = _open(data, max_pixels)
    quality: int | None
    if plain:  # Pillow reads only the metadata
        image, quality = plain.image, plain.quality
        turn = turn_upright(opened)
    else:
        if format_ != "DICOM" and damage.is_damaged(data):
            raise Unusable("damaged")
        quality = jpeg.quality_of(opened)
        image = _load(opened, data)
        turn = turn_upright(image)
    decoded = _Decoded(image, format_, quality, turn)
    if not as_encoded:
        decoded = _corrected(decoded, opened, data)
    return decoded if plain else decoded._replace(image=_to_8_bits(decoded.image))


def _corrected(decoded: _Decoded, opened: Image.Image, data: bytes) -> _Decoded:
    """Make of a file's numbers the picture that they mean."""
    image = decoded.image
    corrections = Correction(0)
    if isinstance(opened, TiffImageFile) and tiff.has_band_for_alpha(image, opened):
        image = image.convert("RGB")
        corrections |= Correction.BAND
    if stretched := deep.stretched(image, decoded.format, data):
        image = stretched
        corrections |= Correction.STRETCHED
    try:
        to_srgb = profiles.transform_for(opened)
    except ValueError:
        to_srgb = None
        corrections |= Correction.BAD_PROFILE
    if to_srgb:
        corrections |= Correction.PROFILE
    if to_srgb and image.mode == "CMYK":  # which cannot wait until it is RGB
        image = profiles.to_srgb(image, to_srgb)
        to_srgb = None
    return decoded._replace(image=image, corrections=corrections, to_srgb=to_srgb)


def _open(data: bytes, max_pixels: int) -> tuple[Image.Image, str]:
    if is_dicom(data):
        return open_dicom(data, max_pixels), "DICOM"
    if _is_heif(data):
        # A skip would let the install change the sample.
        heif = import_extra("pi_heif", "heic", "This source has HEIC files, and reading them")
        image = heif.HeifImageFile(io.BytesIO(data))
    else:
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


def _is_heif(data: bytes) -> bool:
    is_avif = b"avif" in data[8:32]
    return data[4:8] == b"ftyp" and data[8:11] in (b"hei", b"hev", b"mif", b"msf") and not is_avif


def _why_undecodable(data: bytes) -> str:
    """Return the reason to skip a file that has failed to decode. A valid one is `unsupported`."""
    if data.startswith(LFS_POINTER):
        return "lfs_pointer"
    video = data[4:8] == b"ftyp" and data[8:11] != b"avi" and not _is_heif(data)
    jpeg_xl = data[:2] == b"\xff\x0a" or data[4:8] == b"JXL "
    is_valid = video or jpeg_xl or b"<svg" in data[:1024] or tiff.has_unknown_layout(data)
    return "unsupported" if is_valid else "unreadable"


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


def turn_upright(image: Image.Image) -> Image.Transpose | None:
    """Return what an image's EXIF orientation asks for, if anything."""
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
