"""Decides whether some sources differ, and whether in their files' history or in their content."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ...common.progress import tqdm
from ...stats.permutation import DEALS, Block, Finding, permutation_test
from ...stats.significance import LEVEL, holm
from ..metadata import SURE_LEVEL
from ..related.groups import renumbered, with_look_alikes
from .ladder import Ladder
from .result import SUBGROUP, Cause, Judgement, RungScores
from .rungs.rung import Evidence, Pair

CAUSE_LEVEL = 0.01
"""A cause is named at a stricter level than a difference, so that `both` is seldom a fluke."""
_DEALS_FOR_EACH_PAIR = 60  # so that an adjusted p-value can be well under the level
_VISIBLE = ("content", "layout")


class Judge:
    """Judges all of a ladder's sources, and its pairs and triples, given by their labels.

    Args:
        ladder: The classifiers.
        groups: A number that an image shares with those that are known to be related to it.
        likeness: The features by which look-alikes are found, or None to look for none.
        strata: Each image's class as a number, if the class is held fixed.
    """

    def __init__(
        self,
        ladder: Ladder,
        groups: np.ndarray,
        likeness: np.ndarray | None,
        strata: np.ndarray | None = None,
    ) -> None:
        self._ladder = ladder
        self._groups = groups
        self._likeness = likeness
        self._strata = strata
        self._evidence_of_pair = functools.cache(self._test_pair)
        self._everyone = tuple(range(ladder.labels.max() + 1))
        self.finding = self._permute(slice(None), DEALS)

    @property
    def differ(self) -> bool:
        """Whether any of the sources differ."""
        return min(self.finding.p_values.values()) <= LEVEL

    def judge(self, among: Sequence[int]) -> Judgement:
        """Return whether those sources differ, and why.

        If none differ, the cause is other than `none` at most one time in twenty. That holds for
        all the pairs and triples together too.
        """
        p_values = self._p_values(tuple(among))
        p_value = min(p_values.values())
        rungs = {}
        for rung in self._ladder.rungs:
            test = self._ladder.test(rung.name, among)
            alone = min(test["p_value"] * LEVEL / SURE_LEVEL, 1.0)
            adjusted = p_value if rung.joins else p_values.get(rung.name, alone)
            rungs[rung.name] = RungScores(**test, adjusted_p_value=adjusted)
        evidence: dict[Cause, list[str]] = {"history": [], "content": []}
        if p_value > LEVEL:
            return Judgement(cause="none", p_value=p_value, evidence=evidence, rungs=rungs)
        visible = min(p_values[name] for name in _VISIBLE if name in p_values)
        evidence = {
            "history": self._evidence("history", among, p_values["traces"] <= CAUSE_LEVEL),
            "content": self._evidence("content", among, visible <= CAUSE_LEVEL),
        }
        if tuple(among) == self._everyone and len(self.finding.subgroup) and visible <= LEVEL:
            evidence["content"].append(SUBGROUP)
        shown = [cause for cause, tests in evidence.items() if tests]
        if len(shown) == 2:
            return Judgement(cause="both", p_value=p_value, evidence=evidence, rungs=rungs)
        likeliest: Cause = "history" if visible > max(LEVEL, p_values["traces"]) else "content"
        cause = shown[0] if shown else likeliest
        if not shown and (visible if cause == "content" else p_values["traces"]) <= CAUSE_LEVEL:
            # The permutation test has shown it, where few groups leave the others too little power.
            tests = itertools.chain(*self._of_each_pair(cause, among))
            evidence[cause] = sorted({t.test for t in tests if t.is_large and t.p_value <= LEVEL})
        return Judgement(cause=cause, p_value=p_value, evidence=evidence, rungs=rungs)

    def _p_values(self, among: tuple[int, ...]) -> dict[str, float]:
        """Return each rung's adjusted p-value. A triple differs if one of its pairs does."""
        overall = self.finding.p_values
        if among == self._everyone:
            return overall
        if not self.differ:
            return dict.fromkeys(overall, 1.0)
        pairs = [self._of_pairs[pair] for pair in itertools.combinations(among, 2)]
        return {name: min(p_values[name] for p_values in pairs) for name in overall}

    @functools.cached_property
    def _of_pairs(self) -> dict[tuple[int, ...], dict[str, float]]:
        """Test every pair, and adjust for their number by Holm's method."""
        pairs = list(itertools.combinations(self._everyone, 2))
        tested = []
        for pair in tqdm(pairs, desc="testing", unit="pair", leave=False, delay=2):
            rows = np.flatnonzero(np.isin(self._ladder.labels, pair))
            count = max(DEALS, _DEALS_FOR_EACH_PAIR * len(pairs))
            tested.append(self._permute(rows, count).p_values)
        least = [min(p_values.values()) for p_values in tested]
        return {
            pair: {name: min(p_value * adjusted / own, 1.0) for name, p_value in p_values.items()}
            for pair, p_values, own, adjusted in zip(pairs, tested, least, holm(least), strict=True)
        }

    def _permute(self, rows: np.ndarray | slice, count: int) -> Finding:
        ladder = self._ladder
        labels = renumbered(ladder.labels[rows])
        groups = renumbered(self._groups[rows])
        if self._likeness is not None:
            groups = with_look_alikes(self._likeness[rows], labels, groups)
        blocks = {
            rung.name: Block(ladder.classifiers[rung.name].features[rows], rung.statistics)
            for rung in ladder.rungs
            if rung.statistics
        }
        strata = None if self._strata is None else self._strata[rows]
        return permutation_test(blocks, labels, groups, strata, count)

    def _evidence(self, cause: Cause, among: Sequence[int], is_shown: bool) -> list[str]:
        """Test pair by pair, since one odd source among many moves their joint accuracy little.

        The pairs are adjusted for their number, unless the cause `is_shown` among them all.
        """
        of_pairs = self._of_each_pair(cause, among)
        families = of_pairs if is_shown else [list(itertools.chain(*of_pairs))]
        return sorted({test for family in families for test in _convincing(family)})

    def _of_each_pair(self, cause: Cause, among: Sequence[int]) -> list[list[Evidence]]:
        return [self._evidence_of_pair(cause, pair) for pair in itertools.combinations(among, 2)]

    def _test_pair(self, cause: Cause, pair: Pair) -> list[Evidence]:
        rungs = [rung for rung in self._ladder.rungs if rung.cause == cause]
        return [item for rung in rungs for item in rung.test_for_cause(self._ladder, pair)]


def _convincing(evidence: Sequence[Evidence]) -> list[str]:
    """Return the names of the tests that are large, and significant among them all."""
    adjusted = holm([item.p_value for item in evidence])
    passed = {
        item.test
        for item, p_value in zip(evidence, adjusted, strict=True)
        if item.is_large and p_value <= CAUSE_LEVEL
    }
    return sorted(passed)
