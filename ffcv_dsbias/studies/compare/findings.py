"""What carries a difference: the properties, and the most typical images."""

import numpy as np
from scipy.stats import rankdata

from ...stats.significance import LEVEL, auroc, excess_test, holm
from .ladder import Ladder
from .result import Example, TellingProperty, Typical
from .rungs.appearance import APPEARANCE, PROPERTIES
from .sample import Sample

_TYPICAL_IMAGES = 8


def telling_properties(sample: Sample, ladder: Ladder) -> list[TellingProperty]:
    """Return the properties in which a source stands out from the rest, the clearest first."""
    appearance = ladder.classifiers[APPEARANCE.name].features
    ranks = rankdata(appearance, axis=0)
    labels = [0] if len(sample.sides) == 2 else range(len(sample.sides))  # one mirrors the other
    tested = []
    p_values = []
    for label in labels:
        is_source = sample.labels == label
        _, higher = excess_test(ranks, is_source, sample.groups)
        p_values += (2 * np.minimum(higher, 1 - higher)).tolist()
        for name, area in zip(PROPERTIES, auroc(appearance, is_source).tolist(), strict=True):
            tested.append((name, sample.names[label], area))
    items = [
        TellingProperty(
            property=name,
            source=source,
            words=PROPERTIES[name].more if area > 0.5 else PROPERTIES[name].less,
            auroc=area,
            p_value=p_value,
            adjusted_p_value=adjusted,
        )
        for (name, source, area), p_value, adjusted in zip(
            tested, p_values, holm(p_values), strict=True
        )
    ]
    clearest: dict[str, TellingProperty] = {}
    for item in sorted(items, key=lambda item: -abs(item["auroc"] - 0.5)):
        if item["adjusted_p_value"] <= LEVEL:
            clearest.setdefault(item["property"], item)
    return list(clearest.values())


def typical_images(sample: Sample, ladder: Ladder, rung: str) -> Typical:
    """Return each side's images that a rung names most confidently, each of another group."""
    logits = ladder.logits(rung)
    images: dict[str, list[Example]] = {}
    for label, name in enumerate(sample.names):
        rows = np.flatnonzero(sample.labels == label)
        lead = logits[rows, label] - np.delete(logits[rows], label, axis=1).max(axis=1)
        ranked = rows[np.argsort(-lead, kind="stable")]
        first_of_groups = np.sort(np.unique(sample.groups[ranked], return_index=True)[1])
        images[name] = sample.examples(ranked[first_of_groups[:_TYPICAL_IMAGES]].tolist())
    return Typical(rung=rung, images=images)
