"""What the writer knows of JPEG files: a quick way to open them, their quality, their metadata."""

import functools
import io
import operator
from collections.abc import Iterator
from typing import NamedTuple

import simplejpeg
from PIL import Image, JpegImagePlugin

_TABLES, _EXIF_OR_XMP, _ADOBE, _SCAN = 0xDB, 0xE1, 0xEE, 0xDA
_PLAIN_SUBSAMPLINGS = ("444", "422", "420", "Gray")  # what every libjpeg-turbo release decodes


class Plain(NamedTuple):
    image: Image.Image  # RGBX
    quality: int
    has_metadata: bool


def open_plain(data: bytes, max_pixels: int) -> Plain | None:
    """The pixels that Pillow would give, in a tenth less time. None for any other kind of file."""
    try:
        width, height = _plain_size(data)
        if width * height > max_pixels:
            return None
        tables, has_metadata = b"", False
        for marker, start, end in _segments(data):
            if marker == _TABLES:
                tables += data[start + 4 : end]
            has_metadata |= marker == _EXIF_OR_XMP or data[start + 4 : start + 8] == b"MPF\0"
        quality, pixels = _quality_of_tables(tables), simplejpeg.decode_jpeg(data, "RGBX")
    except (ValueError, KeyError):  # not a JPEG, or one that draws a warning
        return None
    image = Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1)
    return Plain(image, quality, has_metadata)


def keepable(data: bytes, size: tuple[int, int], pixels: bytes) -> bytes | None:
    """The JPEG without its metadata, if the loader's strict decoder then gives `pixels`."""
    try:
        bare = _without_metadata(data)
        if _plain_size(bare) == size and simplejpeg.decode_jpeg(bare).tobytes() == pixels:
            return bare
    except (ValueError, KeyError):
        pass
    return None


def _plain_size(jpeg: bytes) -> tuple[int, int]:
    height, width, colour, subsampling = simplejpeg.decode_jpeg_header(jpeg)
    if colour not in ("YCbCr", "Gray") or subsampling not in _PLAIN_SUBSAMPLINGS:
        raise ValueError("not a plain JPEG")
    return width, height


def _segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each one before the first scan."""
    at = 2
    while True:
        if at + 4 > len(jpeg) or jpeg[at] != 0xFF or jpeg[at + 1] == 0xFF:
            raise ValueError("not a plain JPEG")
        if (marker := jpeg[at + 1]) == _SCAN:
            return
        start, at = at, at + 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
        yield marker, start, at


def _without_metadata(jpeg: bytes) -> bytes:
    """Drop comments, and application segments but JFIF's and Adobe's, which affect decoding."""
    parts, end = [jpeg[:2]], 2
    for marker, start, end in _segments(jpeg):
        if marker < _EXIF_OR_XMP or marker == _ADOBE:
            parts.append(jpeg[start:end])
    return b"".join([*parts, jpeg[end:]])


def quality_of(opened: Image.Image) -> int | None:
    tables = getattr(opened, "quantization", None)
    return _nearest_quality(tuple(tables[min(tables)])) if tables else None


@functools.lru_cache(maxsize=4096)
def _quality_of_tables(tables: bytes) -> int:
    """Each is its number and then 64 steps in zigzag order, unless it has 16-bit steps."""
    by_number = {tables[at]: tables[at + 1 : at + 65] for at in range(0, len(tables), 65)}
    if len(tables) % 65 or max(by_number) > 3:
        raise ValueError("not a plain JPEG")
    steps = by_number[min(by_number)]
    return _nearest_quality(tuple(steps[place] for place in JpegImagePlugin.zigzag_index))


@functools.lru_cache(maxsize=4096)
def _nearest_quality(luminance: tuple[int, ...]) -> int:
    gaps = [sum(map(abs, map(operator.sub, table, luminance))) for table in _standard_tables()]
    return gaps.index(min(gaps)) + 1


@functools.cache
def _standard_tables() -> list[list[int]]:
    """libjpeg's luminance tables for qualities 1 to 100: the one for 50, scaled."""
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "JPEG", quality=50)
    base = Image.open(file).quantization[0]  # type: ignore[attr-defined]
    percents = (5000 // quality if quality < 50 else 200 - 2 * quality for quality in range(1, 101))
    return [[min(max((step * p + 50) // 100, 1), 255) for step in base] for p in percents]
