"""From what a user's function returns to stored images."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...common.errors import DsbError, Unusable
from ...config.storage import Storage
from ...images.clean import to_rgb
from ...images.encode import prepare
from ...images.pixels import is_on_unit_scale
from ...readers.formats.dataset import image_from_array
from ...store.phash import count_levels
from ...store.stored import MAX_SIDE, StoredImage
from ..assemble.caveats import is_blank

_ACCEPTED = (
    "An image is a PIL image, or an array or a tensor that is H x W or has 1, 3 or 4 channels, "
    "of booleans, integers from 0 to 255 or floats from 0 to 1."
)


class Output(NamedTuple):
    """What is stored of one of the function's images."""

    image: StoredImage
    is_blank: bool


def as_batch(returned: Any, keys: list[str]) -> list[Image.Image]:
    """Return an RGB copy of the image that a function gave for each key.

    Each is copied before the next is asked for, since a generator may draw them on one canvas.
    """
    is_stack = getattr(returned, "ndim", 3) >= 3
    is_ordered = not isinstance(returned, Mapping | set | str | bytes)
    if not (isinstance(returned, Iterable) and is_stack and is_ordered):
        raise DsbError(
            f"The function returned {_described(returned)}. It is given a list of images, and "
            "must return a list with an image for each, or one array or tensor of them all."
        )
    items = iter(returned)
    images = [_copied(item, key) for key, item in zip(keys, items, strict=False)]
    count = len(images) + sum(1 for _ in items)
    if count != len(keys):
        raise DsbError(
            f"The function was given {len(keys):,} images and returned {count:,}. It must return "
            "one for each, in the same order. Where it finds nothing, return a blank image."
        )
    if not isinstance(returned, Iterator):
        _require_apart(list(returned), images, keys)
    return images


def store(image: Image.Image, storage: Storage) -> Output:
    """Shrink and encode an image from `as_batch`, as the writer does a file."""
    file = io.BytesIO()
    image.save(file, "PPM")
    stored, original = prepare(file.getvalue(), storage, image.width * image.height)
    return Output(stored, bool(is_blank(count_levels(original.levels)[None])[0]))


def _copied(output: Any, key: str) -> Image.Image:
    try:
        image = _as_rgb(output)
        if not 0 < min(image.size) <= max(image.size) <= MAX_SIDE:
            raise Unusable(f"whose sides are not from 1 to {MAX_SIDE:,} pixels")
    except Unusable as reason:
        raise DsbError(
            f"For {key!r} the function returned {_described(output)}, {reason}. {_ACCEPTED}"
        ) from None
    return image.copy()


def _require_apart(outputs: list[Any], images: list[Image.Image], keys: list[str]) -> None:
    """Raise DsbError if a list holds one canvas twice, unless that is of one colour."""
    key_at: dict[int, str] = {}
    for output, image, key in zip(outputs, images, keys, strict=True):
        earlier = key_at.setdefault(_address(output), key)
        if earlier != key and image.getcolors(1) is None:
            raise DsbError(
                f"The function returned the same object or memory for {earlier!r} and {key!r}, "
                "so one has overwritten the other. Return a copy of it for each."
            )


def _address(output: Any) -> int:
    """Return what two images share if one is a view of the other."""
    if isinstance(output, np.ndarray):
        return output.ctypes.data
    return output.data_ptr() if hasattr(output, "data_ptr") else id(output)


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
    elif is_on_unit_scale(low, high):
        return (values.astype(np.float32) * 255).round().astype(np.uint8)
    raise Unusable(f"with values from {low:g} to {high:g}")


def _described(value: Any) -> str:
    if isinstance(value, Image.Image):
        return f"one PIL image of mode {value.mode} and size {value.size}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} values of shape {tuple(value.shape)}"
    return "None" if value is None else f"an object of type {type(value).__name__}"
