"""Which of the compared images are related, and whether enough independent ones remain."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...common.errors import DsbError
from ...stats.cross_validation import FOLDS
from ..related.copies import find_pairs
from ..related.groups import FEWEST_GROUPS, fewest_groups, groups_of, patients_of, with_look_alikes
from ..sides.sample import Sample


@dataclass(frozen=True)
class Related:
    """A sample's groups.

    Attributes:
        known: A number that an image shares with its patient's images and those of its scene.
        groups: The same, with look-alikes joined if the sample seems to have related ones.
        for_folds: Those, unless they are too few to be dealt into folds.
        shared_images: How many of the images show a scene that another side has too.
        shared_patients: How many patients' ids are found on several sides.
    """

    known: np.ndarray
    groups: np.ndarray
    for_folds: np.ndarray
    shared_images: int
    shared_patients: int

    @classmethod
    def find(cls, sample: Sample, likeness: np.ndarray, independent: bool) -> "Related":
        """Group the images by some features, or raise DsbError if too few groups remain."""
        labels = sample.labels
        pairs = find_pairs(sample, likeness).rows
        patients = patients_of(sample.originals)[sample.rows]
        known = groups_of(patients, pairs)
        require_enough(sample, known)
        groups = known if independent else with_look_alikes(likeness, labels, known)
        places = set(zip(patients.tolist(), labels.tolist(), strict=True))
        sides_of_patient = Counter(patient for patient, _ in places if patient)
        return cls(
            known,
            groups,
            for_folds=groups if fewest_groups(labels, groups)[1] >= FOLDS else known,
            shared_images=len(np.unique(pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]])),
            shared_patients=sum(count > 1 for count in sides_of_patient.values()),
        )

    def require_enough_for_none(self, sample: Sample, would_differ: Callable[[], bool]) -> None:
        """Refuse to call sources alike if only too few sets of look-alikes make them seem so."""
        label, count = fewest_groups(sample.labels, self.groups)
        if count < FEWEST_GROUPS and would_differ():
            raise DsbError(
                f"The images of {sample.names[label]} fall into only {count} sets of look-alikes, "
                "as "
                "a few patients' films or slides' tiles do, so no verdict can be given. Add images "
                "of others. If these are surely independent, give --independent."
            )


def require_enough(sample: Sample, groups: np.ndarray) -> None:
    """Refuse a side that has too few independent images for a test."""
    label, count = fewest_groups(sample.labels, groups)
    if count >= FEWEST_GROUPS:
        return
    side = sample.sides[label]
    held = "1 usable image" if len(side) == 1 else f"{len(side)} usable images"
    if count < len(side):
        held += f", but they are related, and of only {count} different patients or pictures"
    raise DsbError(
        f"{side.name} has {held}, so no verdict can be given. A comparison needs at least "
        f"{FEWEST_GROUPS} from each source, and some hundreds to find a small difference. Add "
        "images, or raise --n."
    )
