"""Small copies of the images that a study's report shows, so that it needs no workspace."""

import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypedDict

from PIL import Image, ImageOps

from ..report.parts.section import Picture

_SIDE = 112


class Example(TypedDict):
    """An image's path within its dataset, and the number of its copy among the pictures."""

    key: str
    picture: int


def zip_of_pictures(image: Callable[[int], Image.Image], numbers: Iterable[int]) -> bytes:
    """Return a zip with a small whole copy of each numbered image."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number in sorted(set(numbers)):
            file = io.BytesIO()
            ImageOps.pad(image(number), (_SIDE,) * 2, color="#eee").save(file, "JPEG", quality=85)
            archive.writestr(zipfile.ZipInfo(f"{number}.jpg"), file.getvalue())
    return content.getvalue()


def load_pictures(path: Path, examples: Iterable[Example]) -> list[Picture]:
    """Return some of the pictures in such a zip, or raise ValueError."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [Picture(archive.read(f"{one['picture']}.jpg"), one["key"]) for one in examples]
    except (OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name}: {error}") from None
