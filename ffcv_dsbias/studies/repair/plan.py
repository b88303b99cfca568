"""Decides what becomes of each image."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2_contingency

from ..labels.balance import Balance
from ..labels.link import counts_of
from ..related.groups import renumbered
from ..related.leaks import leaked

KEPT = "kept"
REASONS = {
    KEPT: "",
    "leak": "it is a copy of an image in an earlier source",
    "no_class": "it has no class",
    "lacking_class": "some source has no image of its class",
    "surplus": "its source has a larger share of its class than another source has",
    "unusable": "it is no usable picture",
}
"""What may be done to a file, and why."""
_LINK_LEVEL = 0.01


@dataclass(frozen=True)
class Plan:
    """What becomes of each image.

    Attributes:
        actions: Each image's key of REASONS.
        weights: Each image's weight for a training that keeps every image. A leak's is 0.
        is_linked: Whether the classes' shares differ by more than chance, and so are balanced.
        lacking: The classes that are dropped because some source has none.
    """

    actions: np.ndarray
    weights: np.ndarray
    is_linked: bool
    lacking: list[str]


def make_plan(
    sources: np.ndarray, classes: np.ndarray, copies: np.ndarray, groups: np.ndarray
) -> Plan:
    """Drop the leaks among some pairs of `copies`, and balance the rest if that is needed."""
    actions = np.where(classes == "", "no_class", KEPT).astype(object)
    actions[leaked(sources, copies)] = "leak"
    usable = np.flatnonzero(actions == KEPT)
    balance = Balance(sources, np.where(actions == KEPT, classes, ""))
    balance.require_classes(2, "A repair")
    weights = (actions == KEPT).astype(float)
    if not _is_linked(sources[usable], classes[usable], groups[usable]):
        return Plan(actions, weights, is_linked=False, lacking=[])
    actions[(actions == KEPT) & np.isin(classes, balance.lacking)] = "lacking_class"
    actions[(actions == KEPT) & ~balance.kept()] = "surplus"
    return Plan(actions, balance.weights(), is_linked=True, lacking=balance.lacking)


def _is_linked(sources: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> bool:
    """Test whether the classes' shares differ, with a group counted once in each of its cells."""
    cells = np.unique(np.column_stack([sources, renumbered(classes), groups]), axis=0)
    counts = counts_of(cells[:, 0], cells[:, 1], *(cells[:, :2].max(axis=0) + 1))
    return bool(chi2_contingency(counts).pvalue < _LINK_LEVEL)
