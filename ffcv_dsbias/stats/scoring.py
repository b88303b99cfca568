"""Accuracy, its confidence interval, F1 and the confusion matrix."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

_Z = 1.959963984540054  # the normal quantile for a 95% interval
_RESAMPLES = 2000


class Accuracy(NamedTuple):
    """The mean of the classes' accuracies, its 95% interval, and each class's own."""

    mean: float
    ci95: list[float]
    per_class: list[float]


class Scores(TypedDict):
    """How well a classifier does. Every share goes from 0 to 1.

    Attributes:
        accuracy: The mean of the classes' accuracies.
        ci95: Its 95% interval.
        chance: One over the number of classes.
        sources: The classes, in the order of their labels.
        per_source: Each class's accuracy.
        macro_f1: The mean of `per_source_f1`.
        per_source_f1: Each class's F1.
        confusion: Counts of images, with the true class as the row.
    """

    accuracy: float
    ci95: list[float]
    chance: float
    sources: list[str]
    per_source: dict[str, float]
    macro_f1: float
    per_source_f1: dict[str, float]
    confusion: list[list[int]]


def score(
    names: Sequence[str],
    labels: np.ndarray,
    preds: np.ndarray,
    groups: np.ndarray | None = None,
) -> Scores:
    """Score some predictions. Accuracy is the mean over the classes, so chance is 1/k.

    Args:
        names: The classes, each of which has an image.
        labels: Each image's true class, as a position in `names`.
        preds: Each image's predicted class.
        groups: Each image's patient, or None. Images of one patient are not independent.
    """
    k = len(names)
    confusion = np.bincount(labels * k + preds, minlength=k * k).reshape(k, k)
    counts = confusion.sum(axis=1)
    accuracy = balanced_accuracy(labels, labels == preds, groups)
    f1 = 2 * confusion.diagonal() / (counts + confusion.sum(axis=0))
    return {
        "accuracy": accuracy.mean,
        "ci95": accuracy.ci95,
        "chance": 1 / k,
        "sources": list(names),
        "per_source": dict(zip(names, accuracy.per_class, strict=True)),
        "macro_f1": float(f1.mean()),
        "per_source_f1": dict(zip(names, f1.tolist(), strict=True)),
        "confusion": confusion.tolist(),
    }


def balanced_accuracy(
    labels: np.ndarray, correct: np.ndarray, groups: np.ndarray | None = None
) -> Accuracy:
    """Score images that are each `correct` or not. `labels` and `groups` are as for `score`."""
    counts = np.bincount(labels)
    per_class = np.bincount(labels, correct) / counts
    accuracy = float(per_class.mean())
    effective_images = len(counts) ** 2 / (1 / counts).sum()
    low, high = wilson(accuracy, effective_images)
    if groups is not None and any(group is not None for group in groups):
        # Never narrower than for independent images: resampling gives no width at 100%.
        resampled_low, resampled_high = _resample_groups(labels, correct, groups)
        low = min(low, resampled_low)
        high = max(high, resampled_high)
    return Accuracy(accuracy, [float(low), float(high)], per_class.tolist())


def wilson(accuracy: float, images: float) -> tuple[float, float]:
    """Return Wilson's interval. `images` is the size of an equal split that is as precise."""
    pull = _Z * _Z / images
    centre = (accuracy + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * accuracy * (1 - accuracy) + pull * pull / 4) / (1 + pull)
    low = np.clip(centre - reach, 0.0, accuracy)
    high = np.clip(centre + reach, accuracy, 1.0)
    return low, high


def _resample_groups(labels: np.ndarray, correct: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the 95% interval of a bootstrap that draws whole groups within each class."""
    rng = np.random.default_rng(0)
    accuracies = []
    for label in np.unique(labels):
        in_class = labels == label
        units = [
            f"image {number}" if group is None else f"group {group}"
            for number, group in enumerate(groups[in_class])
        ]
        unit_of_image = np.unique(units, return_inverse=True)[1]
        sizes = np.bincount(unit_of_image)
        hits = np.bincount(unit_of_image, correct[in_class])
        draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
        accuracies.append([hits[draw].sum() / sizes[draw].sum() for draw in draws])
    return np.quantile(np.mean(accuracies, axis=0), [0.025, 0.975])
