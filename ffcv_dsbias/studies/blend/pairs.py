"""Draws pairs of images of different classes."""

import numpy as np

from ...common.errors import DsbError


def draw_pairs(labels: np.ndarray, n: int, n_alphas: int, rng: np.random.Generator) -> np.ndarray:
    """Return n_alphas x n x 2 positions in `labels`, with no (first, second) twice.

    Two images meet once, unless there are too few pairs for that. Then they may meet again at
    another alpha, with their roles swapped.
    """
    # Sorted by class, an image pairs with every image from the next class on. Numbering the pairs
    # in that order lets them be drawn without being listed.
    order = np.argsort(labels, kind="stable")
    next_class = np.searchsorted(labels[order], labels[order], side="right")
    first_pair_of = np.r_[0, np.cumsum(len(labels) - next_class)]
    n_pairs = int(first_pair_of[-1])
    max_n = min(n_pairs, 2 * n_pairs // n_alphas)
    if n > max_n:
        raise DsbError(
            f"{len(labels):,} images in {len(set(labels.tolist()))} classes make only {n_pairs:,} "
            f"pairs of different classes, which allows at most {max_n:,} images for each of "
            f"{n_alphas} alphas, not {n:,}. Lower --n or --n-val, or add images."
        )
    drawn = rng.choice(n_pairs, min(n * n_alphas, n_pairs), replace=False)
    first = np.searchsorted(first_pair_of, drawn, side="right") - 1
    second = next_class[first] + drawn - first_pair_of[first]
    pairs = rng.permuted(order[np.stack([first, second], axis=1)], axis=1)
    with_swapped = np.concatenate([pairs, pairs[:, ::-1]])
    return with_swapped[: n * n_alphas].reshape(n_alphas, n, 2)
