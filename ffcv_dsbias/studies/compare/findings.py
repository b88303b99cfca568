"""What carries a difference: the properties, and the metadata's fields."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from ...stats.significance import LEVEL, auroc, excess_test, holm
from ..audit.metadata import most_telling_field
from .ladder import Ladder
from .rungs.appearance import PROPERTIES
from .sample import Sample


def telling_properties(sample: Sample, appearance: np.ndarray) -> list[dict[str, Any]]:
    """Return the properties in which a source stands out from the rest, the clearest first.

    Each has the `source` in which it stands out most, the `auroc` of that source's having more
    of it, and the `words` for that.
    """
    ranks = rankdata(appearance, axis=0)
    labels = [0] if len(sample.sides) == 2 else range(len(sample.sides))  # one mirrors the other
    tested: list[dict[str, Any]] = []
    for label in labels:
        is_source = sample.labels == label
        _, higher = excess_test(ranks, is_source, sample.groups)
        two_sided = 2 * np.minimum(higher, 1 - higher)
        aurocs = auroc(appearance, is_source)
        for name, area, p_value in zip(PROPERTIES, aurocs, two_sided, strict=True):
            tested.append(
                {
                    "property": name,
                    "source": sample.names[label],
                    "words": PROPERTIES[name].more if area > 0.5 else PROPERTIES[name].less,
                    "auroc": float(area),
                    "p_value": float(p_value),
                }
            )
    for item, p_value in zip(tested, holm([item["p_value"] for item in tested]), strict=True):
        item["adjusted_p_value"] = p_value
    clearest: dict[str, dict[str, Any]] = {}
    for item in sorted(tested, key=lambda item: -abs(item["auroc"] - 0.5)):
        if item["adjusted_p_value"] <= LEVEL:
            clearest.setdefault(item["property"], item)
    return list(clearest.values())


def telling_field(sample: Sample, ladder: Ladder) -> tuple[str | None, dict[str, Any]]:
    """Return the field of the metadata that carries the difference, and each field's scores."""
    everyone = range(len(sample.sides))
    scores = {name: ladder.test(name, everyone) for name in sample.metadata}
    return most_telling_field(scores, 1 / len(sample.sides)), scores
