"""Images in NumPy's .npy and .npz files."""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np

from ...common.errors import DsbError, Unusable
from ..items import NOT_AN_IMAGE, Item, LeftOut, Listing
from ..labels import as_label
from ..places.streams import peek
from .base import Context
from .dataset import as_file

_CHANNELS = (1, 3, 4)
# The usual names of arrays of images.
_IMAGES = "images?|imgs?|data"
_X = "^[xX](?![a-z])|(?<=_)[xX]$"
_SMALLEST_SIDE = 8
_FLATTENED = (28 * 28, 32 * 32 * 3)  # the rows of MNIST and CIFAR, which are not one image


class _Array(NamedTuple):
    """An array whose values lie in a stream from `start` on."""

    name: str
    stream: IO[bytes]
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype
    is_by_columns: bool

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The shape of each of its images, or () if it holds none."""
        shape = self.shape
        is_one = len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS)
        each = shape if is_one else shape[1:]
        sides = [side for side in each if side >= _SMALLEST_SIDE]
        if len(sides) != 2 or len(each) > 3 or math.prod(each) // math.prod(sides) not in _CHANNELS:
            return ()
        if len(shape) == 2:  # as tables of features are too
            return each if self.dtype.kind == "u" and shape[1] not in _FLATTENED else ()
        return each if self.dtype.kind in "uf" else ()

    @property
    def length(self) -> int:
        """The number of its images."""
        return math.prod(self.shape) // math.prod(self.image_shape) if self.image_shape else 0

    def read(self, first: int, count: int) -> np.ndarray:
        """Return a run of its values."""
        self.stream.seek(self.start + first * self.dtype.itemsize)
        return np.frombuffer(self.stream.read(count * self.dtype.itemsize), self.dtype, count)


@contextmanager
def _opened(context: Context, file: str) -> Iterator[list[_Array]]:
    """Open a file's arrays, and read none of their values."""
    with ExitStack() as stack:
        stream = stack.enter_context(context.location.open(file))
        streams: dict[str, IO[bytes]] = {"": stream}
        if peek(stream, 2) == b"PK":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            streams = {name[:-4]: stack.enter_context(archive.open(name)) for name in members}
        yield [_array_in(name, stream) for name, stream in streams.items()]


def _array_in(name: str, stream: IO[bytes]) -> _Array:
    npy = np.lib.format
    is_first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, is_by_columns, dtype = read_header(stream)
    return _Array(name, stream, stream.tell(), shape, dtype, is_by_columns)


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each image by its array and its index."""
    with _opened(context, file) as arrays:
        entries = (entry for array in arrays for entry in _entries(context, file, array, arrays))
        yield from ((entry, at) for at, entry in enumerate(entries) if at >= cursor)


def _entries(
    context: Context, file: str, array: _Array, arrays: list[_Array]
) -> Iterator[Item | LeftOut]:
    key = f"{file}/{array.name}".rstrip("/")
    if array not in _of_images(arrays):
        yield LeftOut(NOT_AN_IMAGE, example=key)
        return
    if array.is_by_columns:
        raise DsbError(f"{key} is in Fortran's order. Save `np.ascontiguousarray` of it.")
    labels = _labels(array, arrays) if context.classes else []
    number = arrays.index(array)
    for index in range(array.length):
        label = as_label(labels[index]) if labels else ""
        yield Item(f"{key}/{index}", file, (number, index, 0), label=label)


def _of_images(arrays: list[_Array]) -> list[_Array]:
    """Return a file's arrays of images. Beside those, others of a like shape are not images."""
    shaped = [array for array in arrays if array.length]
    named = [array for array in shaped if re.search(f"{_IMAGES}|{_X}", array.name)]
    largest = max((array.image_shape for array in shaped), key=math.prod, default=())
    return named or [array for array in shaped if array.image_shape == largest]


def _labels(images: _Array, arrays: list[_Array]) -> list[object]:
    """Return the labels that are named after some images, as train_labels and y_train are."""
    name = re.sub(_IMAGES, "labels", images.name)
    name = re.sub(_X, "y", name)
    for array in arrays:
        is_column = array.shape in ((images.length,), (images.length, 1))
        if array.name == name and is_column and not array.dtype.hasobject:
            return array.read(0, images.length).tolist()
    return []


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield each item's pixels as a file."""
    with _opened(context, items[0].file) as arrays:
        for number, index, _ in (item.place for item in items):
            array = arrays[number]
            size = math.prod(array.image_shape)
            if size * array.dtype.itemsize > context.limits.bytes:
                yield Unusable("too_large")
            else:
                yield as_file(array.read(index * size, size).reshape(array.image_shape))
