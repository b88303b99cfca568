"""What the writer knows of JPEG files: a quick way to open them, their quality, their metadata."""

import functools
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from ..kernels.jpeg.markers import (
    ADOBE,
    BASELINE_FRAME,
    COMMENT,
    END_OF_IMAGE,
    HUFFMAN_TABLE,
    JFIF,
    LAST_APPLICATION,
    QUANTISATION_TABLE,
    RESTART_INTERVAL,
    SCAN,
)
from . import pixels, workload

Segment = tuple[int, int, int]  # a marker, and where its segment starts and ends

HOLE = bytes(256)
"""A run of zeros that is long enough to be judged without a warning from the decoder."""

# Markers that only the writer needs.
_SEQUENTIAL = (BASELINE_FRAME, 0xC1)
_PROGRESSIVE = 0xC2
_CODING = {*_SEQUENTIAL, _PROGRESSIVE, HUFFMAN_TABLE, QUANTISATION_TABLE, RESTART_INTERVAL, SCAN}
_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_FIRST_AC_TABLE = b"\x10"
_END_OF_BLOCK = b"\0"
_PROBE_STEP = 64
_JFIF_BYTES = 18  # without a thumbnail
_ADOBE_BYTES = 16
_TABLE_BYTES = 65  # its number, and then 64 steps in zigzag order
_PLAIN_SUBSAMPLINGS = ("444", "422", "420", "Gray")  # what every libjpeg-turbo release decodes


class Plain(NamedTuple):
    """A decoded JPEG of the ordinary kind."""

    image: Image.Image  # RGBX or L
    quality: int
    has_metadata: bool  # which is left to Pillow to read


def open_plain(data: bytes, max_pixels: int) -> Plain | None:
    """Decode a plain JPEG to the pixels that Pillow would give, but sooner.

    Return None for any other kind of file, and for one that needs checking for damage.
    """
    try:
        width, height = _plain_size(data)
        if width * height > max_pixels:
            return None
        header = header_of(data)
        if _may_have_hole(data, header[-1][2]):
            return None
        tables = b""
        has_metadata = False
        for marker, start, end in header:
            if marker == QUANTISATION_TABLE:
                tables += data[start + 4 : end]
            elif marker > JFIF or (marker == JFIF and end - start != _JFIF_BYTES):
                has_metadata = True
        quality = _quality_of_tables(tables)
        is_grey = simplejpeg.decode_jpeg_header(data)[2] == "Gray"
        channels = 1 if is_grey else 4
        flat = pixels.allocate(width * height * channels)
        suits_numba = workload.decoding_suits_numba(data, width * height)
        if not (suits_numba and _decode_by_kernel(data, width, height, channels, flat)):
            simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGBX", buffer=flat)
    except (ValueError, KeyError):  # not a JPEG, or one that draws a warning
        return None
    image = pixels.as_image(flat, "L" if is_grey else "RGBX", (width, height))
    return Plain(image, quality, has_metadata)


def _decode_by_kernel(
    jpeg: bytes, width: int, height: int, channels: int, flat: np.ndarray
) -> bool:
    """Decode with our own decoder, and return whether it took the file."""
    from ..kernels.jpeg.decoder import decode

    return decode(pixels.padded(jpeg), (0, 0, width, height), channels, flat)


