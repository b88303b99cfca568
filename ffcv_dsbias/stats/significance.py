"""Tests and intervals for images that come in groups, such as one patient's.

Each statistic is a sum of a term for each image. Its variance is taken from the groups' sums,
which are independent where single images are not.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri, stdtr
from scipy.stats import rankdata

from .outcomes import AccuracyTest, DropTest
from .scoring import wilson

LEVEL = 0.05
CROSS_VALIDATION_FACTOR = 2.0
"""Cross-validation doubles an accuracy's variance when the sources do not differ.

A chance likeness of two images helps each when the other is fitted on, and so counts twice.
"""
_POWER = 0.8


def _variance_of_sum(terms: np.ndarray, groups: np.ndarray) -> float:
    return float(np.square(np.bincount(groups, terms)).sum())


def _weights(labels: np.ndarray) -> np.ndarray:
    """Return each image's weight in the mean of the classes' accuracies."""
    counts = np.bincount(labels)
    return 1 / (len(counts) * counts[labels])


def _p_value(excess: float, variance: float) -> float:
    """Return the one-sided chance of so large an excess over 0."""
    return float(ndtr(-excess / np.sqrt(variance))) if variance > 1e-18 else 1.0


def accuracy_test(labels: np.ndarray, preds: np.ndarray, groups: np.ndarray) -> AccuracyTest:
    """Return the accuracy of cross-validated predictions, and test it against chance."""
    weights = _weights(labels)
    correct = preds == labels
    accuracy = min(float(weights @ correct), 1.0)
    chance = 1 / (labels.max() + 1)
    variance = CROSS_VALIDATION_FACTOR * _variance_by_chance(labels, preds, groups)
    p_value = _p_value(accuracy - chance, variance)
    low, high = wilson(accuracy, _effective_images(labels, correct, groups))
    return {"accuracy": accuracy, "ci95": [float(low), float(high)], "p_value": p_value}


def _variance_by_chance(labels: np.ndarray, preds: np.ndarray, groups: np.ndarray) -> float:
    """Return the accuracy's variance if predictions say nothing of the labels.

    An image is then right as often as its class is predicted at all. That rate is estimated over
    the images and over the classes, and the larger variance is taken: with a small class, either
    estimate alone would make a few lucky hits look significant.
    """
    weights = _weights(labels)
    variances = []
    for image_weights in (np.full(len(labels), 1 / len(labels)), weights):
        rates = np.bincount(preds, image_weights, minlength=labels.max() + 1)[labels].clip(0, 1)
        surprises = weights * ((preds == labels) - rates)
        variances.append(weights**2 @ (rates * (1 - rates)) * _design_effect(surprises, groups))
    return float(max(variances))


def _design_effect(terms: np.ndarray, groups: np.ndarray) -> float:
    """Return the factor, at least 1, by which groups raise the variance of the terms' sum."""
    independent = float(terms @ terms)
    return max(_variance_of_sum(terms, groups) / independent, 1.0) if independent else 1.0


def _effective_images(labels: np.ndarray, correct: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent images, in equal classes, would be as precise."""
    weights = _weights(labels)
    recalls = np.bincount(labels, correct) / np.bincount(labels)
    errors = weights * (correct - recalls[labels])
    # Without errors nothing shows how alike a group's images are, so they count as one.
    design_effect = _design_effect(errors if errors.any() else weights, groups)
    return 1 / (float(weights @ weights) * design_effect * CROSS_VALIDATION_FACTOR)


def drop_test(
    labels: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> DropTest:
    """Return the `drop` in accuracy from one set of predictions to another, and its `p_value`."""
    terms = _weights(labels) * ((before == labels).astype(int) - (after == labels))
    drop = float(terms.sum())
    variance = CROSS_VALIDATION_FACTOR * _variance_of_sum(terms, groups)
    return {"drop": drop, "p_value": _p_value(drop, variance)}


def detectable_accuracy(labels: np.ndarray, groups: np.ndarray, level: float) -> float:
    """Return the accuracy that a test at `level` would find four times in five.

    A group counts as one image, which is the worst case.
    """
    chance = 1 / (labels.max() + 1)
    variance = chance * (1 - chance) * _variance_of_sum(_weights(labels), groups)
    margin = (ndtri(1 - level) + ndtri(_POWER)) * np.sqrt(CROSS_VALIDATION_FACTOR * variance)
    return min(float(chance + margin), 1.0)


def auroc(values: np.ndarray, is_source: np.ndarray) -> np.ndarray:
    """Return for each column the chance that a source's image has more than another's."""
    ranks = rankdata(values, axis=0)
    return 0.5 + (ranks[is_source].mean(axis=0) - ranks[~is_source].mean(axis=0)) / len(values)


def excess_test(
    scores: np.ndarray, is_source: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each column a z-score and a one-sided p-value for a source's higher mean.

    The scores should be functions of ranks, so that no single image can decide the test.
    """
    contrast = is_source / is_source.sum() - ~is_source / (~is_source).sum()
    centred = scores - scores.mean(axis=0)
    terms = contrast[:, None] * centred
    sums = np.zeros((groups.max() + 1, scores.shape[1]))
    np.add.at(sums, groups, terms)
    variances = np.maximum(np.square(sums).sum(axis=0), centred.var(axis=0) * (contrast @ contrast))
    z_scores = terms.sum(axis=0) / np.sqrt(variances + 1e-30)
    return z_scores, stdtr(max(len(np.unique(groups)) - 2, 1), -z_scores)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false alarm among them stays at the level."""
    order = np.argsort(p_values)
    stepped = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(stepped).clip(max=1)
    return adjusted.tolist()
