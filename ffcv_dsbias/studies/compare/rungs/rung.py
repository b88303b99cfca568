"""What a rung is, and what it is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....stats.cross_validation import Classify
from ....stats.held_out import Classifier, HeldOut
from ....stats.linear import Linear
from ....stats.shifts import Statistic, Subgroups, heavy_tails, mean_shift
from ...sides.sample import Sample
from ..result import Cause, Comparison

if TYPE_CHECKING:
    from ...sides.embeddings import Model  # a report needs the rungs' wording, and no torch

# The strengths are fixed beforehand, so that nothing is tuned on the scored images.
LINEAR = Linear(strength=0.3)
"""The classifier for up to some hundreds of measurements."""
LINEAR_PROBE = Linear(strength=0.01)
"""The classifier for a model's features."""
# A view keeps a little of what it is not meant to see. So with many images a significant result is
# not enough: it must also have this accuracy on a pair.
_LEAST_ACCURACY = 0.56

Pair = tuple[int, int]
"""The labels of two sources."""


class Context(NamedTuple):
    """What features are made from: the images, the workspace that caches them, and the model."""

    sample: Sample
    root: Path
    model: "Model"


class Evidence(NamedTuple):
    """The p-value of one test for a cause, and whether its effect is large enough to count."""

    test: str
    p_value: float
    is_large: bool = True


def accuracy_evidence(held_out: HeldOut, name: str, pair: Pair) -> Evidence:
    """Test whether a classifier tells a pair apart."""
    scores = held_out.test(name, pair)
    return Evidence(name, scores["p_value"], scores["accuracy"] >= _LEAST_ACCURACY)


@dataclass(frozen=True)
class Rung:
    """A classifier that sees one kind of evidence, and all that a comparison knows of it.

    Attributes:
        name: Its key in compare.json.
        wording: What it sees, as in "From WORDING, a classifier names an image's source".
        features: Returns a row for each image of the sample.
        classify: What is fitted on those.
        statistics: What makes each statistic that the permutation test takes of those.
        cause: What its evidence speaks for, or None if it cannot tell the causes apart.
        evidence: Tests a pair for that cause. By default the test is of the rung's own accuracy.
        helpers: Returns further classifiers by name, for `evidence` to use.
        joins: The rungs whose logits are weighed together with its own. One classifier on all
            their features would do worse, as the many weak ones drown the few strong.
        needs_model: Whether it is left out when the pretrained model cannot be downloaded.
        remarks: Returns its paragraphs in the verdict of sources that differ.
    """

    name: str
    wording: str
    features: Callable[[Context], np.ndarray]
    classify: Classify = LINEAR
    statistics: Sequence[Callable[[np.ndarray], Statistic]] = (mean_shift, heavy_tails, Subgroups)
    cause: Cause | None = None
    evidence: Callable[[HeldOut, Pair], list[Evidence]] | None = None
    helpers: Callable[[Context], Mapping[str, Classifier]] = lambda _: {}
    joins: tuple[str, ...] = ()
    needs_model: bool = False
    remarks: Callable[[Comparison], Iterable[str]] = lambda _: ()

    def classifiers(self, context: Context) -> dict[str, Classifier]:
        """Compute its features, and return its own classifier and its helpers by name."""
        own = Classifier(self.classify, self.features(context))
        return {self.name: own, **self.helpers(context)}

    def test_for_cause(self, held_out: HeldOut, pair: Pair) -> list[Evidence]:
        """Return its evidence that a pair differs by its cause."""
        if self.evidence:
            return self.evidence(held_out, pair)
        return [accuracy_evidence(held_out, self.name, pair)]
