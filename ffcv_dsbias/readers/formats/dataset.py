"""Images in a torch or Hugging Face dataset."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from ...common.errors import DsbError, Unusable, did_you_mean
from ...images.clean import turn_upright
from ...images.profiles import is_srgb
from ..items import Item, Listing
from ..labels import LABEL_COLUMNS, as_label
from ..places.in_memory import InMemory
from .base import Context

_IMAGE_COLUMNS = ("image", "img", "jpg", "png", "pixel_values")
_CHANNELS = (1, 3, 4)


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its index. Only with classes may that have to load it."""
    dataset = cast(InMemory, context.location).datasets[file]
    labels = _labels(dataset, cursor, context.columns.label) if context.classes else None
    for index in range(cursor, len(dataset)):
        label = next(labels) if labels else ""
        yield Item(f"{file}/{index}", file, (index, 0), label=label), index


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each original's bytes where the dataset has them, and else its pixels as a file."""
    dataset = _undecoded(cast(InMemory, context.location).datasets[items[0].file])
    for item in items:
        try:
            data = as_file(_image_of(_load(dataset, item.place[0])))
        except Unusable as reason:
            yield reason
        else:
            yield Unusable("too_large") if len(data) > context.limits.bytes else data


def _load(dataset: Any, index: int) -> Any:
    """Return an item. A fault in the user's code must not pass for a damaged image."""
    try:
        return dataset[index]
    except Exception as error:
        if isinstance(error, OSError) and error.errno is None:  # Pillow's, for a bad file
            raise Unusable("unreadable") from None
        raise DsbError(
            f"Item {index} of the dataset raised {type(error).__name__}: {error}. Mend the dataset."
        ) from error


def _undecoded(dataset: Any) -> Any:
    """Have a Hugging Face dataset give its images' files, unless it transforms them."""
    if not hasattr(dataset, "cast_column") or dataset.format["type"] == "custom":
        return dataset
    columns = [name for name, kind in dataset.features.items() if type(kind).__name__ == "Image"]
    if not columns:
        return dataset
    column = _image_column(columns)
    feature = type(dataset.features[column])(decode=False)
    return dataset.with_format(None).select_columns(column).cast_column(column, feature)


def _image_of(item: Any) -> Any:
    """Return the image in an item that is a pair, a row of named columns, or the image itself."""
    if isinstance(item, tuple | list):
        return item[0]
    return item[_image_column(list(item))] if isinstance(item, Mapping) else item


def _image_column(columns: list[str]) -> str:
    """Return the column with a usual name for images, or else the only one."""
    usual = [name for name in _IMAGE_COLUMNS if name in columns]
    if not usual and len(columns) != 1:
        raise DsbError(
            f"The dataset's rows have {', '.join(columns)}. Rename the wanted images to `image`."
        )
    return (usual or columns)[0]


def as_file(image: Any) -> bytes:
    """Return an image file's bytes, with nothing lost."""
    if isinstance(image, Mapping):  # Hugging Face's
        image = image.get("bytes") or image.get("path")
    if image is None:
        raise Unusable("no_bytes")
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | Path):
        return _read_file(Path(image))
    if not isinstance(image, Image.Image):
        image = image_from_array(image)
    turn = turn_upright(image)
    if turn is not None:
        image = image.transpose(turn)
        image.info.pop("exif", None)
    if image.mode == "HSV":  # which no file format holds
        image = image.convert("RGB")
    file = io.BytesIO()
    if image.mode in ("RGB", "L") and "transparency" not in image.info and is_srgb(image):
        image.save(file, "PPM")
    elif image.mode in ("CMYK", "LAB", "YCbCr", "F", "I"):
        image.save(file, "TIFF")
    else:
        image.save(file, "PNG", compress_level=0)
    return file.getvalue()


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DsbError(
            f"The dataset gives {str(path)[:200]!r} for an image, which cannot be read as a file "
            f"({error.strerror}). Each item must be an image, or the path of one."
        ) from None


