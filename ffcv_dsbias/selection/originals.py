"""What the samples tables say of several sources' original files, and which are duplicates."""

from collections.abc import Sequence

import numpy as np

from ..common.errors import DsbError
from ..store.groups import connected, duplicate_pairs
from ..store.manifest import SAMPLES
from ..store.source import Source

_SPLIT_ORDER = ("val", "train")
# The pairs of the latest sources, since each split of a run asks, as does each run of a sweep.
_latest_twins: dict[tuple[str, ...], np.ndarray] = {}


class Originals:
    """The samples tables of some sources as one, with all the validation rows first.

    Attributes:
        sources: The sources, in the order given.
        source: Each row's position in `sources`.
        is_val: Whether each row is of the validation split.
        index: Each row's position in its .beton file.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        manifests = []
        for source in sources:
            if not (source.manifest and has_originals(source)):
                raise DsbError(
                    f"{source.folder} has no record of its original images, as dsb-write did not "
                    "write it. Write it from the originals."
                )
            manifests.append(source.manifest)
        self.sources = sources
        self._columns: dict[str, np.ndarray] = {}
        self._digests = tuple(manifest.checksums[SAMPLES]["sha256"] for manifest in manifests)
        sizes = [manifest.counts[split] for split in _SPLIT_ORDER for manifest in manifests]
        self.is_val = np.repeat(np.arange(len(sizes)) < len(sources), sizes)
        self.source = np.repeat(np.tile(np.arange(len(sources)), len(_SPLIT_ORDER)), sizes)
        self.index = np.concatenate([np.arange(size) for size in sizes])

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, column: str) -> np.ndarray:
        """Return a column of the samples tables."""
        if column not in self._columns:
            parts = [
                source.column(split, column) for split in _SPLIT_ORDER for source in self.sources
            ]
            self._columns[column] = np.concatenate(parts)
        return self._columns[column]

    def trait(self, name: str) -> np.ndarray:
        """Return a trait of `data.match` as numbers. The quality of what was no JPEG is 0."""
        if name == "format":
            return np.unique(self["format"].astype(str), return_inverse=True)[1]
        if name == "quality":
            return np.nan_to_num(self["jpeg_quality"].astype(float))
        width = self["width"].astype(float)
        height = self["height"].astype(float)
        if name == "resolution":
            return np.minimum(width, height)
        if name == "aspect":
            return width / height
        if name == "bytes_per_pixel":
            return self["bytes"] / (width * height)
        raise LookupError(f"The trait {name!r} has no implementation.")

    def twins(self) -> np.ndarray:
        """Return the pairs of rows, the earlier first, whose files are equal or look alike."""
        if self._digests not in _latest_twins:
            _latest_twins.clear()
            _latest_twins[self._digests] = duplicate_pairs(self["sha256"], self["phash"])
        return _latest_twins[self._digests]

    def without_duplicates(self) -> np.ndarray:
        """Return a mask that keeps one copy of each picture, and none of one in several sources."""
        pairs = self.twins()
        picture = connected(len(self), pairs)
        is_first_copy = np.zeros(len(self), bool)
        is_first_copy[np.unique(picture, return_index=True)[1]] = True
        first, second = pairs.T
        ambiguous = picture[first[self.source[first] != self.source[second]]]
        return is_first_copy & ~np.isin(picture, ambiguous)


def has_originals(source: Source) -> bool:
    """Say whether a source's samples table describes original files."""
    return source.manifest is not None and "grey_levels" in source.manifest.origin
