"""Sixteen-bit files whose values have fewer bits, as a sensor's or a scanner's do."""

import io
from typing import Any

import numpy as np
from PIL import Image

_USUAL_BITS = (8, 10, 12, 14)
_WHITE = 65_535
_MOST_WHITE = 0.02  # the share of hot pixels and burnt-in text, which say nothing of the depth
# Pillow keeps only the high bytes of 16-bit colour. In the other byte order it keeps the low ones.
_OTHER_ORDER = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}


def stretched(image: Image.Image, kind: str, data: bytes) -> Image.Image | None:
    """Return a 16-bit image scaled from the fewest usual bits that hold it, or else None."""
    if kind not in ("PNG", "TIFF"):  # the others can state any depth, and are scaled by it
        return None
    values = _sixteen_bit_values(image, data)
    if values is None or values.min() < 0:
        return None
    is_white = values == _WHITE
    highest = values[~is_white].max() if is_white.mean() < _MOST_WHITE else _WHITE
    bits = next((bits for bits in _USUAL_BITS if highest < 1 << bits), None)
    if bits is None:
        return None
    values = np.minimum(values, (1 << bits) - 1)
    return Image.fromarray((values * np.float32(255 / ((1 << bits) - 1))).round().astype(np.uint8))


def _sixteen_bit_values(image: Image.Image, data: bytes) -> np.ndarray | None:
    """Return an image's values if it has 16 bits, unless it is in colour and uses them all."""
    if "transparency" in image.info:
        return None
    if image.mode.startswith("I"):
        return np.asarray(image)
    if image.mode != "RGB" or not image.format:
        return None
    again: Any = Image.open(io.BytesIO(data), formats=[str(image.format)])
    raw_mode = _raw_mode(again.tile[0].args)
    if raw_mode not in _OTHER_ORDER or np.asarray(image).max() >= 1 << (_USUAL_BITS[-1] - 8):
        return None
    other = _OTHER_ORDER[raw_mode]
    again.tile = [
        tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:]))
        for tile in again.tile
    ]
    return np.asarray(image, np.uint16) << 8 | np.asarray(again)


def _raw_mode(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else arguments[0]
