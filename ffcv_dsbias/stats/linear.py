"""Linear classifiers and clusters on fixed features, by scikit-learn and without torch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

EPSILON = 1e-6  # added to each variance, as the probes' BatchNorm does
_MOST_CLUSTERS_FOR_RESTARTS = 20


@dataclass(frozen=True)
class LinearHead:
    """The features' mean and variance, and the weights and biases on the standardised features."""

    mean: np.ndarray
    variance: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, strength: float) -> "LinearHead":
        """Fit a logistic regression in which each class weighs the same. `strength` is its C."""
        mean = features.mean(axis=0)
        variance = features.var(axis=0)
        standardised = (features - mean) / np.sqrt(variance + EPSILON)
        # C multiplies the loss as these do, and its own argument is renamed in scikit-learn 1.10.
        sample_weight = strength * compute_sample_weight("balanced", labels)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = LogisticRegression(max_iter=1000).fit(standardised, labels, sample_weight)
        weights = model.coef_
        biases = model.intercept_
        if len(weights) == 1:  # for two classes it keeps only the difference
            weights = np.concatenate([-weights, weights]) / 2
            biases = np.concatenate([-biases, biases]) / 2
        return cls(mean, variance, weights, biases)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Return images x classes, in float32."""
        standardised = (features - self.mean) / np.sqrt(self.variance + EPSILON)
        return (standardised @ self.weights.T + self.biases).astype(np.float32)


@dataclass(frozen=True)
class Linear:
    """A classifier that fits a `LinearHead`. `choose` returns the columns to use, if not all."""

    strength: float
    choose: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def fit(self, features: np.ndarray, labels: np.ndarray) -> LinearHead:
        """Return a head for all the columns, in which those that are not chosen weigh nothing."""
        if not self.choose:
            return LinearHead.fit(features, labels, self.strength)
        columns = self.choose(features, labels)
        head = LinearHead.fit(features[:, columns].astype(np.float32), labels, self.strength)
        width = features.shape[1]
        mean, variance, weights = (
            np.zeros(width),
            np.ones(width),
            np.zeros((len(head.biases), width)),
        )
        mean[columns], variance[columns], weights[:, columns] = (
            head.mean,
            head.variance,
            head.weights,
        )
        return LinearHead(mean, variance, weights, head.biases)

    def __call__(self, train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        return self.fit(train, labels).logits(test)


def clustered(train: np.ndarray, labels: np.ndarray, val: np.ndarray, seed: int) -> np.ndarray:
    """Return the class of each row of `val` by k-means on the unit vectors of `train`.

    Only the one-to-one matching of clusters to classes sees the labels.
    """
    k = int(labels.max()) + 1
    restarts = 10 if k <= _MOST_CLUSTERS_FOR_RESTARTS else 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        kmeans = KMeans(k, n_init=restarts, random_state=seed % 2**32).fit(normalize(train))
    counts = np.bincount(kmeans.labels_ * k + labels, minlength=k * k).reshape(k, k)
    _, class_of_cluster = linear_sum_assignment(counts / counts.sum(axis=0), maximize=True)
    return class_of_cluster[kmeans.predict(normalize(val))]
