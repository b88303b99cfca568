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

from ...common.errors import DsbError
from ...store.source import Source
from .draw import CLASSES, LEFT_LUNG, RIGHT_LUNG

_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "JPEG")
_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
_MASK_WORD = re.compile(r"(@|[-_. ]?(mask|seg|segmentation))$")  # that may end a mask's name
_JOINED_LUNGS_SHARE = 0.9  # a region with more of the pixels than this holds both lungs


def _tails(path: PurePosixPath) -> list[str]:
    """Return a path's tails in lower case, the longest first: a/B_mask.png gives a/b and b."""
    parts = [*path.parts[:-1], _MASK_WORD.sub("", path.stem.lower())]
    return ["/".join(parts[start:]).lower() for start in range(len(parts))]


class _MaskIndex:
    """The mask files under a folder, by their whole paths and by every tail of those."""

    def __init__(self, top: Path) -> None:
        self._by_path: dict[str, list[Path]] = defaultdict(list)
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(top.rglob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                tails = _tails(PurePosixPath(path.relative_to(top).as_posix()))
                self._by_path[tails[0]].append(path)
                for tail in tails:
                    self._by_tail[tail].append(path)

    def candidates(self, key: str) -> list[Path]:
        """Return the masks whose path ends an image's key, or else those that end with the key."""
        tails = _tails(PurePosixPath(key))
        for tail in tails:
            if tail in self._by_path:
                return self._by_path[tail]
        return self._by_tail.get(tails[0], [])


class GivenMasks:
    """A Segmenter that reads masks from a folder. No mask may serve two images."""

    name = "the masks given"

    def __init__(self, folder: Path, sources: Sequence[str]) -> None:
        if not folder.is_dir():
            raise DsbError(f"{folder} is not a folder. Give --masks a folder of mask images.")
        self._folder = folder
        self._has_source_folders = any((folder / name).is_dir() for name in sources)
        self._index_of = functools.cache(_MaskIndex)
        self._image_of_mask: dict[Path, tuple[str, str]] = {}

    def _paths(self, source: Source, split: str) -> list[Path | None]:
        """Return the path of each image's mask, or None where it has none."""
        top = self._folder / source.name if self._has_source_folders else self._folder
        index = self._index_of(top)
        paths: list[Path | None] = []
        for key in source.column(split, "key"):
            candidates = index.candidates(key)
            if not candidates:
                paths.append(None)
                continue
            mask = candidates[0]
            image = (source.name, key)
            if len(candidates) > 1 or self._image_of_mask.setdefault(mask, image) != image:
                raise DsbError(
                    f"It is not clear whether {mask} is the mask of {key!r} in {source.name}. "
                    "Give each image one mask, in folders like the images', under DIR/SOURCE."
                )
            paths.append(mask)
        return paths

    def identity(self, source: Source) -> str:
        """Return a digest that changes when any of the source's masks does."""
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
        """Yield each image's masks in turn, or None where it has none."""
        return (_read(path) if path else None for path in self._paths(source, split))


def _read(path: Path) -> np.ndarray:
    """Read a mask of class numbers from 0 to 14, or else of the lungs in white, as bits."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            values = np.asarray(image if image.mode in ("P", "I", "I;16") else image.convert("L"))
            if image.mode == "P":  # its numbers are classes, unless it only shows greys
                colours = np.asarray(image.convert("RGB"))
                values = values if np.ptp(colours, axis=2).any() else colours[..., 0]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DsbError(f"The mask {path} cannot be read ({error}). Mend or delete it.") from None
    highest = int(values.max())
    if 1 < highest <= len(CLASSES):
        return (1 << values.astype(np.uint16)) >> 1  # 0 is the background, and sets no bit
    return _as_two_lungs(values > highest / 2)


def _as_two_lungs(lungs: np.ndarray) -> np.ndarray:
    """Split a mask of both lungs into the left one, which is on the image's right, and the right.

    Each connected region goes whole to its side, unless the lungs touch.
    """
    masks = np.zeros(lungs.shape, np.uint16)
    rows, columns = np.nonzero(lungs)
    if not len(rows):
        return masks
    region_of_pixel = ndimage.label(lungs)[0][rows, columns] - 1
    sizes = np.bincount(region_of_pixel)
    if sizes.max() > _JOINED_LUNGS_SHARE * len(rows):
        xs = columns
    else:
        centres = np.bincount(region_of_pixel, columns) / sizes
        xs = centres[region_of_pixel]
    middle = (columns.min() + columns.max()) / 2
    masks[rows, columns] = np.where(xs > middle, LEFT_LUNG, RIGHT_LUNG)
    return masks
