"""Nearest neighbours by cosine, without a matrix of all pairs."""

import numpy as np

_CELLS_AT_ONCE = 1 << 24


def standardised(features: np.ndarray) -> np.ndarray:
    """Return features with a mean of 0 and a deviation of 1 in each column that varies."""
    centred = features.astype(np.float32) - features.mean(axis=0, dtype=np.float64).astype("f4")
    deviations = centred.std(axis=0)
    return centred / (deviations + 1e-3 * np.median(deviations) + 1e-6)


def unit_rows(features: np.ndarray) -> np.ndarray:
    """Return each row scaled to a length of 1."""
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-6)


def nearest(
    units: np.ndarray, k: int, others: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and the cosines of each unit row's `k` nearest, the nearest first.

    They are among `others`, or else among the rows themselves, each of which is not its own.
    """
    among = units if others is None else others
    k = min(k, len(among) - (others is None))
    positions = np.empty((len(units), k), np.int32)
    cosines = np.empty((len(units), k), np.float32)
    step = max(_CELLS_AT_ONCE // max(len(among), 1), 1)
    for start in range(0, len(units) if k else 0, step):
        part = slice(start, start + step)
        distances = -units[part] @ among.T
        if others is None:
            np.fill_diagonal(distances[:, part], np.inf)
        chosen = np.argpartition(distances, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(distances, chosen, axis=1).argsort(axis=1, kind="stable")
        positions[part] = np.take_along_axis(chosen, order, axis=1)
        cosines[part] = -np.take_along_axis(distances, positions[part], axis=1)
    return positions, cosines
