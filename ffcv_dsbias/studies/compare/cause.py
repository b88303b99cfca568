"""Decides whether some sources differ, and whether in their files' history or in their content."""

import functools
import itertools
from collections.abc import Sequence

from ...stats.significance import LEVEL, holm
from .ladder import Ladder
from .result import Cause, Judgement, RungScores
from .rungs.rung import Evidence, Pair

CAUSE_LEVEL = 0.01
"""A cause is named at a stricter level than a difference, so that `both` is seldom a fluke."""


class Judge:
    """Judges any subset of a ladder's sources, given by their labels."""

    def __init__(self, ladder: Ladder) -> None:
        self._ladder = ladder
        self._evidence_of_pair = functools.cache(self._test_pair)

    def judge(self, among: Sequence[int]) -> Judgement:
        """Return whether those sources differ, and why.

        The rungs' p-values are adjusted together. So if the sources do not differ, the cause is
        other than `none` at most one time in twenty.
        """
        rungs = self._test_rungs(among)
        if all(scores["adjusted_p_value"] > LEVEL for scores in rungs.values()):
            return Judgement(cause="none", evidence={"history": [], "content": []}, rungs=rungs)
        history = self._evidence("history", among)
        content = self._evidence("content", among)
        evidence: dict[Cause, list[str]] = {
            "history": _convincing(history),
            "content": _convincing(content),
        }
        shown = [cause for cause, tests in evidence.items() if tests]
        if len(shown) == 2:
            return Judgement(cause="both", evidence=evidence, rungs=rungs)
        is_history = min(item.p_value for item in history) < min(item.p_value for item in content)
        likeliest: Cause = "history" if is_history else "content"
        return Judgement(cause=shown[0] if shown else likeliest, evidence=evidence, rungs=rungs)

    def _test_rungs(self, among: Sequence[int]) -> dict[str, RungScores]:
        tests = {rung.name: self._ladder.test(rung.name, among) for rung in self._ladder.rungs}
        adjusted = holm([test["p_value"] for test in tests.values()])
        return {
            name: RungScores(**test, adjusted_p_value=p_value)
            for (name, test), p_value in zip(tests.items(), adjusted, strict=True)
        }

    def _evidence(self, cause: Cause, among: Sequence[int]) -> list[Evidence]:
        """Test pair by pair, since one odd source among many moves their joint accuracy little."""
        pairs = itertools.combinations(among, 2)
        return [item for pair in pairs for item in self._evidence_of_pair(cause, pair)]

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
