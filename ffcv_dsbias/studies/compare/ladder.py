"""The ladder of classifiers. Each sees one kind of evidence, and is fitted when first asked for."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...stats.cross_validation import Classify, Folds
from ...stats.linear import LinearHead
from ...stats.significance import accuracy_test, drop_test
from ...stats.trees import fit_trees
from .rungs.appearance import PROPERTIES
from .rungs.embeddings import Embeddings
from .rungs.measurements import Measurements
from .sample import Sample

# scikit-learn's C. They are fixed beforehand, so that nothing is tuned on the scored images.
_MEASURED_STRENGTH = 0.3
_MODEL_STRENGTH = 0.01
_ROUNDS = 20
_ROUNDS_FOR_ONE_FIELD = 6


def _linear(strength: float) -> Classify:
    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        return LinearHead.fit(train, labels, strength).logits(test)

    return classify


def _trees(rounds: int) -> Classify:
    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        if (train == train[0]).all():
            return np.zeros((len(test), labels.max() + 1))
        return np.log(fit_trees(train, labels, rounds).predict_proba(test) + 1e-9)

    return classify


class Ladder:
    """Cross-validated classifiers by name: the `rungs`, and others that help to find the cause.

    Each is fitted on all the sources. A pair or a triple is scored with its own logits alone.
    """

    def __init__(
        self, sample: Sample, measurements: Measurements, embeddings: Embeddings | None
    ) -> None:
        self.sample = sample
        self._labels = sample.labels
        self._groups = sample.groups
        self._folds = Folds(sample.labels, sample.groups)
        self._fitters: dict[str, Callable[[], np.ndarray]] = {}
        self._classifiers: dict[str, tuple[Classify, np.ndarray]] = {}

        fields = {name: np.column_stack([values]) for name, values in sample.metadata.items()}
        self._add("metadata", _trees(_ROUNDS), np.hstack(list(fields.values())))
        for name, values in fields.items():
            self._add(name, _trees(_ROUNDS_FOR_ONE_FIELD), values)
        is_coarse = [not entry.is_fine for entry in PROPERTIES.values()]
        self.add_linear("appearance", measurements.appearance)
        self.add_linear("coarse_appearance", measurements.appearance[:, is_coarse])
        self.add_linear("traces", measurements.traces)
        self.add_linear("shrunk_traces", measurements.shrunk_traces)
        self.rungs = ["metadata", "appearance", "traces"]
        if embeddings:
            self._add("content", _linear(_MODEL_STRENGTH), embeddings.small_view)
            self._add("usual_view", _linear(_MODEL_STRENGTH), embeddings.usual_view)
            self._fitters["pixels"] = functools.cache(self._fit_pixels)
            self.rungs += ["content", "pixels"]

    def add_linear(self, name: str, features: np.ndarray) -> None:
        """Add a linear classifier on some measurements."""
        self._add(name, _linear(_MEASURED_STRENGTH), features)

    def logits(self, name: str) -> np.ndarray:
        """Return a classifier's held-out logits, as images x sources."""
        return self._fitters[name]()

    def test(self, name: str, among: Sequence[int]) -> dict[str, Any]:
        """Return a classifier's `accuracy`, `ci95` and `p_value` among some of the sources."""
        rows, labels = self._rows_and_labels(among)
        return accuracy_test(labels, self._preds(name, rows, among), self._groups[rows])

    def test_drop(self, better: str, worse: str, among: Sequence[int]) -> dict[str, float]:
        """Return the `drop` in accuracy from one classifier to another, and its `p_value`."""
        rows, labels = self._rows_and_labels(among)
        before = self._preds(better, rows, among)
        after = self._preds(worse, rows, among)
        return drop_test(labels, before, after, self._groups[rows])

    def _add(self, name: str, classify: Classify, features: np.ndarray) -> None:
        self._classifiers[name] = classify, features
        self._fitters[name] = functools.cache(lambda: self._folds.logits(classify, features))

    def _fit_pixels(self) -> np.ndarray:
        """Join the classifiers that read pixels.

        One classifier on all their features does worse, as the many weak ones drown the few strong.
        """
        names = "appearance", "traces", "content", "usual_view"
        classifiers = [self._classifiers[name] for name in names]
        return self._folds.stacked(classifiers, [self.logits(name) for name in names])

    def _rows_and_labels(self, among: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return those sources' rows, and their labels as positions in `among`, which is sorted."""
        rows = np.flatnonzero(np.isin(self._labels, among))
        return rows, np.searchsorted(among, self._labels[rows])

    def _preds(self, name: str, rows: np.ndarray, among: Sequence[int]) -> np.ndarray:
        return self.logits(name)[rows][:, list(among)].argmax(axis=1)
