"""Which copies are leaks, and which image of each to drop."""

import numpy as np

from ...store.groups import connected


def leaked(parts: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return a mask of the images that have a copy in an earlier part, such as a training split.

    A copy of a copy counts. So without those images, no two parts share a picture.
    """
    pictures = connected(len(parts), pairs)
    earliest = np.full(pictures.max() + 1, parts.max())
    np.minimum.at(earliest, pictures, parts)
    return parts > earliest[pictures]
