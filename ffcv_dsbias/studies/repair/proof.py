"""Measures the shortcut in a set of images, and the harm that it does to a label probe."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ...stats.cross_validation import deal_folds, fit_weights
from ...stats.held_out import Classifier
from ..compare.rungs.rung import Context
from ..compare.rungs.table import RUNGS
from ..labels.link import counts_of
from ..related.groups import renumbered
from ..sides.sample import Sample
from .section import Cell, State

# A model's features alone hardly see a small mark, a tint or a JPEG quality, as a network would.
_RUNGS = ("pixels", "layout", "appearance", "traces")
_FOLDS = 5
_MOST_FITTED = 20_000
_NEVER = -1e3  # the logit of a class that a fit has no image of


def probe_of(context: Context) -> list[Classifier]:
    """Return the parts of the label probe, which are rungs of `compare`."""
    return [Classifier(RUNGS[name].classify, RUNGS[name].features(context)) for name in _RUNGS]


def _held_out_preds(
    probe: Sequence[Classifier], labels: np.ndarray, folds: list[np.ndarray], used: np.ndarray
) -> np.ndarray:
    """Return each image's class by a weighted sum of the parts, fitted on other folds' `used`."""
    logits = np.full((len(probe), len(labels), labels.max() + 1), _NEVER)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    fitted = [shuffled[(used & ~fold)[shuffled]][:_MOST_FITTED] for fold in folds]
    for fold, rows in zip(folds, fitted, strict=True):
        known, targets = np.unique(labels[rows], return_inverse=True)
        if len(known) > 1 and fold.any():
            for part, (classify, features) in zip(logits, probe, strict=True):
                part[np.ix_(fold, known)] = classify(features[rows], targets, features[fold])
    preds = np.zeros(len(labels), int)
    for fold, rows in zip(folds, fitted, strict=True):
        rows = rows[logits[0, rows, labels[rows]] > _NEVER]
        if len(rows):
            weights = fit_weights(logits[:, rows], labels[rows])
            preds[fold] = np.tensordot(weights, logits[:, fold], axes=1).argmax(axis=1)
    return preds


@threadpool_limits.wrap(1)
def measure(
    sample: Sample,
    probe: Sequence[Classifier],
    groups: np.ndarray,
    used: np.ndarray,
    scored: np.ndarray,
) -> State:
    """Describe the images of the mask `used`, and score a probe that is trained on them.

    It is scored on all the images of the mask `scored`, each by a fit without its group.
    """
    names, labels = np.unique(sample.classes.astype(str), return_inverse=True)
    sources = sample.labels
    folds = deal_folds(renumbered(sources * len(names) + labels), groups, _FOLDS)
    is_right = _held_out_preds(probe, labels, folds, used) == labels
    counts = counts_of(sources[used], labels[used], len(sample.names), len(names))
    present = counts[:, counts.any(axis=0)]
    return State(
        images=int(used.sum()),
        link=_best_guess(present),
        baseline=1 / present.shape[1],
        cells=[
            Cell(
                source=sample.names[source],
                label=str(names[label]),
                images=int(counts[source, label]),
                scored=int(in_cell.sum()),
                accuracy=float(is_right[in_cell].mean()),
            )
            for source, label in np.unique(np.column_stack([sources, labels])[scored], axis=0)
            for in_cell in [scored & (sources == source) & (labels == label)]
        ],
    )


def _best_guess(counts: np.ndarray) -> float:
    """Return the balanced accuracy of the best guess of the class from the source."""
    return float((counts / counts.sum(axis=0)).max(axis=1).sum() / counts.shape[1])
