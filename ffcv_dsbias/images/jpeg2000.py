"""JPEG 2000 at the depths that Pillow would show wrongly."""

import numpy as np
from PIL import Image

from ..common.errors import import_extra

_CODESTREAM = b"\xff\x4f\xff\x51"
_DEPTH_OFFSET = 42  # from there to the first channel's sign and depth


def load(image: Image.Image, data: bytes) -> Image.Image:
    """Decode an opened JPEG 2000 file so that white is its mode's highest value."""
    is_signed, bits_less_one = divmod(data[data.index(_CODESTREAM) + _DEPTH_OFFSET], 128)
    bits = bits_less_one + 1
    if bits > 8 and not image.mode.startswith(("I", "P")):
        return Image.frombytes(image.mode, image.size, _to_bytes(data, bits, bool(is_signed)))
    image.load()
    if bits < 8 and image.mode in ("L", "RGB"):  # Pillow only shifts, so 1-bit white is 128
        white = 256 - 2 ** (8 - bits)
        return image.point(lambda level: min(round(level * 255 / white), 255))
    return image


def _to_bytes(data: bytes, bits: int, is_signed: bool) -> bytes:
    """Decode to 8 bits with Pillow's rounding. Pillow itself wraps white round to black."""
    openjpeg = import_extra("openjpeg", "dicom", "JPEG 2000 in colour of over 8 bits")
    levels = openjpeg.decode(data).astype(np.int32)
    if is_signed:
        levels += 2 ** (bits - 1)
    step = 2 ** (bits - 8)
    return ((levels + step // 2) // step).clip(0, 255).astype(np.uint8).tobytes()
