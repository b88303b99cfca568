"""What the writer knows of JPEG files: a quick way to open them, their quality, their metadata."""

import functools
import io
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

import simplejpeg
from PIL import Image, JpegImagePlugin

_END, _SCAN, _TABLES, _JFIF, _ADOBE, _COMMENT = 0xD9, 0xDA, 0xDB, 0xE0, 0xEE, 0xFE
_CODING = {0xC0, 0xC1, 0xC2, 0xC4, 0xDD, _SCAN, _TABLES}  # of Huffman-coded frames
_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_JFIF_BYTES = 18  # without a thumbnail
_PLAIN_SUBSAMPLINGS = ("444", "422", "420", "Gray")  # what every libjpeg-turbo release decodes


class Plain(NamedTuple):
    image: Image.Image  # RGBX
    quality: int
    has_metadata: bool  # which is left to Pillow to read


def open_plain(data: bytes, max_pixels: int) -> Plain | None:
    """The pixels that Pillow would give, in a tenth less time. None for any other kind of file."""
    try:
        width, height = _plain_size(data)
        if width * height > max_pixels:
            return None
        tables, has_metadata = b"", False
        for marker, start, end in _segments(data):
            if marker == _SCAN:
                break
            if marker == _TABLES:
                tables += data[start + 4 : end]
            elif marker >= _JFIF:
                has_metadata |= (marker, end - start) != (_JFIF, _JFIF_BYTES)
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
    """The marker, start and end of each one in the first frame. A scan's data is a gap."""
    at = 2
    while (head := jpeg[at : at + 4])[:2] != b"\xff\xd9":
        marker = head[1] if len(head) == 4 and head[0] == 0xFF else 0
        if not (marker in _CODING or _JFIF <= marker <= 0xEF or marker == _COMMENT):
            raise ValueError("not a plain JPEG")
        start, at = at, at + 2 + (head[2] << 8 | head[3])
        yield marker, start, at
        if marker == _SCAN:
            at = found.start() if (found := _AFTER_SCAN.search(jpeg, at)) else len(jpeg)
    yield _END, at, at + 2


def _without_metadata(jpeg: bytes) -> bytes:
    """The first frame alone. Of JFIF's and Adobe's segments it keeps what affects decoding."""
    parts, at = [], 0
    for marker, start, end in _segments(jpeg):
        parts.append(jpeg[at:start])
        at, name = end, jpeg[start + 4 : start + 9]
        if marker < _JFIF or (marker, name, end - start) == (_ADOBE, b"Adobe", 16):
            parts.append(jpeg[start:end])
        elif (marker, name) == (_JFIF, b"JFIF\0") and end - start >= _JFIF_BYTES:
            parts.append(b"\xff\xe0\0\x10" + jpeg[start + 4 : start + 16] + b"\0\0")
    return b"".join(parts)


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
