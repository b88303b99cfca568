"""Groups of related images, which a test must count as one and keep in one fold."""

import numpy as np

from ...selection.originals import Originals
from ...stats.neighbours import nearest, standardised, unit_rows
from ...store.groups import connected, equal_neighbours

FEWEST_GROUPS = 10
"""A test needs so many groups from each source."""

_NEAR = 3  # the neighbours that may be look-alikes
_FAR = 20  # those from half as far up to here say how the sources differ as wholes
_OFTEN = 0.24  # as a share of the way from chance to always
_FADING = 0.7  # of the nearest neighbours' lead over chance, which the far ones stay under
_DISTINCT = 0.5  # far ones that agree by this share of the way show two kinds of images
_FEWEST_TO_SEE_FADING = 80  # among fewer images, noise can hide a true fall
_MUTUAL_VARIANCE = 1.6  # many nearest neighbours are each other's, and so count twice


def patients_of(originals: Originals) -> np.ndarray:
    """Return each row's patient, or ""."""
    sources = originals.sources
    return np.concatenate([one.patients(split) for split in ("val", "train") for one in sources])


def groups_of(patients: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Give each image a number that it shares with its partners in `pairs` and with its patient.

    Equal ids in two sources are joined too, since both may have come from one table.
    """
    known = np.flatnonzero(patients != "")
    same_patient = known[equal_neighbours(patients[known].astype(str))]
    return connected(len(patients), np.concatenate([pairs, same_patient]))


def renumbered(groups: np.ndarray) -> np.ndarray:
    """Return the groups of some of the rows, numbered from 0 without gaps."""
    return np.unique(groups, return_inverse=True)[1]


def fewest_groups(labels: np.ndarray, groups: np.ndarray) -> tuple[int, int]:
    """Return the source that has the fewest groups, and their number."""
    counts = [len(np.unique(groups[labels == label])) for label in range(labels.max() + 1)]
    return int(np.argmin(counts)), min(counts)


def with_look_alikes(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the groups, joined further if the images look like those of unnamed patients.

    Two films of one patient, or two tiles of a slide, cannot be aligned, and no likeness proves
    them related. But where such sets were dealt whole, an image's nearest neighbour is mostly of
    its own source, while those further off are not. Each image then joins its nearest there.
    """
    leaders = np.unique(groups, return_index=True)[1]  # one image stands for its group
    shared = groups[labels != labels[leaders][groups]]  # which are tested as pairs
    leaders = leaders[~np.isin(groups[leaders], shared)]
    own = labels[leaders]
    fewest = np.bincount(own, minlength=labels.max() + 1).min()
    far = min(_FAR, len(own) // 3, fewest - 1)  # further off, even a distinct source has run out
    if far < 2 * _NEAR or fewest < FEWEST_GROUPS:
        return groups
    neighbours, _ = nearest(unit_rows(standardised(features[leaders])), far)
    agrees = own[neighbours] == own[:, None]
    if not _seem_related(agrees, np.square(np.bincount(own) / len(own)).sum()):
        return groups
    near = neighbours[:, :_NEAR]
    is_mutual = (near[near] == np.arange(len(near))[:, None, None]).any(axis=2)
    is_mutual[:, 0] = True  # the very nearest need not be
    asker, place = np.nonzero(agrees[:, :_NEAR] & is_mutual)
    links = groups[leaders][np.column_stack([asker, near[asker, place]])]
    return connected(groups.max() + 1, links)[groups]


def _seem_related(agrees: np.ndarray, chance: float) -> bool:
    """Judge from whether each image's neighbours, the nearest first, are of its own source."""
    nearest_lead = agrees[:, 0].mean() - chance
    far_lead = agrees[:, agrees.shape[1] // 2 :].mean() - chance
    error = np.sqrt(_MUTUAL_VARIANCE * chance * (1 - chance) / len(agrees))
    is_often = nearest_lead >= _OFTEN * (1 - chance)
    is_sure = nearest_lead - far_lead >= 3 * error
    fades = far_lead < min(_FADING * nearest_lead, _DISTINCT * (1 - chance))
    is_flat = len(agrees) >= _FEWEST_TO_SEE_FADING and nearest_lead - far_lead < error
    return bool(is_sure or (is_often and fades and not is_flat))
