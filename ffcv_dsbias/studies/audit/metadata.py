"""How well the sources can be named from their files' sizes and formats alone."""

from collections.abc import Sequence

import numpy as np

from ...selection.originals import Originals
from ...stats.scoring import score
from ...stats.trees import fit_trees
from ..metadata import metadata_fields
from .result import FieldScores

_MAX_TRAIN_IMAGES = 60_000  # of all the sources together
_MIN_TRAIN_IMAGES = 5  # of each source


class MetadataClassifier:
    """Names the source from metadata, using only the images that the mask `among` marks.

    It is fitted on training images and scored on validation images, as a run is.
    """

    def __init__(self, originals: Originals, names: Sequence[str], among: np.ndarray) -> None:
        self._originals = originals
        self._names = names
        self.fields = metadata_fields(originals, np.arange(len(originals)))
        train_rows = []
        val_rows = []
        for label in range(len(names)):
            rows = np.flatnonzero(among & (originals.source == label))
            train = rows[~originals.is_val[rows]]
            val = rows[originals.is_val[rows]]
            if not len(val):  # a file is in random order, with a patient's images together
                train, val = np.split(train, [len(train) * 4 // 5])
            train_rows.append(train[: _MAX_TRAIN_IMAGES // len(names)])
            val_rows.append(val)
        self._smallest_class = min(map(len, train_rows))
        self._train_rows = np.concatenate(train_rows)
        self._val_rows = np.concatenate(val_rows)

    @property
    def has_enough(self) -> bool:
        """Whether every source has enough training images to fit on."""
        return self._smallest_class >= _MIN_TRAIN_IMAGES

    def score(self, *fields: str) -> FieldScores:
        """Fit on those fields, or on all if none is given, and return the validation scores."""
        features = np.column_stack([self.fields[name] for name in fields or self.fields])
        labels = self._originals.source
        model = fit_trees(features[self._train_rows], labels[self._train_rows])
        rows = self._val_rows
        preds = model.predict(features[rows])
        scores = score(self._names, labels[rows], preds, self._originals["group"][rows])
        return FieldScores(
            accuracy=scores["accuracy"], ci95=scores["ci95"], per_source=scores["per_source"]
        )