def image_from_array(values: Any) -> Image.Image:
    """Convert a tensor or an array, with its channels first or last."""
    is_tensor = hasattr(values, "detach")
    if is_tensor and values.is_floating_point():  # NumPy has no bfloat16
        values = values.float()
    pixels = np.asarray(values.detach().cpu() if is_tensor else values)
    if pixels.ndim == 3 and len(pixels) in _CHANNELS and (is_tensor or pixels.shape[2] > 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype.kind == "f" and pixels.size and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = (pixels * 255).round().astype(np.uint8)
    is_grey = pixels.ndim == 2 and pixels.dtype in (np.uint8, np.uint16)
    is_colour = pixels.ndim == 3 and pixels.shape[2] in _CHANNELS and pixels.dtype == np.uint8
    if not (is_grey or is_colour):
        raise DsbError(
            f"The dataset gives {pixels.dtype} values of shape {pixels.shape} for an image. It "
            "must give PIL images, uint8, or floats from 0 to 1, alone or first in a tuple. Take "
            "away any Normalize."
        )
    return Image.fromarray(pixels)


def _labels(dataset: Any, start: int, column: str | None) -> Iterator[str]:
    """Yield each item's class from `start` on, by its name if the dataset has names."""
    if hasattr(dataset, "features"):
        column = _label_column(list(dataset.features), column)
        names = getattr(dataset.features[column], "names", None)
        cells = dataset.with_format(None)[column][start:]
    else:
        names = _class_names(dataset) if column is None else None
        cells = _torch_labels(dataset, start, column)
    for cell in cells:
        value = _one_value(cell)
        is_named = names and isinstance(value, int) and 0 <= value < len(names)
        yield as_label(names[value] if names and is_named else value)


def _one_value(cell: Any) -> Any:
    """Return a label as a Python value. It may come in an array of one, as MedMNIST's do."""
    if not isinstance(cell, list | tuple) and not hasattr(cell, "tolist"):
        return cell
    values = np.ravel(cell.tolist() if hasattr(cell, "tolist") else cell).tolist()
    if len(values) > 1:
        raise DsbError(
            f"The dataset gives {len(values)} values for an image's label. It must give one "
            "class, as a number or a name."
        )
    return values[0] if values else None


def _class_names(dataset: Any) -> list[str] | None:
    """Return a torch dataset's names for its labels, unless a transform renumbers those."""
    if type(dataset).__name__ == "Subset":
        return _class_names(dataset.dataset)
    if getattr(dataset, "target_transform", None) is not None:
        return None
    return list(getattr(dataset, "classes", ()))


def _stored_labels(dataset: Any) -> Sequence[Any] | None:
    """Return the labels that torchvision's own code gives, as that spares loading the images.

    Any other class may give labels that are not its `targets`, and so does an `ImageFolder` whose
    `samples` were edited.
    """
    is_torchvision = str(getattr(dataset.__getitem__, "__module__", "")).startswith("torchvision.")
    if not is_torchvision or getattr(dataset, "target_transform", None) is not None:
        return None
    if hasattr(dataset, "samples"):
        return [sample[1] for sample in dataset.samples]
    return getattr(dataset, "targets", None)


def _torch_labels(dataset: Any, start: int, column: str | None) -> Iterator[Any]:
    stored = _stored_labels(dataset) if column is None else None
    if stored is not None and len(stored) == len(dataset):
        yield from stored[start:]
        return
    for index in range(start, len(dataset)):
        try:
            item = _load(dataset, index)
        except Unusable:
            item = None
        if isinstance(item, Mapping):
            yield item[_label_column(list(item), column)]
        elif column and item is not None:
            raise DsbError(
                f"The dataset's items have no named columns, so none is {column!r}. Pass "
                "classes=True to take the second part of each (image, label)."
            )
        else:
            yield item[1] if isinstance(item, tuple | list) and len(item) > 1 else None


def _label_column(columns: list[str], wanted: str | None) -> str:
    found = next(
        (name for name in ([wanted] if wanted else LABEL_COLUMNS) if name in columns), None
    )
    if found is None:
        suggestion = did_you_mean(wanted or "", columns)
        raise DsbError(
            f"The dataset has no column {wanted or 'label'!r}.{suggestion} "
            f"It has {', '.join(columns)}. Name one with label_column."
        )
    return found
