"""Masks from a folder of the user's."""

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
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


def _index(top: Path) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """The masks by their whole paths, and by every tail of those."""
    whole, tails = defaultdict(list), defaultdict(list)
    for path in sorted(top.rglob("[!.]*")):
        if path.suffix.lower() in _SUFFIXES and path.is_file():
            endings = _endings(PurePosixPath(path.relative_to(top).as_posix()))
            whole[endings[0]].append(path)
            for ending in endings:
                tails[ending].append(path)
    return whole, tails


class GivenMasks:
    """A mask's whole path ends its image's, or the other way round. None serves two images."""

    name = "the masks given"

    def __init__(self, folder: Path, sources: Sequence[str]) -> None:
        if not folder.is_dir():
            raise DsbError(f"{folder} is not a folder. Give --masks a folder of mask images.")
        self._folder, self._owners = folder, dict[Path, tuple[str, str]]()
        self._by_source = any((folder / name).is_dir() for name in sources)
        self._index = functools.cache(_index)

    def _paths(self, source: Source, split: str) -> list[Path | None]:
        whole, tails = self._index(self._folder / source.name if self._by_source else self._folder)
        paths: list[Path | None] = []
        for key in source.column(split, "key"):
            endings, image = _endings(PurePosixPath(key)), (source.name, key)
            found = next((whole[end] for end in endings if end in whole), tails.get(endings[0], []))
            if len(found) > 1 or (found and self._owners.setdefault(found[0], image) != image):
                raise DsbError(
                    f"It is not clear whether {found[0]} is the mask of {key!r} in {source.name}. "
                    "Give each image one mask, in folders like the images', under DIR/SOURCE."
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
            if image.mode == "P":  # its numbers are classes, unless it only shows greys
                colours = np.asarray(image.convert("RGB"))
                values = values if np.ptp(colours, axis=2).any() else colours[..., 0]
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
