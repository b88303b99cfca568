"""The test of whether the originals' sizes and formats tell their source.

The audit and compare's first rung both run it, on the same images and in the same folds.
"""

from collections.abc import Mapping

import numpy as np

from ..selection.originals import Originals
from ..stats.held_out import Classifier
from ..stats.outcomes import AccuracyTest
from ..stats.trees import trees

IMAGES_COMPARED = 1000
"""By default compare takes so many of each source's first images."""
IMAGES_AUDITED = 10_000
"""The audit takes more, and so finds a fainter difference, since it reads no pixel."""
SURE_LEVEL = 0.01
"""The metadata surely differs under this p-value. It is strict, as other things are tested too."""
ALL_FIELDS = "metadata"
"""The name of the classifier that sees every field."""
FIELD_NAMES = {  # in the order of `metadata_fields`
    "format": "file format",
    "aspect": "aspect ratio",
    "size": "original size",
    "jpeg_quality": "JPEG quality",
    "bytes_per_pixel": "number of bytes per pixel",
}
CLASSIFY_ALL_FIELDS = trees(rounds=20)
_CLASSIFY_ONE_FIELD = trees(rounds=6)
_TIE_MARGIN = 0.05  # as a share of the best field's lead over chance

Fields = dict[str, np.ndarray]
"""Each field's values, as images x columns."""


def metadata_fields(originals: Originals, rows: np.ndarray) -> Fields:
    """Return the fields of some rows.

    A field comes before those that follow from it, as bytes per pixel do from the quality.
    """
    sides = np.sort([originals["width"], originals["height"]], axis=0).T
    # In steps of 4%, or the rounding of a resize would show in it.
    aspect = np.round(16 * np.log2(originals.trait("aspect")))
    fields = {
        "format": originals.trait("format"),
        "aspect": aspect,
        "size": sides,
        "jpeg_quality": originals.trait("quality"),
        "bytes_per_pixel": originals.trait("bytes_per_pixel"),
    }
    return {name: np.column_stack([values[rows]]) for name, values in fields.items()}


def all_fields(fields: Fields) -> np.ndarray:
    """Return the features of the classifier that sees every field."""
    return np.hstack(list(fields.values()))


def field_classifiers(fields: Fields) -> dict[str, Classifier]:
    """Return a classifier for each field alone."""
    return {name: Classifier(_CLASSIFY_ONE_FIELD, values) for name, values in fields.items()}


def most_telling_field(field_scores: Mapping[str, AccuracyTest], chance: float) -> str | None:
    """Return the first field that scores about as well as the best, and surely above chance."""
    best = max(scores["accuracy"] for scores in field_scores.values())
    threshold = best - _TIE_MARGIN * (best - chance)
    for name, scores in field_scores.items():
        if scores["accuracy"] >= threshold and scores["ci95"][0] > chance:
            return name
    return None
