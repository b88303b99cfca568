"""From what a user's function returns to stored images."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from ...common.errors import DsbError, Unusable
from ...config.storage import Storage
from ...images.clean import to_rgb
from ...images.encode import prepare
from ...readers.formats.dataset import image_from_array
from ...store.stored import MAX_SIDE, StoredImage

_ROUNDING = 1e-3  # by which a float may lie outside 0 to 1
_ACCEPTED = (
    "An image is a PIL image, or an array or a tensor that is H x W or has 1, 3 or 4 channels, "
    "of booleans, integers from 0 to 255 or floats from 0 to 1."
)


def as_batch(returned: Any, count: int) -> list[Any]:
    """Return the items that a function gave for `count` images, which must be as many."""
    is_stack = getattr(returned, "ndim", 3) >= 3
    is_ordered = not isinstance(returned, Mapping | set | str | bytes)
    if not (isinstance(returned, Iterable) and is_stack and is_ordered):
        raise DsbError(
            f"The function returned {_described(returned)}. It is given a list of images, and "
            "must return a list with an image for each, or one array or tensor of them all."
        )
    items = list(returned)
    if len(items) != count:
        raise DsbError(
            f"The function was given {count:,} images and returned {len(items):,}. It must return "
            "one for each, in the same order. Where it finds nothing, return a blank image."
        )
    return items


def store(output: Any, storage: Storage, key: str) -> StoredImage:
    """Shrink and encode what a function made of the image `key`, as the writer does a file."""
    try:
        image = _as_rgb(output)
        if not 0 < min(image.size) <= max(image.size) <= MAX_SIDE:
            raise Unusable(f"whose sides are not from 1 to {MAX_SIDE:,} pixels")
        file = io.BytesIO()
        image.save(file, "PPM")
        return prepare(file.getvalue(), storage, image.width * image.height)[0]
    except Unusable as reason:
        raise DsbError(
            f"For {key!r} the function returned {_described(output)}, {reason}. {_ACCEPTED}"
        ) from None


def _as_rgb(output: Any) -> Image.Image:
    """Convert by rules that never depend on an image's own range, which could mark its source."""
    if isinstance(output, Image.Image):
        if output.mode not in ("I", "F"):  # which have no scale of their own
            return to_rgb(output)
        output = np.asarray(output)
    if hasattr(output, "detach"):
        tensor = output.detach().cpu()
        output = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if not isinstance(output, np.ndarray) or output.dtype.kind not in "buif" or not output.size:
        raise Unusable("which is no image")
    try:
        image = image_from_array(_as_levels(output))
    except DsbError:
        raise Unusable("which is not the shape of an image") from None
    return to_rgb(image)


def _as_levels(values: np.ndarray) -> np.ndarray:
    """Return the values as uint8, unless they are 16-bit grey."""
    if values.dtype == np.uint8 or (values.dtype == np.uint16 and values.ndim == 2):
        return values
    low = values.min()
    high = values.max()
    if values.dtype.kind in "ui":
        if low >= 0 and high <= 255:
            return values.astype(np.uint8)
    elif low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return (values.astype(np.float32) * 255).round().astype(np.uint8)
    raise Unusable(f"with values from {low:g} to {high:g}")


def _described(value: Any) -> str:
    if isinstance(value, Image.Image):
        return f"one PIL image of mode {value.mode} and size {value.size}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} values of shape {tuple(value.shape)}"
    return "None" if value is None else f"an object of type {type(value).__name__}"
