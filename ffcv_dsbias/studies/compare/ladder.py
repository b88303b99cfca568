"""The ladder: the cross-validated classifiers of the rungs that could be run."""

from collections.abc import Iterable, Mapping

import numpy as np

from ...stats.held_out import Classifier, HeldOut
from .rungs.rung import Context
from .rungs.table import RUNGS


def classifiers_of(rungs: Iterable[str], context: Context) -> dict[str, Classifier]:
    """Compute some rungs' features, and return their classifiers and helpers by name."""
    classifiers: dict[str, Classifier] = {}
    for name in rungs:
        classifiers |= RUNGS[name].classifiers(context)
    return classifiers


class Ladder(HeldOut):
    """Some `classifiers_of` the rungs. `rungs` are those that are there, in the table's order."""

    def __init__(
        self, labels: np.ndarray, groups: np.ndarray, classifiers: Mapping[str, Classifier]
    ) -> None:
        super().__init__(labels, groups, classifiers)
        self.rungs = [rung for name, rung in RUNGS.items() if name in classifiers]
        for rung in self.rungs:
            if rung.joins:
                self.join(rung.name, rung.joins)
