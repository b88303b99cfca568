"""Decides whether some sources differ, and whether in their files' history or in their content."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...stats.significance import LEVEL, holm
from .ladder import Ladder

CAUSE_LEVEL = 0.01
"""A cause is named at a stricter level than a difference, so that `both` is seldom a fluke."""
# Traces read a little content, and a small view keeps a little history. So with many images a
# significant result is not enough: it must also have this size, in accuracy on a pair.
_LEAST_DROP = 0.08
_LEAST_LEAD_OVER_CONTENT = 0.15
_LEAST_CONTENT_ACCURACY = 0.56


class _Evidence(NamedTuple):
    """The p-value of one test for a cause, and whether its effect is large enough to count."""

    test: str
    p_value: float
    is_large: bool = True


class Judge:
    """Judges any subset of a ladder's sources, given by their labels."""

    def __init__(self, ladder: Ladder) -> None:
        self._ladder = ladder
        self._history_of_pair = functools.cache(self._history_evidence)
        self._content_of_pair = functools.cache(self._content_evidence)

    def judge(self, among: Sequence[int]) -> dict[str, Any]:
        """Return the `rungs`, the `cause`, and in `evidence` the tests that show each cause.

        The rungs' p-values are adjusted together. So if the sources do not differ, the cause is
        other than `none` at most one time in twenty.
        """
        rungs = {name: self._ladder.test(name, among) for name in self._ladder.rungs}
        adjusted = holm([rung["p_value"] for rung in rungs.values()])
        for rung, p_value in zip(rungs.values(), adjusted, strict=True):
            rung["adjusted_p_value"] = p_value
        if min(adjusted) > LEVEL:
            return {"cause": "none", "evidence": {"history": [], "content": []}, "rungs": rungs}
        # Pair by pair, since one odd source among many moves their joint accuracy little.
        pairs = list(itertools.combinations(among, 2))
        history = [item for pair in pairs for item in self._history_of_pair(pair)]
        content = [item for pair in pairs for item in self._content_of_pair(pair)]
        evidence = {"history": _convincing(history), "content": _convincing(content)}
        shown = [cause for cause, tests in evidence.items() if tests]
        if len(shown) == 2:
            cause = "both"
        elif shown:
            cause = shown[0]
        elif min(item.p_value for item in history) < min(item.p_value for item in content):
            cause = "history"
        else:
            cause = "content"
        return {"cause": cause, "evidence": evidence, "rungs": rungs}

    def _history_evidence(self, pair: tuple[int, int]) -> list[_Evidence]:
        """Test for history: in the files' records, or in traces that the subject cannot explain.

        Bytes per pixel and the aspect ratio are left out, since both follow the subject too.
        """
        ladder = self._ladder
        drop = ladder.test_drop("traces", "shrunk_traces", pair)
        evidence = [
            _Evidence("format", ladder.test("format", pair)["p_value"]),
            _Evidence("jpeg_quality", ladder.test("jpeg_quality", pair)["p_value"]),
            _Evidence("size", self._size_p_value(pair)),
            _Evidence("traces", drop["p_value"], drop["drop"] >= _LEAST_DROP),
        ]
        if "content" in ladder.rungs:  # enlarged thumbnails keep their traces when shrunk
            lead = ladder.test_drop("traces", "content", pair)
            is_large = lead["drop"] >= _LEAST_LEAD_OVER_CONTENT
            evidence.append(_Evidence("traces_over_content", lead["p_value"], is_large))
        return evidence

    def _size_p_value(self, pair: tuple[int, int]) -> float:
        """Test the size. Unless one side's is fixed, it must tell more than the shape does."""
        ladder = self._ladder
        p_value = ladder.test("size", pair)["p_value"]
        has_fixed_size = any(map(ladder.sample.has_one_size, pair))
        if has_fixed_size or ladder.test("aspect", pair)["p_value"] > LEVEL:
            return p_value
        return max(p_value, ladder.test_drop("size", "aspect", pair)["p_value"])

    def _content_evidence(self, pair: tuple[int, int]) -> list[_Evidence]:
        """Test for content, in views that are too small to hold their files' history."""
        names = ["coarse_appearance"]
        if "content" in self._ladder.rungs:
            names.insert(0, "content")
        evidence = []
        for name in names:
            scores = self._ladder.test(name, pair)
            is_large = scores["accuracy"] >= _LEAST_CONTENT_ACCURACY
            evidence.append(_Evidence(name, scores["p_value"], is_large))
        return evidence


def _convincing(evidence: Sequence[_Evidence]) -> list[str]:
    """Return the names of the tests that are large, and significant among them all."""
    adjusted = holm([item.p_value for item in evidence])
    passed = {
        item.test
        for item, p_value in zip(evidence, adjusted, strict=True)
        if item.is_large and p_value <= CAUSE_LEVEL
    }
    return sorted(passed)
