"""The classes of a source's images."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..common.errors import say_once
from .manifest import SPLITS
from .source import Source

_MOST_CLASSES = 1 << 20  # larger numbers are ids, and a batch's shares of them would not fit


def class_names(source: Source) -> list[str]:
    """Return the name of each of a source's labels, or nothing if it has no class labels.

    Files from FFCV's writer hold no names, so their classes are named by their numbers.
    """
    if source.manifest:
        return list(source.manifest.classes)
    files = [source.open(split) for split in SPLITS if source.has_split(split)]
    if not all(file.has_labels for file in files):
        return []
    labels = np.unique(np.concatenate([file.labels() for file in files]))
    if len(labels) < 2:  # it is labelled by source
        return []
    if labels[0] < 0 or labels[-1] >= _MOST_CLASSES:
        say_once(
            f"The labels of {source.name} run from {labels[0]} to {labels[-1]}, so they are not "
            "taken for classes. Write them as numbers from 0."
        )
        return []
    return [str(label) for label in range(labels[-1] + 1)]


def match_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Return, for each of `names` that has one, the name in `known` that stands for the same class.

    "No Finding" and "no_finding" are one class, unless either side tells such spellings apart.
    """
    names = list(dict.fromkeys(names))
    known = set(known)
    our_spellings = Counter(map(_folded, names))
    their_spellings = Counter(map(_folded, known))
    by_folded = {_folded(name): name for name in known}
    matches = {}
    for name in names:
        folded = _folded(name)
        if name in known:
            matches[name] = name
        elif our_spellings[folded] == their_spellings[folded] == 1:
            matches[name] = by_folded[folded]
    return matches


def _folded(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold())
