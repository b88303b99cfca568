"""Counts the corrections, and the marks that a download or a conversion left on a source."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...store.caveats import Correction

_FEWEST_IMAGES = 20
_NEARLY_ALL = 0.9
_MANY = 0.3
_BLANK_BINS = 3  # of 8 grey levels each
_BLANK_POINTS = 0.98  # the rest may be a label that is burnt into the image


def count_caveats(records: np.ndarray, as_encoded: bool) -> dict[str, int]:
    """Return how many of the images in some journal records have each kind of caveat."""
    flags = {"blank": is_blank(records["levels"])}
    if not as_encoded:
        flags |= {str(kind.name).lower(): records["corrections"] & kind > 0 for kind in Correction}
    # One image may have any size, or plain borders. Only many alike show what was done to them.
    if len(records) >= _FEWEST_IMAGES:
        resized = _have_the_usual_side(records["width"], records["height"])
        if resized.mean() >= _NEARLY_ALL:
            flags["resized"] = resized
        if records["padded"].mean() >= _MANY:
            flags["padded"] = records["padded"]
    return {kind: int(flags[kind].sum()) for kind in sorted(flags) if flags[kind].any()}


def is_blank(levels: np.ndarray) -> np.ndarray:
    """Return, for each histogram, whether nearly all of it lies in a few neighbouring bins."""
    bands = sliding_window_view(levels, _BLANK_BINS, axis=1)
    fullest = bands.sum(axis=2, dtype=np.uint8).max(axis=1)  # a byte can count all the points
    return fullest >= _BLANK_POINTS * levels.sum(axis=1)


def _have_the_usual_side(widths: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Mark the images with the commonest longer side, or the shorter if more share that."""
    marks = []
    for sides in (np.maximum(widths, heights), np.minimum(widths, heights)):
        distinct, counts = np.unique(sides, return_counts=True)
        marks.append(sides == distinct[counts.argmax()])
    return max(marks, key=np.sum)
