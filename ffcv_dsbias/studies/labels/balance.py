"""Gives every source the same shares of the classes, by dropping images or by weighing them."""

import numpy as np

from ...common.errors import DsbError, listed
from .link import counts_of


class Balance:
    """The classes that every source has, and how to make their shares alike.

    Args:
        sources: Each image's source, as a number.
        classes: Each image's class, or "". The images of a source are in random order.

    Attributes:
        lacking: The classes that some source has no image of.
    """

    def __init__(self, sources: np.ndarray, classes: np.ndarray) -> None:
        names, self._labels = np.unique(classes.astype(str), return_inverse=True)
        self._sources = sources
        counts = counts_of(sources, self._labels, sources.max() + 1, len(names))
        is_shared = counts.all(axis=0) & (names != "")
        self.lacking = [str(name) for name in names[~is_shared] if name]
        self._counts = counts * is_shared
        self.shared = int(is_shared.sum())

    def require_classes(self, fewest: int, what: str) -> None:
        """Raise DsbError unless every source has so many classes, which `what` needs."""
        if self.shared >= fewest:
            return
        if not (self.shared or self.lacking):
            raise DsbError(
                f"{what} needs classes, and these sources have none in common. Give each a folder "
                "for each class, under the same names, or write it with --label-column."
            )
        raise DsbError(
            f"There is nothing to balance, since some source has no image of "
            f"{listed(self.lacking)}. The source of such a class gives it away whatever "
            "is dropped. Collect it from every source, or give one class the same name everywhere."
        )

    def _shares(self) -> np.ndarray:
        return self._counts / self._counts.sum(axis=1, keepdims=True)

    def kept(self) -> np.ndarray:
        """Return a mask of the most images that give each class its least share in any source."""
        target = self._shares().min(axis=0)
        multiples = (self._counts[:, target > 0] / target[target > 0]).min(axis=1, keepdims=True)
        wanted = np.maximum(np.round(multiples * target), target > 0)
        cells = self._sources * len(target) + self._labels
        order = np.argsort(cells, kind="stable")
        places = np.empty(len(cells), int)  # of each image among those of its source and class
        places[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        return places < wanted[self._sources, self._labels]

    def weights(self) -> np.ndarray:
        """Return each image's weight, with which every source has the classes' pooled shares."""
        pooled = self._counts.sum(axis=0) / self._counts.sum()
        return (pooled / self._shares().clip(min=1e-12))[self._sources, self._labels]
