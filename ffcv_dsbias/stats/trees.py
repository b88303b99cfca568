"""Gradient-boosted trees for a few numbers about each image."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from .cross_validation import Classify


def trees(rounds: int) -> Classify:
    """Return a classifier that boosts for so many rounds, with each class weighing the same."""

    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        if (train == train[0]).all():
            return np.zeros((len(test), labels.max() + 1))
        smallest_class = np.bincount(labels).min()
        model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=rounds,
            min_samples_leaf=min(max(smallest_class // 10, 2), 20),
            l2_regularization=1.0,
            early_stopping=False,
            class_weight="balanced",
            random_state=0,
        )
        return np.log(model.fit(train, labels).predict_proba(test) + 1e-9)

    return classify
