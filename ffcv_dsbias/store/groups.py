"""Joins images into groups, such as the copies of one picture or the films of one patient."""

import numpy as np

from .phash import near_pairs


def duplicate_pairs(sha256: np.ndarray, phash: np.ndarray) -> np.ndarray:
    """Return the pairs of positions, the earlier first, whose files are equal or look alike."""
    near = near_pairs(phash)[:, :2]
    # `near_pairs` leaves featureless images out, and their files may still be equal.
    equal = equal_neighbours(sha256.astype("S16"))
    return np.unique(np.concatenate([near, equal]), axis=0)


def equal_neighbours(values: np.ndarray) -> np.ndarray:
    """Return pairs of positions that chain all equal values together, the earlier first."""
    order = np.argsort(values, kind="stable")
    same = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    return np.column_stack([order[same], order[same + 1]])


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number `count` items so that those joined by a chain of pairs share a number."""
    from scipy.sparse import coo_array  # which few runs need
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), (count, count))
    return connected_components(links, directed=False)[1]
