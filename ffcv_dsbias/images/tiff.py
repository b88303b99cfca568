"""The kinds of TIFF that Pillow opens, but would show wrongly."""

import io
import zlib
from typing import Any, cast

import numpy as np
from PIL import ExifTags, Image, ImagePalette, TiffImagePlugin
from PIL.TiffImagePlugin import TiffImageFile

from ..common.errors import Unusable

Tag = ExifTags.Base
# Photometric interpretations.
_WHITE_IS_ZERO = 0
_RGB = 2
_CMYK = 5
_YCBCR = 6
_SIGNED = 2  # a sample format
_PLANES = 2  # a planar configuration
_PREMULTIPLIED = 1  # a kind of extra sample
_FEW = 0.1  # of the pixels
_DEFLATE = (8, 32946)  # compressions
# libtiff gives samples in this machine's byte order, and Pillow expects the file's for these.
_NATIVE_RAW_MODES = {"I;16BS": "I;16NS", "I;32BS": "I;32NS"}

# Pillow's table of layouts has 16-bit WhiteIsZero in one byte order only.
TiffImagePlugin.OPEN_INFO.setdefault((b"MM", _WHITE_IS_ZERO, (1,), 1, (16,), ()), ("I;16B",) * 2)


def load(image: TiffImageFile, data: bytes) -> Image.Image:
    """Decode an opened TIFF so that zero is black and white is its mode's highest value."""
    tags = image.tag_v2
    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    has_planes = tags.get(Tag.PlanarConfiguration) == _PLANES
    if has_planes and image.mode in ("LA", "La", "PA"):  # Pillow loses the second plane
        raise Unusable("unsupported")
    if _needs_libtiff(image):
        image = _open_with_libtiff(data)
    if image.use_load_libtiff:
        (tile,) = image.tile
        raw_mode, *others = cast(tuple[Any, ...], tile.args)
        image.tile = [tile._replace(args=(_NATIVE_RAW_MODES.get(raw_mode, raw_mode), *others))]
    if image.mode == "P" and max(tags[Tag.ColorMap]) <= 255:  # libtiff reads these as 8-bit too
        image.palette = ImagePalette.raw("RGB;L", bytes(tags[Tag.ColorMap]))
    image.load()
    is_signed = _SIGNED in tags.get(Tag.SampleFormat, ())
    if image.mode == "L" and is_signed and np.asarray(image).max() > 127:
        raise Unusable("unsupported")  # it has negative values
    if image.mode == "LAB" and has_planes:  # Pillow leaves a and b signed
        lightness, *colour = image.split()
        colour = [band.point(lambda level: level ^ 128) for band in colour]
        return Image.merge("LAB", [lightness, *colour])
    if bits == 12:
        return Image.fromarray((np.asarray(image) * (255 / 4095)).round().astype(np.uint8))
    if bits == 16 and tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        return Image.fromarray(65535 - np.asarray(image, np.uint16))
    return image


def has_band_for_alpha(image: Image.Image, opened: TiffImageFile) -> bool:
    """Return whether what is tagged as alpha is a picture, such as an aerial image's infrared.

    Real transparency is the same everywhere, or leaves much of an image opaque or clear.
    """
    if image.mode != "RGBA" or _PREMULTIPLIED in opened.tag_v2.get(Tag.ExtraSamples, ()):
        return False
    counts = image.getchannel("A").histogram()
    return max(counts) < sum(counts) and counts[0] + counts[255] < _FEW * sum(counts)


def _needs_libtiff(image: TiffImageFile) -> bool:
    """Return whether it is uncompressed in a way that Pillow's own reader gets wrong."""
    if image.use_load_libtiff:
        return False
    tags = image.tag_v2
    photometric = tags.get(Tag.PhotometricInterpretation)
    if tags.get(Tag.PlanarConfiguration) == _PLANES:  # it takes every plane for plain bytes
        is_plain = photometric in (_RGB, _CMYK) and tags[Tag.BitsPerSample][0] == 8
        return not is_plain or _PREMULTIPLIED in tags.get(Tag.ExtraSamples, ())
    if photometric != _YCBCR or image.mode == "L":
        return False
    return sum(_parts(image)[1]) < 3 * image.width * image.height  # its colour is subsampled


def _open_with_libtiff(data: bytes) -> TiffImageFile:
    before = TiffImagePlugin.READ_LIBTIFF
    TiffImagePlugin.READ_LIBTIFF = True
    try:
        return TiffImageFile(io.BytesIO(data))
    finally:
        TiffImagePlugin.READ_LIBTIFF = before


def _parts(image: TiffImageFile) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the offsets and the sizes of the strips or tiles."""
    tags = image.tag_v2
    if Tag.TileOffsets in tags:
        return tags[Tag.TileOffsets], tags.get(Tag.TileByteCounts, ())
    return tags.get(Tag.StripOffsets, ()), tags.get(Tag.StripByteCounts, ())


def has_unknown_layout(data: bytes) -> bool:
    """Return whether it is a TIFF whose depth and channels Pillow has no mode for."""
    try:
        TiffImageFile(io.BytesIO(data))
    except Exception as error:
        return "unknown pixel mode" in str(error) or _has_grey_bands(data)
    return _has_grey_bands(data)


def _has_grey_bands(data: bytes) -> bool:
    """Return whether it has more bands of grey than one and its alpha, as a satellite's has."""
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[:16] if data[2] == 43 else data[:8])
        file = io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        return tags[Tag.SamplesPerPixel] > 2 and tags[Tag.PhotometricInterpretation] < _RGB
    except Exception:
        return False


def fails_checksum(data: bytes) -> bool:
    """Return whether a Deflate TIFF has a bad stream. libtiff stops before a stream's checksum."""
    image = TiffImageFile(io.BytesIO(data))
    if image.tag_v2.get(Tag.Compression) not in _DEFLATE or image.tag_v2.get(Tag.FillOrder) == 2:
        return False
    for offset, size in zip(*_parts(image), strict=False):
        try:
            zlib.decompressobj().decompress(data[offset : offset + size])
        except zlib.error:
            return True
    return False
