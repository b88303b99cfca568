"""Masks from a folder of the user's."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image
from scipy import ndimage

from ...beton.source import Source
from ...errors import DsbError
from .draw import CLASSES, LEFT_LUNG, RIGHT_LUNG

_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "JPEG")
_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")


def _endings(path: PurePosixPath) -> list[str]:
    """Its tails without the extension, the longest first."""
    parts = [
        *path.parts[:-1],
        re.sub(r"(@|[-_. ]?(mask|seg|segmentation))$", "", path.stem.lower()),
    ]
    return ["/".join(parts[start:]).lower() for start in range(len(parts))]


class GivenMasks:
    """A mask is named as its image is, with as many of its folders as it takes to tell it apart."""

    name = "the masks given"

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise DsbError(f"{folder} is not a folder. Give --masks a folder of mask images.")
        self._folder = folder
        self._files: dict[str, dict[str, list[Path]]] = {}

    def _index(self, source: str) -> dict[str, list[Path]]:
        if source not in self._files:
            top = self._folder / source if (self._folder / source).is_dir() else self._folder
            index = self._files[source] = {}
            for path in sorted(top.rglob("[!.]*")):
                if path.suffix.lower() in _SUFFIXES and path.is_file():
                    for ending in _endings(PurePosixPath(path.relative_to(top).as_posix())):
                        index.setdefault(ending, []).append(path)
        return self._files[source]

    def _paths(self, source: Source, split: str) -> list[Path | None]:
        index, paths = self._index(source.name), list[Path | None]()
        owners: dict[Path, str] = {}
        for key in source.column(split, "key"):
            found = next((index[end] for end in _endings(PurePosixPath(key)) if end in index), [])
            if len(found) > 1 or (found and owners.setdefault(found[0], key) != key):
                raise DsbError(
                    f"It is not clear whether {found[0]} is the mask of {key!r} in {source.name}. "
                    "Give each image one mask, and lay the masks out in the images' folders."
                )
            paths.append(found[0] if found else None)
        return paths

    def identity(self, source: Source) -> str:
        """It changes when any of the source's masks does."""
        paths = [path for split in ("train", "val") for path in self._paths(source, split) if path]
        if not paths:
            raise DsbError(
                f"{self._folder} has no mask for any image of {source.name}, such as "
                f"{source.column('train', 'key')[0]!r}. Name each mask as its image is named."
            )
        digest = hashlib.sha256()
        for path in paths:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:16]

    def masks(self, source: Source, split: str) -> Iterator[np.ndarray | None]:
        return (_read(path) if path else None for path in self._paths(source, split))


def _read(path: Path) -> np.ndarray:
    """Class numbers from 0 to 14, or else the lungs in white."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            values = np.asarray(image if image.mode in ("P", "I", "I;16") else image.convert("L"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DsbError(f"The mask {path} cannot be read ({error}). Mend or delete it.") from None
    if 1 < (most := int(values.max())) <= len(CLASSES):
        return (1 << values.astype(np.uint16)) >> 1
    return _as_two_lungs(values > most / 2)


def _as_two_lungs(lungs: np.ndarray) -> np.ndarray:
    """Each patch goes whole to its side, unless the lungs touch. The left one is on the right."""
    patches, rows, columns = ndimage.label(lungs)[0], *np.nonzero(lungs)
    masks = np.zeros(lungs.shape, np.uint16)
    if len(rows):
        own = patches[rows, columns] - 1
        sizes, middle = np.bincount(own), (columns.min() + columns.max()) / 2
        centres = (np.bincount(own, columns) / sizes)[own]
        places = columns if sizes.max() > 0.9 * len(rows) else centres
        masks[rows, columns] = np.where(places > middle, LEFT_LUNG, RIGHT_LUNG)
    return masks
