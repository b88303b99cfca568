"""All of a study's images as one table."""

import bisect
import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...common.privacy import without_secrets
from ...selection.originals import Originals
from ...store.labels import class_names, match_names
from ..verdict import UNREAD
from .inputs import Side

SMALL_SIDE = 64
"""At this size an image keeps what it shows, and loses the marks of its file's history."""
_SMALLEST_SIDE = 16
_LEAST_SHRINKING = 1.5
_UNASKED = ("companion", *UNREAD)


@dataclass(frozen=True)
class Sample:
    """A row for each image, side after side.

    Attributes:
        sides: The datasets.
        originals: The samples tables of their sources, which may hold further images.
        rows: Each image's row in `originals`.
        typical_side: The median shorter side of the stored images, where that is smallest.
    """

    sides: Sequence[Side]
    originals: Originals
    rows: np.ndarray
    typical_side: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> np.ndarray:
        """Return a column of the samples tables."""
        return self.originals[column][self.rows]

    @property
    def names(self) -> list[str]:
        return [side.name for side in self.sides]

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Each image's position in `sides`."""
        return self.originals.source[self.rows]

    @functools.cached_property
    def paths(self) -> np.ndarray:
        """Each image's whole path, as far as that is known."""
        keys = self["key"]
        parts = (side.whole_paths(keys[self.labels == at]) for at, side in enumerate(self.sides))
        return np.array([path for part in parts for path in part], object)

    @property
    def given_order(self) -> list[int]:
        """The rows, side after side, by their paths or their indices."""
        keys = self["key"]

        def place(row: int) -> tuple[int, int, str]:
            is_listed = bool(self.sides[self.labels[row]].listed)
            return self.labels[row], len(keys[row]) * is_listed, keys[row]

        return sorted(range(len(self)), key=place)

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """What a page calls each image: its path within its dataset."""
        keys = self["key"]
        for label, side in enumerate(self.sides):
            for row in np.flatnonzero(self.labels == label) if side.listed else ():
                keys[row] = self.paths[row].rpartition("/")[2]
        return keys

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """Each image's class, under one name for all the sides, or "" if it has none.

        Folders are classes only at a depth where two sides have a name in common, and one has two.
        """
        own = [_classes_of(side) for side in self.sides]
        if all(side.is_written for side in self.sides):
            return _matched(own)
        deepest = max(name.count("/") for names in own for name in set(names))
        for depth in range(deepest + 1):
            classes = _matched(
                [[name.split("/")[: depth + 1][-1] for name in part] for part in own]
            )
            places = {
                (name, label) for name, label in zip(classes, self.labels, strict=True) if name
            }
            sides_of_class = Counter(name for name, _ in places)
            if len(sides_of_class) > 1 and max(sides_of_class.values()) > 1:
                return classes
        return np.full(len(self), "", object)

    @property
    def skipped(self) -> dict[str, dict[str, int]]:
        """For each side that has any, the files that could not be used, by reason."""
        counts = {}
        for side in self.sides:
            assert side.source.manifest  # `Originals` has checked it
            left_out = side.source.manifest.origin.get("left_out", {})
            unasked = {reason: left_out[reason] for reason in _UNASKED if reason in left_out}
            counts[side.name] = dict(side.source.manifest.skips) | unasked
        return {name: reasons for name, reasons in counts.items() if reasons}

    @property
    def caveats(self) -> dict[str, dict[str, int]]:
        """Each side's caveats. That all of them look resized is none."""
        manifests = [side.source.manifest for side in self.sides if side.source.manifest]
        counts = [dict(manifest.origin.get("caveats", {})) for manifest in manifests]
        if all("resized" in own for own in counts):
            for own in counts:
                del own["resized"]
        return dict(zip(self.names, counts, strict=True))

    @property
    def has_patients(self) -> bool:
        """Whether any image is of a known patient."""
        return any(self["group"])

    @property
    def given_as(self) -> list[str]:
        """The words that give a command these sides, or none if some are objects in Python."""
        places = [side.word for side in self.sides]
        return (
            list(dict.fromkeys(without_secrets(place) for place in places if place))
            if all(places)
            else []
        )

    @property
    def is_synthetic(self) -> bool:
        """Whether any side's images are made up."""
        return any(side.source.manifest and side.source.manifest.synthetic for side in self.sides)

    @property
    def small_side(self) -> int:
        """The side of a view that shows only the images' content."""
        return self.side_without_history(SMALL_SIDE)

    def side_without_history(self, most: int) -> int:
        """Return `most`, halved until every source's images have to be shrunk well to reach it."""
        side = most
        while side * _LEAST_SHRINKING > self.typical_side and side > _SMALLEST_SIDE:
            side //= 2
        return side

    def image(self, row: int) -> Image.Image:
        """Return a row's stored image."""
        files = [file for side in self.sides for file in side.files.values()]
        starts = np.cumsum([0, *map(len, files)]).tolist()
        number = bisect.bisect(starts, row) - 1
        return files[number].image(row - starts[number])

    def keeping(self, kept: np.ndarray) -> "Sample":
        """Return the sample of only the images of a mask."""
        sides = [side.keeping(kept[self.labels == at]) for at, side in enumerate(self.sides)]
        return Sample(sides, self.originals, self.rows[kept], self.typical_side)


def gather(sides: Sequence[Side]) -> Sample:
    """Join the sides' samples tables."""
    originals = Originals([side.source for side in sides])
    rows = np.concatenate([_rows_of(side, label, originals) for label, side in enumerate(sides)])
    return Sample(sides, originals, rows, min(map(_median_side, sides)))


def _rows_of(side: Side, label: int, originals: Originals) -> np.ndarray:
    rows = [np.zeros(0, int)]
    for split, file in side.files.items():
        in_file = (originals.source == label) & (originals.is_val == (split == "val"))
        rows.append(np.flatnonzero(in_file)[file.numbers])
    return np.concatenate(rows)


def _median_side(side: Side) -> int:
    entries = np.concatenate([file.entries for file in side.files.values()])
    return int(np.median(np.minimum(entries["width"], entries["height"])))


def _classes_of(side: Side) -> list[str]:
    names = class_names(side.source)
    if not names:
        return [""] * len(side)
    return [names[label] for file in side.files.values() for label in file.labels()]


def _matched(classes_by_side: Sequence[Sequence[str]]) -> np.ndarray:
    """Join the sides' classes, each under the spelling of the first side that has it."""
    joined: list[str] = []
    for classes in classes_by_side:
        same = match_names(classes, joined)
        joined += [same.get(name, name) for name in classes]
    return np.array(joined, object)
