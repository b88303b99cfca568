"""How well the sources can be named from their files' sizes and formats alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...selection.originals import Originals
from ...stats.scoring import score
from ...stats.trees import fit_trees

_MAX_TRAIN_IMAGES = 60_000  # of all the sources together
_MIN_TRAIN_IMAGES = 5  # of each source
_TIE_MARGIN = 0.05  # as a share of the best field's lead over chance


def metadata_fields(originals: Originals) -> dict[str, np.ndarray]:
    """Return the classifier's inputs.

    A field comes before those that follow from it, as bytes per pixel do from the quality.
    """
    sides = np.sort([originals["width"], originals["height"]], axis=0).T
    # In steps of 4%, or the rounding of a resize would show in it.
    aspect = np.round(16 * np.log2(originals.trait("aspect")))
    return {
        "format": originals.trait("format"),
        "aspect": aspect,
        "size": sides,
        "jpeg_quality": originals.trait("quality"),
        "bytes_per_pixel": originals.trait("bytes_per_pixel"),
    }


class MetadataClassifier:
    """Names the source from metadata, using only the images that the mask `among` marks.

    It is fitted on training images and scored on validation images, as a run is.
    """

    def __init__(self, originals: Originals, names: Sequence[str], among: np.ndarray) -> None:
        self._originals = originals
        self._names = names
        self.fields = metadata_fields(originals)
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

    def score(self, *fields: str) -> dict[str, Any]:
        """Fit on those fields, or on all if none is given, and return the validation scores."""
        features = np.column_stack([self.fields[name] for name in fields or self.fields])
        labels = self._originals.source
        model = fit_trees(features[self._train_rows], labels[self._train_rows])
        rows = self._val_rows
        preds = model.predict(features[rows])
        scores = score(self._names, labels[rows], preds, self._originals["group"][rows])
        return {name: scores[name] for name in ("accuracy", "ci95", "per_source")}


def most_telling_field(field_scores: dict[str, dict[str, Any]], chance: float) -> str | None:
    """Return the first field that scores about as well as the best, and surely above chance."""
    best = max(scores["accuracy"] for scores in field_scores.values())
    threshold = best - _TIE_MARGIN * (best - chance)
    for name, scores in field_scores.items():
        if scores["accuracy"] >= threshold and scores["ci95"][0] > chance:
            return name
    return None