def _may_have_hole(jpeg: bytes, start: int) -> bool:
    """Return whether HOLE may occur after `start`. It looks at only one byte in 64."""
    return bytes(len(HOLE) // _PROBE_STEP) in jpeg[start::_PROBE_STEP]


def keepable(data: bytes, size: tuple[int, int], rgb: bytes) -> bytes | None:
    """Return the JPEG without its metadata, if the loader's strict decoder then gives `rgb`."""
    try:
        bare = _without_metadata(data)
        if _plain_size(bare) == size and simplejpeg.decode_jpeg(bare).tobytes() == rgb:
            return bare
    except (ValueError, KeyError):
        pass
    return None


def strict_complaint(jpeg: bytes) -> str:
    """Return the first warning or error that libjpeg has for a file, or "" if it has none."""
    try:
        colour = simplejpeg.decode_jpeg_header(jpeg)[2]
        output = "CMYK" if colour in ("CMYK", "YCCK") else "RGB"
        simplejpeg.decode_jpeg(jpeg, output)
    except (ValueError, KeyError) as error:
        return str(error)
    return ""


def scan_ranges(jpeg: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each scan's data in the first frame, of any kind of JPEG."""
    found = _AFTER_SCAN.search(jpeg, 2)
    while found and (marker := found[0][1]) != END_OF_IMAGE:
        start = found.end() + int.from_bytes(jpeg[found.end() : found.end() + 2])
        found = _AFTER_SCAN.search(jpeg, start)
        if marker == SCAN:
            yield start, found.start() if found else len(jpeg)


def zeros_are_noise(jpeg: bytes) -> bool:
    """Return whether zero bits decode to blocks with every coefficient set, as no picture's are.

    That holds for a single sequential scan, unless the first AC code ends the block.
    """
    try:
        segments = list(_segments(jpeg))
    except ValueError:
        return False
    markers = [marker for marker, _, _ in segments]
    if markers.count(SCAN) != 1 or not any(marker in _SEQUENTIAL for marker in markers):
        return False
    first_symbol = b""
    for marker, start, end in segments:
        at = start + 4
        while marker == HUFFMAN_TABLE and at < end:  # a number, 16 counts, and then the symbols
            if jpeg[at : at + 1] == _FIRST_AC_TABLE:
                first_symbol = jpeg[at + 17 : at + 18]
            at += 17 + sum(jpeg[at + 1 : at + 17])
    return first_symbol not in (b"", _END_OF_BLOCK)


def _plain_size(jpeg: bytes) -> tuple[int, int]:
    height, width, colour, subsampling = simplejpeg.decode_jpeg_header(jpeg)
    if colour not in ("YCbCr", "Gray") or subsampling not in _PLAIN_SUBSAMPLINGS:
        raise ValueError("not a plain JPEG")
    return width, height


def _segments(jpeg: bytes) -> Iterator[Segment]:
    """Yield the marker, start and end of each segment of the first frame.

    A scan's data is a gap between two segments.
    """
    at = 2
    while (head := jpeg[at : at + 4])[:2] != b"\xff\xd9":
        if len(head) < 4 or head[0] != 0xFF:
            raise ValueError("not a plain JPEG")
        marker = head[1]
        if not (marker in _CODING or JFIF <= marker <= LAST_APPLICATION or marker == COMMENT):
            raise ValueError("not a plain JPEG")
        end = at + 2 + int.from_bytes(head[2:])
        yield marker, at, end
        at = end
        if marker == SCAN:
            next_marker = _AFTER_SCAN.search(jpeg, at)
            at = next_marker.start() if next_marker else len(jpeg)
    yield END_OF_IMAGE, at, at + 2


def header_of(jpeg: bytes) -> list[Segment]:
    """Return the segments up to the first scan's, which is the last of them."""
    header = []
    for segment in _segments(jpeg):
        header.append(segment)
        if segment[0] == SCAN:
            break
    return header


def _without_metadata(jpeg: bytes) -> bytes:
    """Return the first frame, with only what affects decoding of JFIF's and Adobe's segments."""
    parts = []
    at = 0
    for marker, start, end in _segments(jpeg):
        parts.append(jpeg[at:start])
        at = end
        name = jpeg[start + 4 : start + 9]
        is_adobe = marker == ADOBE and name == b"Adobe" and end - start == _ADOBE_BYTES
        if marker < JFIF or is_adobe:
            parts.append(jpeg[start:end])
        elif marker == JFIF and name == b"JFIF\0" and end - start >= _JFIF_BYTES:
            # The same segment, with a thumbnail of 0 x 0.
            parts.append(b"\xff\xe0\0\x10" + jpeg[start + 4 : start + 16] + b"\0\0")
    return b"".join(parts)


def quality_of(opened: Image.Image) -> int | None:
    """Return the libjpeg quality nearest to an opened file's, or None if it is no JPEG."""
    tables = getattr(opened, "quantization", None)
    return _nearest_quality(tuple(tables[min(tables)])) if tables else None


@functools.lru_cache(maxsize=4096)
def _quality_of_tables(tables: bytes) -> int:
    """Return the quality nearest to a file's tables. Those with 16-bit steps raise ValueError."""
    starts = range(0, len(tables), _TABLE_BYTES)
    by_number = {tables[at]: tables[at + 1 : at + _TABLE_BYTES] for at in starts}
    if len(tables) % _TABLE_BYTES or max(by_number) > 3:
        raise ValueError("not a plain JPEG")
    steps = by_number[min(by_number)]
    return _nearest_quality(tuple(steps[place] for place in JpegImagePlugin.zigzag_index))


@functools.lru_cache(maxsize=4096)
def _nearest_quality(luminance: tuple[int, ...]) -> int:
    gaps = np.abs(_standard_steps() - luminance).sum(axis=1)
    return int(gaps.argmin()) + 1


@functools.cache
def _standard_steps() -> np.ndarray:
    return np.array(standard_tables())


@functools.cache
def standard_tables() -> list[list[int]]:
    """Return libjpeg's luminance tables for qualities 1 to 100: the one for 50, scaled."""
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "JPEG", quality=50)
    base = Image.open(file).quantization[0]  # type: ignore[attr-defined]
    tables = []
    for quality in range(1, 101):
        percent = 5000 // quality if quality < 50 else 200 - 2 * quality
        tables.append([min(max((step * percent + 50) // 100, 1), 255) for step in base])
    return tables
