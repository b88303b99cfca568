"""Draws pairs of images of different classes."""

import numpy as np

from ...errors import DsbError


def draw_pairs(
    labels: np.ndarray, n: int, alphas: int, generator: np.random.Generator
) -> np.ndarray:
    """alphas x n x 2 positions in `labels`, with no (first, second) twice.

    Two images meet once, unless there are too few pairs for that. Then they may meet again at
    another alpha, with their roles swapped.
    """
    order = np.argsort(labels, kind="stable")
    later = np.searchsorted(labels[order], labels[order], side="right")  # the next class's start
    starts = np.r_[0, np.cumsum(len(labels) - later)]
    pairs = int(starts[-1])
    if n > (most := min(pairs, 2 * pairs // alphas)):
        raise DsbError(
            f"{len(labels):,} images in {len(set(labels.tolist()))} classes make only {pairs:,} "
            f"pairs of different classes, which allows at most {most:,} images for each of "
            f"{alphas} alphas, not {n:,}. Lower --n or --n-val, or add images."
        )
    numbers = generator.choice(pairs, min(n * alphas, pairs), replace=False)
    first = np.searchsorted(starts, numbers, side="right") - 1
    found = order[np.stack([first, later[first] + numbers - starts[first]], axis=1)]
    found = generator.permuted(found, axis=1)
    return np.r_[found, found[:, ::-1]][: n * alphas].reshape(alphas, n, 2)
