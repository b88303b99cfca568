"""`--describe`: the phrases that fit one source's images better than the others'."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control, rankdata

from ...common.errors import DsbError
from ...readers.tables.text import text_lines
from ...stats.cross_validation import deal_folds
from ...stats.significance import LEVEL, auroc, excess_test

VOCABULARY = Path(__file__).with_name("vocabulary.txt")
_CHOSEN_FOR_EACH_SOURCE = 10
_EXAMPLES = 6


class Candidate(NamedTuple):
    """A phrase that was chosen for a source, with the `rows` of the images that it fits best."""

    phrase: str
    source: str
    auroc: float
    p_value: float
    z: float
    rows: list[int]
    q_value: float = 1.0


def read_phrases(path: Path) -> list[str]:
    """Return a file's phrases, each once. It has one on each line, and # starts a comment line."""
    if not path.is_file():
        raise DsbError(f"--phrases is {path}, which is no file. Give one with a phrase a line.")
    phrases = []
    with path.open("rb") as file:
        for number, line in enumerate(text_lines(file, str(path)), start=1):
            phrase = " ".join(line.split())
            if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in phrase):
                raise DsbError(
                    f"{path}, line {number}, has control codes or is not UTF-8 text. Save the file "
                    "as plain UTF-8."
                )
            if phrase and not phrase.startswith("#"):
                phrases.append(phrase)
    if not phrases:
        raise DsbError(f"{path} has no phrases. Write one on each line, as in `a red car`.")
    return list(dict.fromkeys(phrases))


def confirmed_phrases(
    similarities: np.ndarray,
    phrases: Sequence[str],
    names: Sequence[str],
    labels: np.ndarray,
    groups: np.ndarray,
) -> list[Candidate]:
    """Choose phrases on half of the images, and return those that hold on the other half.

    The clearest come first.
    """
    choosing, confirming = deal_folds(labels, groups, 2)
    candidates = []
    for label, name in enumerate(names):
        is_source = labels == label
        first_z, _ = excess_test(
            _tail_scores(similarities[choosing]), is_source[choosing], groups[choosing]
        )
        chosen = np.argsort(-first_z)[:_CHOSEN_FOR_EACH_SOURCE]
        unseen = similarities[confirming][:, chosen]
        second_z, p_values = excess_test(
            _tail_scores(unseen), is_source[confirming], groups[confirming]
        )
        aurocs = auroc(unseen, is_source[confirming])
        rows = np.flatnonzero(is_source)
        for place, column in enumerate(chosen):
            best_rows = rows[np.argsort(-similarities[rows, column])[:_EXAMPLES]]
            candidates.append(
                Candidate(
                    phrase=phrases[column],
                    source=name,
                    auroc=float(aurocs[place]),
                    p_value=float(p_values[place]),
                    z=float((first_z[column] + second_z[place]) / np.sqrt(2)),
                    rows=best_rows.tolist(),
                )
            )
    # Benjamini and Yekutieli's rule, which holds however alike the phrases are.
    q_values = false_discovery_control([item.p_value for item in candidates], method="by")
    holding = [
        item._replace(q_value=float(q_value))
        for item, q_value in zip(candidates, q_values, strict=True)
        if q_value <= LEVEL
    ]
    return sorted(holding, key=lambda item: -item.z)


def _tail_scores(similarities: np.ndarray) -> np.ndarray:
    """Return Savage's scores, which grow steeply towards each column's best-fitting images.

    A subject is usually in a few of the images, and plain ranks would drown those in the rest.
    """
    ranks = rankdata(similarities, axis=0)
    return -np.log1p(-ranks / (len(similarities) + 1))
