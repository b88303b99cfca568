"""Measures the shortcut in a set of images, and the harm that it does to a label probe."""

import numpy as np
from threadpoolctl import threadpool_limits

from ...stats.cross_validation import deal_folds
from ...stats.linear import Linear
from ..compare.rungs.layout import hottest_columns
from ..labels.link import counts_of
from ..related.groups import renumbered
from ..sides.sample import Sample
from .section import Cell, State

_STRENGTH = 0.01
_FOLDS = 5
_MOST_FITTED = 20_000


@threadpool_limits.wrap(1)
def measure(
    sample: Sample,
    features: np.ndarray,
    layout: np.ndarray,
    groups: np.ndarray,
    used: np.ndarray,
    scored: np.ndarray,
) -> State:
    """Describe the images of the mask `used`, and score a probe that is trained on them.

    It is scored on all the images of the mask `scored`, each by a fit without its group. The
    probe reads a model's `features` and the `layout`, since those alone hardly see a small mark
    that a network would learn.
    """
    both = np.hstack([layout, features])

    def columns(train: np.ndarray, labels: np.ndarray) -> np.ndarray:
        width = layout.shape[1]
        return np.append(hottest_columns(train[:, :width], labels), np.arange(width, both.shape[1]))

    probe = Linear(_STRENGTH, columns)
    names, labels = np.unique(sample.classes.astype(str), return_inverse=True)
    sources = sample.labels
    cells = renumbered(sources * len(names) + labels)
    is_right = np.zeros(len(sample), bool)
    shuffled = np.random.default_rng(0).permutation(len(sample))
    for held_out in deal_folds(cells, groups, _FOLDS):
        rows = shuffled[(used & ~held_out)[shuffled]][:_MOST_FITTED]
        known, targets = np.unique(labels[rows], return_inverse=True)
        if len(known) > 1:
            preds = known[probe(both[rows], targets, both[held_out]).argmax(axis=1)]
            is_right[held_out] = preds == labels[held_out]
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
