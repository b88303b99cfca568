"""A quick way to decode the plain grey PNG files in which X-rays come."""

import zlib

import numpy as np
from PIL import Image

from . import pixels, workload

_SIGNATURE_BYTES = 8
_END = b"\0\0\0\0IEND\xaeB`\x82"
_PIXEL_BYTES = {"L": 1, "I;16B": 2}  # by Pillow's name for a file's layout


def load(opened: Image.Image, data: bytes) -> Image.Image:
    """Decode an opened PNG file to Pillow's pixels. Pillow itself takes any that is unusual."""
    image = _load_plain(opened, data)
    if image is None:
        opened.load()
        return opened
    image.info = opened.info
    return image


def _load_plain(opened: Image.Image, data: bytes) -> Image.Image | None:
    """Return the image if it is grey, its rows are in order, and nothing is wrong with them."""
    tiles = getattr(opened, "tile", [])
    layout = tiles[0].args if len(tiles) == 1 else None
    if (
        layout not in _PIXEL_BYTES
        or opened.info.get("interlace")
        or not workload.suits_numba(opened)
    ):
        return None
    step = _PIXEL_BYTES[layout]
    row_bytes = opened.width * step
    filtered = _inflate(_pixel_stream(data), (1 + row_bytes) * opened.height)
    if filtered is None:
        return None

    from ..kernels.unfilter import unfilter

    flat = pixels.allocate(row_bytes * opened.height)
    if not unfilter(np.frombuffer(filtered, np.uint8), opened.height, step, flat):
        return None
    if layout == "L":
        return pixels.as_image(flat, "L", opened.size)
    return Image.frombytes(opened.mode, opened.size, flat.data, "raw", layout)


def _pixel_stream(data: bytes) -> bytes:
    """Return the content of the IDAT chunks, or nothing for an animation or if others follow."""
    view = memoryview(data)
    parts = []
    at = _SIGNATURE_BYTES
    while at < len(data):
        kind = data[at + 4 : at + 8]
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if kind == b"IDAT":
            parts.append(view[at + 8 : end])
        elif parts or kind in (b"acTL", b"fcTL", b"fdAT"):
            break
        at = end + 4
    return b"".join(parts) if data.startswith(_END, at) else b""


def _inflate(stream: bytes, size: int) -> bytes | None:
    """Return a zlib stream's content, if it is sound and has exactly `size` bytes."""
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(stream, size + 1)
    except zlib.error:
        return None
    return content if inflater.eof and len(content) == size else None
