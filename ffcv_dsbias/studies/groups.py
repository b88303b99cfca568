"""Groups of related images, which a test must count as one and keep in one fold."""

import itertools

import numpy as np

from ..readers.patients import patient_id
from ..selection.originals import Originals
from ..stats.significance import accuracy_test
from ..store.groups import connected, equal_neighbours

FEWEST_GROUPS = 10
"""A test needs so many groups from each source."""


def patients_of(originals: Originals) -> np.ndarray:
    """Return each row's patient id in its one form, or None."""
    return np.array([patient_id(text) if text else None for text in originals["group"]], object)


def groups_of(originals: Originals, patients: np.ndarray) -> np.ndarray:
    """Give each row a number that it shares with its duplicates and its patient's other images.

    Equal ids in two sources are joined too, since both may have come from one table.
    """
    known = np.flatnonzero([patient is not None for patient in patients])
    same_patient = known[equal_neighbours(patients[known].astype(str))]
    return connected(len(originals), np.concatenate([originals.twins(), same_patient]))


def renumbered(groups: np.ndarray) -> np.ndarray:
    """Return the groups of some of the rows, numbered from 0 without gaps."""
    return np.unique(groups, return_inverse=True)[1]


def untestable_pair(labels: np.ndarray, groups: np.ndarray, level: float) -> tuple[int, int] | None:
    """Return two sources that would be called alike even if a classifier named every image."""
    for pair in itertools.combinations(range(labels.max() + 1), 2):
        rows = np.isin(labels, pair)
        truth = np.searchsorted(pair, labels[rows])
        if accuracy_test(truth, truth, groups[rows])["p_value"] > level:
            return pair
    return None
