"""Statistics of how far some sources' features differ, for the permutation test.

Each is set up from the features alone. It is then called with the contrasts of some deals, as
sources x images x deals, and returns a value for each deal that grows with the difference.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata

from .neighbours import nearest, standardised, unit_rows

Statistic = Callable[[np.ndarray], np.ndarray]

_WIDEST_RANKED = 400
_TAIL_SHARE = 0.1
_SIZES = (5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 30, 40)  # of the neighbourhoods
_MOST_NEIGHBOURHOODS = 2000
_LARGEST_EXPONENT = 70


def _scaled(features: np.ndarray) -> np.ndarray:
    """Standardise. Narrow features are ranked first, so that no single image can decide."""
    if features.shape[1] <= _WIDEST_RANKED:
        features = ndtri(rankdata(features, axis=0) / (len(features) + 1))
    return standardised(features)


def mean_shift(features: np.ndarray) -> Statistic:
    """See a shift of a whole source: a ridge regression's fit, less each image's help to itself."""
    x = _scaled(features)
    count, width = x.shape
    if count < width:
        gram = x @ x.T
        hat = np.linalg.solve(gram + width * np.eye(count, dtype=np.float32), gram)
        np.fill_diagonal(hat, 0)
        return lambda contrasts: (contrasts * (hat @ contrasts)).sum(axis=(0, 1))
    inverse = np.linalg.inv((x.T @ x).astype(float) + width * np.eye(width))
    whitened = x @ np.linalg.cholesky(inverse).astype(np.float32)
    own = np.square(whitened).sum(axis=1)

    def statistic(contrasts: np.ndarray) -> np.ndarray:
        fit = np.square(whitened.T @ contrasts).sum(axis=1)
        return (fit - own @ np.square(contrasts)).sum(axis=0)

    return statistic


def heavy_tails(features: np.ndarray) -> Statistic:
    """See a part of a source that is extreme in some features, as a few blurred images are."""
    ranks = (rankdata(features, axis=0) / (len(features) + 1)).astype(np.float32)
    depths = np.hstack([ranks - (1 - _TAIL_SHARE), _TAIL_SHARE - ranks]).clip(min=0)
    x = standardised(depths) / np.float32(np.sqrt(len(features)))
    return lambda contrasts: np.log(np.square(np.square(x.T @ contrasts)).mean(axis=(0, 1)) + 1)


class Subgroups:
    """See a small foreign subgroup: a neighbourhood that lies in one source.

    Those that stand clear of the other images weigh most, since chance gives many that do not.
    """

    def __init__(self, features: np.ndarray) -> None:
        count = len(features)
        sizes = [size for size in _SIZES if 3 * size <= count]
        others, cosines = nearest(unit_rows(_scaled(features)), sizes[-1] * 3 // 2)
        gaps = [
            cosines[:, size // 2 : size - 1].mean(axis=1)
            - cosines[:, size - 1 : size + size // 2].mean(axis=1)
            for size in sizes
        ]
        weights = (np.array(gaps).clip(min=1e-4) ** 3 / np.array(sizes)[:, None]).ravel()
        chosen = np.argsort(-weights, kind="stable")[:_MOST_NEIGHBOURHOODS]
        self._weights = (weights[chosen] / weights[chosen].sum()).astype(np.float32)
        self._members = [
            np.append(centre, others[centre, : sizes[at] - 1])
            for at, centre in zip(*np.divmod(chosen, count), strict=True)
        ]
        lengths = np.array([len(rows) for rows in self._members])
        values = np.repeat(lengths**-0.5, lengths).astype(np.float32)
        parts = values, np.concatenate(self._members), np.append(0, lengths.cumsum())
        self._sums = sparse.csr_array(parts, (len(chosen), count))

    def _evidence(self, contrast: np.ndarray) -> np.ndarray:
        """Return neighbourhoods x deals: how one-sided each is, times its weight."""
        exponents = np.minimum(np.square(self._sums @ contrast) / 2, _LARGEST_EXPONENT)
        return self._weights[:, None] * np.exp(exponents)

    def __call__(self, contrasts: np.ndarray) -> np.ndarray:
        return np.log(sum(self._evidence(contrast).sum(axis=0) for contrast in contrasts))

    def clearest(self, contrasts: np.ndarray) -> np.ndarray:
        """Return the images of the neighbourhood that tells most in the first deal."""
        evidence = sum(self._evidence(contrast[:, :1]) for contrast in contrasts)
        return self._members[int(np.argmax(evidence))]
