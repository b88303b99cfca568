"""The images that are one picture, counted and listed."""

from collections.abc import Sequence

import numpy as np

from ...selection.originals import Originals
from ...store.groups import connected
from .result import Duplicate, DuplicateCounts

_MAX_PAIRS_LISTED = 100_000


def list_duplicates(originals: Originals, names: Sequence[str]) -> list[list[Duplicate]]:
    """List the pairs that join the duplicates into pictures.

    The list begins with those across sources, and then those across splits.
    """
    pairs = originals.twins()

    def differ_in(values: np.ndarray) -> np.ndarray:
        return values[pairs[:, 0]] != values[pairs[:, 1]]

    def describe_image(row: int) -> Duplicate:
        return Duplicate(
            source=names[originals.source[row]],
            key=originals["key"][row],
            split="val" if originals.is_val[row] else "train",
            index=int(originals.index[row]),
            sha256=originals["sha256"][row],
        )

    order = np.lexsort((~differ_in(originals.is_val), ~differ_in(originals.source)))
    return [
        [describe_image(row) for row in sorted(pair, key=originals.source.item)]
        for pair in pairs[order][:_MAX_PAIRS_LISTED].tolist()
    ]


def count_duplicates(originals: Originals) -> DuplicateCounts:
    """Count the pairs of images that are one picture, where a copy of a copy is that picture too.

    The search finds only enough pairs to join the copies, so n copies are counted as all their
    n (n - 1) / 2 pairs.
    """
    twins = originals.twins()
    copies = np.unique(twins)
    picture = connected(len(originals), twins)[copies]

    def pairs_alike_in(values: np.ndarray) -> int:
        levels = np.unique(values[copies], return_inverse=True)[1]
        sizes = np.unique(picture.astype(np.int64) * len(copies) + levels, return_counts=True)[1]
        return int((sizes * (sizes - 1) // 2).sum())

    pairs = pairs_alike_in(np.zeros(len(originals), bool))
    exact = pairs_alike_in(originals["sha256"])
    return {
        "exact": exact,
        "near": pairs - exact,
        "across_sources": pairs - pairs_alike_in(originals.source),
        "across_splits": pairs - pairs_alike_in(originals.is_val),
        "images_dropped": int((~originals.without_duplicates()).sum()),
    }
