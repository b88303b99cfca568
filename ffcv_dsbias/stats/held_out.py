"""Named classifiers of the same images, each cross-validated when it is first asked for."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .cross_validation import Classify, Folds
from .outcomes import AccuracyTest, DropTest
from .significance import accuracy_test, drop_test


class Classifier(NamedTuple):
    """A way to classify, and the features that it gets, with a row for each image."""

    classify: Classify
    features: np.ndarray


class HeldOut:
    """Scores each image with classifiers that have seen nothing of its group.

    Each is fitted on all the classes. A subset of them, `among`, is scored with its own logits
    alone. It must be sorted, and is by default all of them.
    """

    def __init__(
        self, labels: np.ndarray, groups: np.ndarray, classifiers: Mapping[str, Classifier]
    ) -> None:
        self.labels = labels
        self.groups = groups
        self.classifiers: dict[str, Classifier] = {}
        self.folds = Folds(labels, groups)
        self._fitters: dict[str, Callable[[], np.ndarray]] = {}
        self._own_fitters: dict[str, Callable[[], np.ndarray]] = {}
        for name, classifier in classifiers.items():
            self.add(name, classifier)

    def add(self, name: str, classifier: Classifier) -> None:
        """Add a classifier."""
        self.classifiers[name] = classifier
        self._fitters[name] = functools.cache(lambda: self.folds.logits(*classifier))
        self._own_fitters[name] = self._fitters[name]

    def join(self, name: str, others: Sequence[str]) -> None:
        """Make a classifier's logits a weighted sum of its own and those of some others."""
        names = [*others, name]
        classifiers = [self.classifiers[part] for part in names]
        fitters = [self._fitters[part] for part in names]
        self._fitters[name] = functools.cache(
            lambda: self.folds.stacked(classifiers, [fit() for fit in fitters])
        )

    def own_logits(self, name: str) -> np.ndarray:
        """Return a classifier's held-out logits, without those of any that it joins."""
        return self._own_fitters[name]()

    def logits(self, name: str) -> np.ndarray:
        """Return a classifier's held-out logits, as images x classes."""
        return self._fitters[name]()

    def test(self, name: str, among: Sequence[int] | None = None) -> AccuracyTest:
        """Return a classifier's accuracy, and test it against chance."""
        if among is None:
            among = range(self.labels.max() + 1)
        rows, labels = self._rows_and_labels(among)
        return accuracy_test(labels, self._preds(name, rows, among), self.groups[rows])

    def test_drop(self, better: str, worse: str, among: Sequence[int]) -> DropTest:
        """Return the drop in accuracy from one classifier to another, and test it against 0."""
        rows, labels = self._rows_and_labels(among)
        before = self._preds(better, rows, among)
        after = self._preds(worse, rows, among)
        return drop_test(labels, before, after, self.groups[rows])

    def _rows_and_labels(self, among: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return those classes' rows, and their labels as positions in `among`."""
        rows = np.flatnonzero(np.isin(self.labels, among))
        return rows, np.searchsorted(among, self.labels[rows])

    def _preds(self, name: str, rows: np.ndarray, among: Sequence[int]) -> np.ndarray:
        return self.logits(name)[rows][:, list(among)].argmax(axis=1)
