"""Scores every image with a classifier that has seen neither it nor any image of its group."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.utils.class_weight import compute_sample_weight

FOLDS = 5
_USUAL_WEIGHT = 0.5
_LEAST_WEIGHT = 1e-3  # so that logits are never all equal
Classify = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Takes training features, their labels and other features, and returns the others' logits."""


def deal_folds(labels: np.ndarray, groups: np.ndarray, count: int) -> list[np.ndarray]:
    """Return `count` masks of the images, with each group whole and each class spread evenly.

    The largest groups are dealt first, each to the fold that has least of its classes.
    scikit-learn's StratifiedGroupKFold does much the same, but takes seconds for 10,000 groups.
    """
    shares = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])
    shuffled = np.random.RandomState(0).permutation(len(shares))  # whose stream is frozen
    order = shuffled[np.argsort(-np.bincount(groups)[shuffled], kind="stable")]
    filled = np.zeros((count, shares.shape[1]))
    fold_of_group = np.empty(len(shares), int)
    for group in order:
        fold = int((filled @ shares[group]).argmin())
        fold_of_group[group] = fold
        filled[fold] += shares[group]
    return [fold_of_group[groups] == fold for fold in range(count)]


class Folds:
    """Five folds of some labelled images."""

    def __init__(self, labels: np.ndarray, groups: np.ndarray) -> None:
        self._labels = labels
        self._masks = deal_folds(labels, groups, FOLDS)

    def logits(self, classify: Classify, features: np.ndarray) -> np.ndarray:
        """Return images x classes, where each fold's rows come from a fit on the other folds."""
        parts = [self._logits_without(mask, classify, features) for mask in self._masks]
        return np.sum(parts, axis=0)

    def stacked(
        self, classifiers: Sequence[tuple[Classify, np.ndarray]], logits: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return a weighted sum of some classifiers' held-out `logits`.

        A fold's weights are fitted on the two folds beside it. Their logits come from further
        fits that leave that fold out too, so its own labels have no part in its result.
        """
        pairs = [mask | self._masks[(at + 1) % FOLDS] for at, mask in enumerate(self._masks)]
        inner = [
            np.stack([self._logits_without(pair, *classifier) for classifier in classifiers])
            for pair in pairs
        ]
        outer = np.stack(logits)
        result = np.empty_like(outer[0])
        for at, mask in enumerate(self._masks):
            neighbours = pairs[at - 1] ^ pairs[at]
            neighbour_logits = (inner[at - 1] + inner[at])[:, neighbours]
            weights = fit_weights(neighbour_logits, self._labels[neighbours])
            result[mask] = np.tensordot(weights, outer[:, mask], axes=1)
        return result

    def _logits_without(
        self, left_out: np.ndarray, classify: Classify, features: np.ndarray
    ) -> np.ndarray:
        """Fit on the other images, and return logits for those left out, with zeros elsewhere."""
        logits = np.zeros((len(features), self._labels.max() + 1))
        logits[left_out] = classify(
            features[~left_out], self._labels[~left_out], features[left_out]
        )
        return logits


def fit_weights(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the weights, none negative, with which classifiers x images x classes fit best."""
    image_weights = compute_sample_weight("balanced", labels)

    def loss(weights: np.ndarray) -> float:
        log_probs = log_softmax(np.tensordot(weights, logits, axes=1), axis=1)
        misfit = -image_weights @ log_probs[np.arange(len(labels)), labels]
        return misfit + np.square(weights - _USUAL_WEIGHT).sum()  # which steadies a small sample

    start = np.full(len(logits), _USUAL_WEIGHT)
    return minimize(loss, start, bounds=[(_LEAST_WEIGHT, None)] * len(logits)).x
