"""All the compared images as one table, with their labels and their groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...common.errors import DsbError
from ...selection.originals import Originals
from ..groups import FEWEST_GROUPS, groups_of, patients_of, renumbered, untestable_pair
from ..metadata import Fields, metadata_fields
from .inputs import Side
from .result import Example

SMALL_SIDE = 64
"""At this size an image keeps what it shows, and loses the marks of its file's history."""
_SMALLEST_SIDE = 16
_LEAST_SHRINKING = 1.5


@dataclass(frozen=True)
class Sample:
    """A row for each image, side after side.

    Attributes:
        sides: The compared datasets.
        labels: Each image's position in `sides`.
        groups: A number that an image shares with its patient's other images and its duplicates.
        keys: Each image's path within its dataset.
        metadata: The fields of the originals, by name.
        shared_images: How many of the images have a duplicate on another side.
        shared_patients: How many patients' ids are found on several sides.
        typical_side: The median shorter side of the stored images, where that is smallest.
    """

    sides: Sequence[Side]
    labels: np.ndarray
    groups: np.ndarray
    keys: np.ndarray
    metadata: Fields
    shared_images: int
    shared_patients: int
    typical_side: int

    @property
    def names(self) -> list[str]:
        return [side.name for side in self.sides]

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

    def examples(self, rows: Sequence[int]) -> list[Example]:
        """Return some rows as a comparison stores them."""
        return [Example(key=self.keys[row], picture=row) for row in rows]

    def image(self, row: int) -> Image.Image:
        """Return a row's stored image."""
        for side in self.sides:
            for file in side.files.values():
                if row < len(file):
                    return file.image(row)
                row -= len(file)
        raise IndexError(row)


def gather(sides: Sequence[Side]) -> Sample:
    """Join the sides' samples tables, and refuse a side with too few independent images."""
    originals = Originals([side.source for side in sides])
    rows = np.concatenate([_rows_of(side, label, originals) for label, side in enumerate(sides)])
    labels = originals.source[rows]
    twins = originals.twins()
    patients = patients_of(originals)
    groups = renumbered(groups_of(originals, patients)[rows])
    for label, side in enumerate(sides):
        _require_enough(side, len(np.unique(groups[labels == label])))
    across_sides = twins[originals.source[twins[:, 0]] != originals.source[twins[:, 1]]]
    return Sample(
        sides=sides,
        labels=labels,
        groups=groups,
        keys=originals["key"][rows],
        metadata=metadata_fields(originals, rows),
        shared_images=int(np.isin(rows, across_sides).sum()),
        shared_patients=_count_shared(patients[rows], labels),
        typical_side=min(map(_median_side, sides)),
    )


def _rows_of(side: Side, label: int, originals: Originals) -> np.ndarray:
    rows = [np.zeros(0, int)]
    for split, file in side.files.items():
        in_file = (originals.source == label) & (originals.is_val == (split == "val"))
        rows.append(np.flatnonzero(in_file)[file.numbers])
    return np.concatenate(rows)


def _count_shared(patients: np.ndarray, labels: np.ndarray) -> int:
    places = set(zip(patients.tolist(), labels.tolist(), strict=True))
    side_counts = Counter(patient for patient, _ in places if patient is not None)
    return sum(count > 1 for count in side_counts.values())


def _require_enough(side: Side, group_count: int) -> None:
    if group_count >= FEWEST_GROUPS:
        return
    held = "1 usable image" if len(side) == 1 else f"{len(side)} usable images"
    if group_count < len(side):
        held += f", of only {group_count} different patients or pictures"
    raise DsbError(
        f"{side.name} has {held}. A comparison needs at least {FEWEST_GROUPS} from each source, "
        "and some hundreds to find a small difference. Add images, or raise --n."
    )


def require_testable(sample: Sample, level: float) -> None:
    """Refuse two sides that would be called alike even if a classifier named every image."""
    pair = untestable_pair(sample.labels, sample.groups, level)
    if pair is None:
        return
    first, second = (sample.names[label] for label in pair)
    sizes = np.unique(sample.groups[np.isin(sample.labels, pair)], return_counts=True)[1]
    raise DsbError(
        f"{first} and {second} have too few independent images for a test. Their "
        f"{sizes.sum():,} images are of {len(sizes):,} pictures or patients, and "
        f"{sizes.max():,} are of the commonest. Equal patient ids in two sources count as one "
        "patient. Add other images, or take the copies out."
    )


def _median_side(side: Side) -> int:
    entries = np.concatenate([file.entries for file in side.files.values()])
    return int(np.median(np.minimum(entries["width"], entries["height"])))
