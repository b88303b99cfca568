"""What parquet and Arrow files share: a row's cell holds an image, or a list of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...common.errors import Unusable
from ..items import Item
from ..places.streams import is_damage
from ..splits import SPLIT_COLUMNS, stated_split

IMAGE_COLUMNS = ("image", "jpg", "jpeg", "png", "webp", "img", "image_bytes", "bytes", "images")


def images_in(cell: Any) -> list[Any]:
    """Return the scalar with each image's bytes. Hugging Face's struct has them first."""
    if isinstance(cell, pa.ListScalar):
        return [image for inner in cell.values or () for image in images_in(inner)]
    return [cell[0] if isinstance(cell, pa.StructScalar) and cell.is_valid else cell]


def splits_of(names: Sequence[str], read: Callable[[str], Any]) -> Iterator[str]:
    """Return each row's `stated` split. `read` gives the column that has one of `names`."""
    name = next((name for name in names if name.lower() in SPLIT_COLUMNS), None)
    return map(stated_split, read(name).to_pylist()) if name else itertools.repeat("")


def items_in_row(file: str, row: int, cell: Any, label: str, stated: str) -> list[Item]:
    """Return the items of one row. The cell may be None if it is known to be no list."""
    item = Item(f"{file}/{row}", file, (row, 0), label=label, stated=stated)
    if not isinstance(cell, pa.ListScalar):
        return [item]
    numbers = range(len(images_in(cell)))
    return [item._replace(key=f"{item.key}-{n}", place=(row, n, 0)) for n in numbers]


def picked(
    rows: Iterator[list[Any]], items: Iterable[Item], first_row: int, most_bytes: int
) -> Iterator[bytes | Unusable]:
    """Yield some items' bytes, from the images of each row from `first_row` on."""
    for row, run in itertools.groupby(items, lambda item: item.place[0]):
        try:
            images = next(itertools.islice(rows, row - first_row, None), [])
        except Exception as error:
            if not is_damage(error):
                raise
            images = []
        first_row = row + 1
        for item in run:
            yield _bytes_of(images[item.place[1]], most_bytes) if images else Unusable("damaged")


def _bytes_of(image: Any, most_bytes: int) -> bytes | Unusable:
    if not image.is_valid:
        return Unusable("no_bytes")
    return Unusable("too_large") if len(image.as_buffer()) > most_bytes else image.as_py()
