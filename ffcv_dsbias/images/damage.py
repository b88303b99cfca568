"""Finding files in which a stretch of bytes was zeroed, and that would decode to a wrong image.

A hole in an archive and an unfinished download both leave such zeros. Flat pictures compress to
runs of zeros as well, so each check also needs a fault in the file's own structure.
"""

import re
import zlib

from . import jpeg, tiff

_ZEROS = bytes(32)
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_JPEG_2000_STARTS = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_JPEG_2000_TILE = b"\xff\x90\0\x0a"
_END_OF_IMAGE = b"\xff\xd9"  # in JPEG and in JPEG 2000
# What libjpeg says when a scan's data and its blocks do not end together.
_OUT_OF_STEP = re.compile("premature end|bad huffman code|instead of rst|progression", re.I)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")
_MOST_STRAY_BYTES = 16  # some encoders leave a few after a sound scan


def is_damaged(data: bytes) -> bool:
    """Return whether a file has zeros where its pixels should be, if its format can show that."""
    if data.startswith(b"\xff\xd8"):
        return _ZEROS in data and _jpeg_is_damaged(data)
    if data.startswith(_PNG_START):
        return _ZEROS in data and _png_fails_crc(data)
    if data.startswith((b"II", b"MM")):
        return _ZEROS in data and tiff.fails_checksum(data)
    if data.startswith(_JPEG_2000_STARTS):
        return data.endswith(_ZEROS) and _END_OF_IMAGE not in data.partition(_JPEG_2000_TILE)[2]
    if data.startswith(b"WEBP", 8):  # lossy data ends in the last bits of an arithmetic code
        return data.endswith(jpeg.HOLE) and b"VP8L" not in data and _riff_ends_in_zeros(data)
    if data.startswith(b"ftypavi", 4):
        return data.endswith(jpeg.HOLE) and _avif_ends_in_zeros(data)
    return False


def _jpeg_is_damaged(data: bytes) -> bool:
    """Return whether a scan has a run of zeros that cannot be a flat part of the picture."""
    scans = []
    padding = 0  # cameras add zeros after a scan
    for start, end in jpeg.scan_ranges(data):
        if end == len(data) and data.endswith(_ZEROS):  # the file ends with no closing marker
            return True
        scans.append(data[start:end].rstrip(b"\0"))
        padding += end - start - len(scans[-1])
    if not any(_ZEROS in scan for scan in scans):
        return False
    if jpeg.HOLE in scans[0] and jpeg.zeros_are_noise(data):  # the decoder misses some holes
        return True
    complaint = jpeg.strict_complaint(data)
    if left_over := _LEFT_OVER.search(complaint):
        return int(left_over[1]) > padding + _MOST_STRAY_BYTES
    return bool(_OUT_OF_STEP.search(complaint))


def _png_fails_crc(data: bytes) -> bool:
    """Return whether a chunk that the pixels depend on fails its CRC. Pillow passes over IDAT's."""
    at = len(_PNG_START)
    while (kind := data[at + 4 : at + 8]).isalpha() and kind != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        stated = data[end : end + 4]
        if len(stated) < 4:  # it is cut short, which is for the decoder to judge
            return False
        if kind in _PNG_PIXEL_CHUNKS and zlib.crc32(data[at + 4 : end]) != int.from_bytes(stated):
            return True
        at = end + 4
    return False


def _riff_ends_in_zeros(data: bytes) -> bool:
    """Return whether a WebP's chunk of lossy data ends in zeros, and not only what follows it."""
    at = data.find(b"VP8 ")
    end = at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
    return at >= 0 and data.endswith(jpeg.HOLE, at, end)


def _avif_ends_in_zeros(data: bytes) -> bool:
    """Return whether the box of coded data ends in zeros. AV1 ends a frame with a set bit."""
    at = 0
    while (size := int.from_bytes(data[at : at + 4])) >= 8:
        if data.startswith(b"mdat", at + 4):
            return data.endswith(jpeg.HOLE, at, at + size)
        at += size
    return False
