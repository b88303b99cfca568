"""A grid of a source's images, as stored or as the model gets them."""

import math
from contextlib import closing
from pathlib import Path

from PIL import Image

from ..common.errors import DsbError
from ..common.files import atomic_path
from ..store.reader import BetonFile

_TILE = 160  # pixels
_GAP = 4  # pixels
_MAX_COLUMNS = 8
_BACKGROUND = (40, 40, 40)
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def stored_images(file: BetonFile, count: int) -> list[Image.Image]:
    """Return a file's first images, shrunk but whole. Its order is random, so they are typical."""
    images = []
    for index in range(min(count, len(file))):
        image = file.image(index)
        image.thumbnail((_TILE, _TILE))
        images.append(image)
    return images


def augmented_images(
    name: str, file: BetonFile, count: int, level: str, seed: int
) -> list[Image.Image]:
    """Return the images of one training batch, with their normalisation undone."""
    from ..loader.backends.select import LoaderOptions  # these bring in Numba and torch
    from ..loader.device import find_device
    from ..loader.plan.planner import StreamSpec
    from ..loader.stream import Stream
    from ..loader.transforms.pictures import as_pictures

    stream_spec = StreamSpec(count, _TILE, level, seed)
    stream = Stream({name: file}, stream_spec, LoaderOptions(find_device("cpu"), "portable"))
    with closing(stream.training(0)) as batches:
        images = next(batches)[0]
        return [Image.fromarray(pixels) for pixels in as_pictures(images, stream_spec.input_spec)]


def save_sheet(images: list[Image.Image], path: Path) -> None:
    """Save the images as one grid, each in the centre of its tile."""
    file_format = _FORMATS.get(path.suffix.lower())
    if file_format is None:
        raise DsbError(f"Cannot save a contact sheet as {path}. End its name in .png or .jpg.")
    if not images:
        raise DsbError("That split has no images to show. Choose the other with --split.")
    columns = min(_MAX_COLUMNS, len(images))
    rows = math.ceil(len(images) / columns)
    stride = _TILE + _GAP
    sheet = Image.new("RGB", (columns * stride + _GAP, rows * stride + _GAP), _BACKGROUND)
    for number, image in enumerate(images):
        row, column = divmod(number, columns)
        left = column * stride + _GAP + (_TILE - image.width) // 2
        top = row * stride + _GAP + (_TILE - image.height) // 2
        sheet.paste(image, (left, top))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        sheet.save(partial, file_format)
