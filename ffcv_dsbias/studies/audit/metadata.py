"""Runs the test of metadata on all the audited images, or on those that matching keeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ...common.progress import tqdm
from ...selection.originals import Originals
from ...stats.held_out import Classifier, HeldOut
from ...stats.significance import accuracy_test
from ..metadata import (
    ALL_FIELDS,
    CLASSIFY_ALL_FIELDS,
    SURE_LEVEL,
    all_fields,
    field_classifiers,
    metadata_fields,
    most_telling_field,
)
from ..related.groups import FEWEST_GROUPS, renumbered
from .result import FieldScores


class Findings(NamedTuple):
    """What the metadata tells of some images.

    Attributes:
        images: The number of each source that were taken.
        overall: The scores of all the fields together, or None if the images are too few.
        fields: The scores of each field alone.
        separates: Whether the sources surely differ.
        field: The field that carries that difference, if one does.
    """

    images: dict[str, int]
    overall: FieldScores | None
    fields: dict[str, FieldScores]
    separates: bool
    field: str | None


class MetadataAudit:
    """Tests up to `n` images of each source."""

    def __init__(
        self, originals: Originals, names: Sequence[str], n: int, groups: np.ndarray
    ) -> None:
        """`groups` joins the related rows of `originals`."""
        self._originals = originals
        self._names = names
        self._n = n
        self._groups = groups

    @threadpool_limits.wrap(1)  # as compare does, so that the sums round alike
    def findings(self, among: np.ndarray) -> Findings:
        """Test the first of the images that the mask `among` marks."""
        parts = [self._first_rows(label, among) for label in range(len(self._names))]
        images = dict(zip(self._names, map(len, parts), strict=True))
        rows = np.concatenate(parts)
        labels = self._originals.source[rows]
        _, first_rows, groups = np.unique(
            self._groups[rows], return_index=True, return_inverse=True
        )
        groups = renumbered(first_rows[groups])  # as compare numbers them, so the folds agree
        fewest = min(len(np.unique(self._groups[part])) for part in parts)
        if len(parts) < 2 or fewest < FEWEST_GROUPS or _is_untestable(labels, groups):
            return Findings(images, overall=None, fields={}, separates=False, field=None)

        fields = metadata_fields(self._originals, rows)
        held_out = HeldOut(labels, groups, field_classifiers(fields))
        held_out.add(ALL_FIELDS, Classifier(CLASSIFY_ALL_FIELDS, all_fields(fields)))
        progress = tqdm(fields, desc="fitting", unit="field", leave=False, delay=2)
        tests = {name: held_out.test(name) for name in progress}
        separates = held_out.test(ALL_FIELDS)["p_value"] <= SURE_LEVEL
        return Findings(
            images,
            overall=self._scores(held_out, ALL_FIELDS),
            fields={name: self._scores(held_out, name) for name in fields},
            separates=separates,
            field=most_telling_field(tests, 1 / len(parts)) if separates else None,
        )

    def _first_rows(self, label: int, among: np.ndarray) -> np.ndarray:
        """Return the rows that compare would take: training's first. A file is in random order."""
        rows = np.flatnonzero(among & (self._originals.source == label))
        return rows[np.argsort(self._originals.is_val[rows], kind="stable")][: self._n]

    def _scores(self, held_out: HeldOut, name: str) -> FieldScores:
        labels = held_out.labels
        correct = held_out.logits(name).argmax(axis=1) == labels
        recalls = np.bincount(labels, correct) / np.bincount(labels)
        test = held_out.test(name)
        return FieldScores(
            accuracy=test["accuracy"],
            ci95=test["ci95"],
            p_value=test["p_value"],
            per_source=dict(zip(self._names, recalls.tolist(), strict=True)),
        )


def _is_untestable(labels: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether the sources would be called alike even if a classifier named every image."""
    return accuracy_test(labels, labels, groups)["p_value"] > SURE_LEVEL
