"""How well an image's source alone predicts its label."""

from collections.abc import Sequence

import numpy as np

from ...selection.class_matching import match_names
from ...selection.patients import patient_numbers
from ...stats.significance import LEVEL, accuracy_test
from ...store.labels import class_names
from ...store.manifest import SPLITS
from ...store.source import Source
from .result import Labels, Link

FEWEST_PATIENTS = 5  # of a class, or images where there are no patients
_FOLDS = 5


def label_shortcut(names: Sequence[str], sources: Sequence[Source]) -> Labels | None:
    """Return the `labels` of audit.json, or None if no source has labels."""
    labelled = {
        name: source for name, source in zip(names, sources, strict=True) if class_names(source)
    }
    if not labelled:
        return None
    classes, labels_by_source = _labels_by_name(list(labelled.values()))
    labels = np.concatenate(labels_by_source)
    origins = np.repeat(np.arange(len(labelled)), list(map(len, labels_by_source)))
    patients = patient_numbers(list(labelled.values()))
    counts = _counts(origins, labels, len(labelled), len(classes))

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
        counts = _counts(sources[~held_out], labels[~held_out], *shape)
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


def _counts(sources: np.ndarray, labels: np.ndarray, n_sources: int, n_classes: int) -> np.ndarray:
    """Return the number of images of each source in each class."""
    cells = np.bincount(sources * n_classes + labels, minlength=n_sources * n_classes)
    return cells.reshape(n_sources, n_classes)


def _labels_by_name(sources: Sequence[Source]) -> tuple[list[str], list[np.ndarray]]:
    """Return the classes of all the sources, and each source's labels as positions among them."""
    numbers: dict[str, int] = {}
    labels = []
    for source in sources:
        same = match_names(class_names(source), numbers)
        renumbered = [
            numbers.setdefault(same.get(name, name), len(numbers)) for name in class_names(source)
        ]
        own = np.concatenate([source.open(split).labels() for split in SPLITS])
        labels.append(np.array(renumbered)[own])
    return list(numbers), labels
