"""How well an image's source alone predicts its label."""

from collections.abc import Sequence

import numpy as np

from ...readers.classes import in_order
from ...stats.significance import LEVEL, accuracy_test
from .result import Labels, Link

FEWEST_PATIENTS = 5  # of a class, or images where there are no patients
_FOLDS = 5


def label_link(
    names: Sequence[str], sources: np.ndarray, image_classes: np.ndarray, groups: np.ndarray
) -> Labels | None:
    """Test whether the source tells the class, or return None if no image has a class.

    Args:
        names: The sources' names.
        sources: Each image's position in `names`.
        image_classes: Each image's class, or "".
        groups: A number that an image shares with its patient's other images.
    """
    has_class = image_classes != ""
    if not has_class.any():
        return None
    classes = in_order(image_classes[has_class])
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[name] for name in image_classes[has_class]])
    with_labels, origins = np.unique(sources[has_class], return_inverse=True)
    labelled = [names[number] for number in with_labels]
    patients = groups[has_class].astype(np.int64)
    counts = counts_of(origins, labels, len(labelled), len(classes))

    patient_labels = np.unique(patients * len(classes) + labels) % len(classes)
    is_common = np.bincount(patient_labels, minlength=len(classes)) >= FEWEST_PATIENTS
    kept = is_common[labels]
    link = Link(accuracy=None, ci95=None, p_value=None, baseline=None, ceiling=None, linked=None)
    if is_common.sum() >= 2 and len(np.unique(origins[kept])) >= 2:
        link = link_test(origins[kept], labels[kept], patients[kept])
    return Labels(
        classes=classes,
        counts=dict(zip(labelled, counts.tolist(), strict=True)),
        unlabelled=[name for name in names if name not in labelled],
        too_rare=[name for name, common in zip(classes, is_common, strict=True) if not common],
        images=int(kept.sum()),
        patients=len(np.unique(patients[kept])),
        **link,
    )


def link_test(sources: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Link:
    """Score the best guess of each image's label from its source. All three are numbers.

    The accuracy is the mean over the classes. By the share of all images, always naming a large
    class would do best, and no link would show. A guess is made without the image's own patient.
    """
    sources, labels, patients = (
        np.unique(values, return_inverse=True)[1] for values in (sources, labels, patients)
    )
    shape = int(sources.max()) + 1, int(labels.max()) + 1
    folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % _FOLDS
    preds = np.empty_like(labels)
    for fold in range(_FOLDS):
        held_out = folds == fold
        counts = counts_of(sources[~held_out], labels[~held_out], *shape)
        shares_of_class = counts / counts.sum(axis=0).clip(min=1)
        preds[held_out] = shares_of_class.argmax(axis=1)[sources[held_out]]
    scores = accuracy_test(labels, preds, patients)
    baseline = 1 / shape[1]
    return Link(
        accuracy=scores["accuracy"],
        ci95=scores["ci95"],
        p_value=scores["p_value"],
        baseline=baseline,
        ceiling=min(shape) / shape[1],  # a source can stand for only one class
        linked=scores["p_value"] < LEVEL and scores["ci95"][0] > baseline,
    )


def counts_of(
    sources: np.ndarray, labels: np.ndarray, n_sources: int, n_classes: int
) -> np.ndarray:
    """Return the number of images of each source in each class."""
    cells = np.bincount(sources * n_classes + labels, minlength=n_sources * n_classes)
    return cells.reshape(n_sources, n_classes)
