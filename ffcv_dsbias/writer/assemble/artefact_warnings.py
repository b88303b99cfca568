"""Warnings about marks that a download or a conversion left on a whole source."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FEWEST_IMAGES = 20
_NEARLY_ALL = 0.9
_MANY = 0.3
_MANY_BLANK = 0.1
_BLANK_BINS = 3  # of 8 grey levels each
_BLANK_POINTS = 0.98  # the rest may be a label that is burnt into the image
_REMEDY = "A network can name the source by that alone, unless the others were treated alike."


def artefact_warnings(records: np.ndarray) -> list[str]:
    """Return a warning for each mark that the originals in some journal records share."""
    if len(records) < _FEWEST_IMAGES:
        return []
    warnings = []
    shared_size = _shared_size(records["width"], records["height"])
    if shared_size:
        warnings.append(f"{shared_size}, so they look already resized. {_REMEDY}")
    padded = records["padded"].mean()
    if padded >= _MANY:
        warnings.append(f"{padded:.0%} of the originals look padded to a square. {_REMEDY}")
    return warnings


def blank_warnings(records: np.ndarray) -> list[str]:
    """Return a warning if many of the stored images in some journal records show almost nothing."""
    if _is_common(records["dim"], _MANY):
        return [
            f"{records['dim'].mean():.0%} of the originals use only the lowest 12 of their 16 "
            "bits, and are stored nearly black. Scale them to the full range first."
        ]
    blank = _is_blank(records["levels"])
    if _is_common(blank, _MANY_BLANK):
        return [
            f"{blank.sum():,} of the {len(blank):,} stored images are nearly blank. Look at them "
            "with `dsb inspect`. If the originals show more, their range of values or their DICOM "
            "window does not suit them: convert them to 8 bits first."
        ]
    return []


def _is_blank(levels: np.ndarray) -> np.ndarray:
    """Return, for each histogram, whether nearly all of it lies in a few neighbouring bins."""
    bands = sliding_window_view(levels, _BLANK_BINS, axis=1)
    fullest = bands.sum(axis=2, dtype=np.uint8).max(axis=1)  # a byte can count all the points
    return fullest >= _BLANK_POINTS * levels.sum(axis=1)


def _is_common(flags: np.ndarray, share: float) -> bool:
    """Return whether that share of the flags is set, or most of them where there are few."""
    if len(flags) < _FEWEST_IMAGES:
        return bool(flags.sum() > len(flags) / 2)
    return bool(flags.mean() >= share)


def _shared_size(widths: np.ndarray, heights: np.ndarray) -> str | None:
    """Describe the size or the side that nearly all the images have, if there is one."""
    width, _ = _commonest(widths)
    height, _ = _commonest(heights)
    share = np.mean((widths == width) & (heights == height))
    if share >= _NEARLY_ALL:
        return f"{share:.0%} of the originals are {width}x{height}"
    for which, pick in (("longer", np.maximum), ("shorter", np.minimum)):
        side, side_share = _commonest(pick(widths, heights))
        if side_share >= _NEARLY_ALL:
            return f"{side_share:.0%} of the originals have a {which} side of {side}"
    return None


def _commonest(values: np.ndarray) -> tuple[int, float]:
    """Return the commonest value and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]), counts.max() / len(values)
