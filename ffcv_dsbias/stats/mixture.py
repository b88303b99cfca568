"""The shares of some classes in a pile of images, corrected for a classifier's errors."""

import numpy as np
from scipy.special import softmax

from .linear import LinearHead

_RESAMPLES = 200
_MOST_ROUNDS = 1000
_MOST_REFERENCES = 3000
_CALIBRATION_STRENGTH = 10.0  # hardly any penalty, which would pull the probabilities to the middle


def calibrated(logits: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the probabilities that held-out logits give to `logits`, for classes of one size."""
    return softmax(LinearHead.fit(held_out, labels, _CALIBRATION_STRENGTH).logits(logits), axis=1)


def likeliest_shares(probabilities: np.ndarray) -> np.ndarray:
    """Return the mixture under which the images are likeliest, by EM (Saerens et al., 2002)."""
    shares = np.full(probabilities.shape[1], 1 / probabilities.shape[1])
    for _ in range(_MOST_ROUNDS):
        earlier, shares = shares, posteriors(probabilities, shares).mean(axis=0)
        if np.abs(shares - earlier).max() < 1e-5:
            break
    return shares


def posteriors(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each image's probabilities in a pile of these shares."""
    weighted = probabilities * shares + 1e-30
    return weighted / weighted.sum(axis=1, keepdims=True)


def share_intervals(logits: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return classes x 2: each share's 95% interval, from resampling both sets of images."""
    rng = np.random.default_rng(0)
    by_class = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    most = _MOST_REFERENCES // len(by_class)
    estimates = []
    for _ in range(_RESAMPLES):
        rows = np.concatenate([rng.choice(own, min(len(own), most)) for own in by_class])
        pile = rng.choice(logits, len(logits))
        estimates.append(likeliest_shares(calibrated(pile, held_out[rows], labels[rows])))
    low, middle, high = np.quantile(estimates, [0.025, 0.5, 0.975], axis=0)
    unseen = 3 / len(
        logits
    )  # the rule of three, since no resample has a source that the pile lacks
    return np.column_stack(
        [np.minimum(low, middle - unseen), np.maximum(high, middle + unseen)]
    ).clip(0, 1)
