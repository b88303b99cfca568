"""What carries a difference: the properties, and the most typical images."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from ...stats.significance import LEVEL, auroc, excess_test, holm
from ..pictures import Example
from ..sides.sample import Sample
from .ladder import Ladder
from .result import SUBGROUP, Judgement, TellingProperty, Typical
from .rungs.appearance import APPEARANCE, PROPERTIES
from .rungs.table import PIXELS, RUNGS

_TYPICAL_IMAGES = 8
_SUBGROUP_IMAGES = 16


def telling_properties(sample: Sample, ladder: Ladder) -> list[TellingProperty]:
    """Return the properties in which a source stands out from the rest, the clearest first."""
    appearance = ladder.classifiers[APPEARANCE.name].features
    ranks = rankdata(appearance, axis=0)
    labels = [0] if len(sample.sides) == 2 else range(len(sample.sides))  # one mirrors the other
    tested = []
    p_values = []
    for label in labels:
        is_source = sample.labels == label
        _, higher = excess_test(ranks, is_source, ladder.groups)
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


def examples_of(sample: Sample, rows: Sequence[int]) -> list[Example]:
    """Return some rows as a comparison stores them."""
    return [Example(key=sample.keys[row], picture=row) for row in rows]


def _deciding_rung(judged: Judgement) -> str:
    """Return the most accurate of the rungs that differ, but the headline only if it is alone."""
    rungs = {name: scores for name, scores in judged["rungs"].items() if RUNGS[name].statistics}
    differing = [name for name in rungs if rungs[name]["adjusted_p_value"] <= LEVEL]
    return max(differing, key=lambda name: (name != PIXELS.name, rungs[name]["accuracy"]))


def typical_images(
    sample: Sample, ladder: Ladder, judged: Judgement, subgroup: np.ndarray
) -> Typical:
    """Return the subgroup if one was found, or else what the deciding rung names most surely."""
    if len(subgroup):
        label = int(np.bincount(sample.labels[subgroup]).argmax())
        members = subgroup[sample.labels[subgroup] == label][:_SUBGROUP_IMAGES].tolist()
        return Typical(rung=SUBGROUP, images={sample.names[label]: examples_of(sample, members)})
    rung = _deciding_rung(judged)
    logits = ladder.logits(rung)
    images: dict[str, list[Example]] = {}
    for label, name in enumerate(sample.names):
        rows = np.flatnonzero(sample.labels == label)
        lead = logits[rows, label] - np.delete(logits[rows], label, axis=1).max(axis=1)
        ranked = rows[np.argsort(-lead, kind="stable")]
        first_of_groups = np.sort(np.unique(ladder.groups[ranked], return_index=True)[1])
        images[name] = examples_of(sample, ranked[first_of_groups[:_TYPICAL_IMAGES]].tolist())
    return Typical(rung=rung, images=images)
