"""An exact test of whether some sources differ, by dealing their groups of images again.

Every statistic is made of the features without the labels, so one product scores all the deals.
The statistics are then joined, and that too is judged against the same deals.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .shifts import Statistic, Subgroups

DEALS = 999
_CELLS_AT_ONCE = 1 << 24
_TAIL = 20  # the largest values, whose spread says how far out the very largest is
_CONSTANT = 1e-3  # a statistic that varies less is moved by rounding alone


class Block(NamedTuple):
    """A row of features for each image, and what makes each of its statistics of them."""

    features: np.ndarray
    statistics: Sequence[Callable[[np.ndarray], Statistic]]


class Finding(NamedTuple):
    """What the test found.

    Attributes:
        p_values: Each block's, adjusted for the others. The least is that of the whole test.
        subgroup: The images of a neighbourhood in one source, if that is the clearest sign.
    """

    p_values: dict[str, float]
    subgroup: np.ndarray


def permutation_test(
    blocks: Mapping[str, Block],
    labels: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray | None = None,
    count: int = DEALS,
) -> Finding:
    """Test whether the features tell anything of the labels. `deals_of` describes the rest."""
    deals = deals_of(labels, groups, count, strata)
    step = max(_CELLS_AT_ONCE // (len(labels) * (labels.max() + 1)), 1)
    chunks = [deals[:, start : start + step] for start in range(0, count + 1, step)]
    contrasts = functools.lru_cache(1)(lambda number: contrasts_of(chunks[number]))
    scores = {}
    clearest = 0.0
    subgroup = np.zeros(0, int)
    for name, block in blocks.items():
        scores[name] = np.zeros(count + 1)
        for make in block.statistics:
            statistic = make(block.features)
            values = np.concatenate([statistic(contrasts(at)) for at in range(len(chunks))])
            surprise = surprises(values.astype(float))
            scores[name] += surprise
            if surprise[0] > clearest:
                clearest = surprise[0]
                subgroup = np.zeros(0, int)
                if isinstance(statistic, Subgroups):
                    subgroup = statistic.clearest(contrasts_of(deals[:, :1]))
    total = np.sum(list(scores.values()), axis=0)
    # The block that adds most speaks for them all, and each other one only for itself.
    leader = max(scores, key=lambda name: scores[name][0])
    observed = {name: score[0] for name, score in scores.items()} | {leader: total[0]}
    p_values = {name: float((total >= value).mean()) for name, value in observed.items()}
    return Finding(p_values, subgroup)


def deals_of(
    labels: np.ndarray, groups: np.ndarray, count: int, strata: np.ndarray | None = None
) -> np.ndarray:
    """Return images x (1 + count) labels: the true ones, and then as chance might have dealt them.

    The groups that lie in one source trade their sources, each within its stratum. In a group that
    lies in several, those sources trade places, which makes a paired test.
    """
    rng = np.random.default_rng(0)
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    k = labels.max() + 1
    cells, cell_of_image = np.unique(groups * k + labels, return_inverse=True)
    group_of_cell, label_of_cell = np.divmod(cells, k)
    is_shared = np.bincount(group_of_cell)[group_of_cell] > 1
    stratum = np.zeros(len(cells), int) if strata is None else strata[first][group_of_cell]
    blocks = np.where(is_shared, -1 - group_of_cell, stratum)
    in_order = np.argsort(blocks, kind="stable")
    dealt = np.empty((1 + count, len(cells)), np.int16)
    dealt[0] = label_of_cell
    for deal in dealt[1:]:
        deal[in_order] = label_of_cell[np.argsort(blocks + rng.random(len(cells)) / 2)]
    return np.ascontiguousarray(dealt.T[cell_of_image])


def contrasts_of(deals: np.ndarray) -> np.ndarray:
    """Return sources x images x deals: whether an image is of a source, as a z-score in its deal.

    Of two sources only the second is given, since the first mirrors it.
    """
    k = deals.max() + 1
    members = (deals == np.arange(k == 2, k)[:, None, None]).astype(np.float32)
    shares = members.mean(axis=1, keepdims=True)
    return (members - shares) / np.sqrt(shares * (1 - shares))


def surprises(values: np.ndarray) -> np.ndarray:
    """Return one over the share of the deals that reach each deal's value.

    The largest value is given more, by how far it lies beyond an exponential tail. Otherwise the
    deals that are first in any one statistic would all tie with a plain difference.
    """
    spread = values.std()
    if spread < _CONSTANT:
        return np.ones(len(values))
    values = np.round((values - values.mean()) / spread, 3)
    ordered = np.sort(values)
    result = len(values) / (len(values) - np.searchsorted(ordered, values))
    scale = max(
        (ordered[-_TAIL - 1 : -1] - ordered[-_TAIL - 2]).mean(), 0.1 * ordered[:-1].std(), 1e-3
    )
    result[values.argmax()] *= np.exp(min((ordered[-1] - ordered[-2]) / scale, 500))
    return result
