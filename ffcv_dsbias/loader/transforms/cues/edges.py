"""The cue that keeps outlines: OpenCV's Canny after its 3 x 3 Gaussian blur, in its arithmetic.

A plain install has no OpenCV. The tests hold this to OpenCV's edges, pixel for pixel. Every
array here has a border of one pixel around the image.
"""

import numpy as np

from ....kernels.jit import kernel
from ..luma import to_grey
from ..planes import copy

_WEAK_EDGE = 85
_STRONG_EDGE = 255
# The tangents that part the four directions of a gradient, in fixed point.
_TAN_BITS = 15
_TAN_22_5 = 13573
_TAN_67_5 = _TAN_22_5 + (2 << _TAN_BITS)
_NO_EDGE, _WEAK, _STRONG, _FOLLOWED = range(4)


@kernel
def edges(image: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return white edges on black."""
    side = len(image)
    levels = to_grey(image).reshape(side, side)
    grey = np.empty((side + 2, side + 2), np.int32)
    for y in range(side):
        copy(levels[y], grey[y + 1, 1:-1])
    _fill_border(grey, min(2, side))
    blurred = _blur(grey)
    _fill_border(blurred, 1)
    kinds = _ridges(*_gradients(blurred))
    _follow(kinds)
    outlines = np.empty((side, side), np.uint8)
    for y in range(side):
        for x in range(side):
            outlines[y, x] = 255 if kinds[y + 1, x + 1] == _FOLLOWED else 0
    return outlines.reshape(side, side, 1)


@kernel
def _fill_border(values: np.ndarray, inward: int) -> None:
    """Copy the pixels that lie `inward` of the border to it: 1 repeats the edge, and 2 reflects."""
    copy(values[inward], values[0])
    copy(values[-1 - inward], values[-1])
    for row in values:
        row[0] = row[inward]
        row[-1] = row[-1 - inward]


@kernel
def _blur(grey: np.ndarray) -> np.ndarray:
    blurred = np.empty_like(grey)
    sums = np.empty(len(grey), np.int32)
    for y in range(1, len(grey) - 1):
        above, here, below, out = grey[y - 1], grey[y], grey[y + 1], blurred[y]
        for x in range(len(sums)):
            sums[x] = above[x] + 2 * here[x] + below[x]
        for x in range(len(sums) - 2):
            out[x + 1] = np.int32(sums[x] + 2 * sums[x + 1] + sums[x + 2] + 8) >> 4
    return blurred


@kernel
def _gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Sobel's gradients across and down, and the sum of their sizes."""
    across = np.empty(grey.shape, np.int16)
    down = np.empty(grey.shape, np.int16)
    sizes = np.zeros(grey.shape, np.int16)
    for y in range(1, len(grey) - 1):
        above, here, below = grey[y - 1], grey[y], grey[y + 1]
        row_across, row_down, row_sizes = across[y], down[y], sizes[y]
        for x in range(len(grey) - 2):
            falling = below[x + 2] - above[x]
            rising = above[x + 2] - below[x]
            dx = np.int16(falling + rising + 2 * (here[x + 2] - here[x]))
            dy = np.int16(falling - rising + 2 * (below[x + 1] - above[x + 1]))
            row_across[x + 1] = dx
            row_down[x + 1] = dy
            row_sizes[x + 1] = abs(dx) + abs(dy)
    return across, down, sizes


@kernel
def _ridges(across: np.ndarray, down: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return which pixels are _WEAK or _STRONG edges, among those where the gradient peaks.

    A pixel's rival is the larger of its two neighbours in the gradient's direction. OpenCV lets it
    tie with the one to its right or below it, hence the ones taken off.
    """
    kinds = np.zeros(sizes.shape, np.uint8)
    for y in range(1, len(sizes) - 1):
        above, here, below = sizes[y - 1], sizes[y], sizes[y + 1]
        row_across, row_down, out = across[y], down[y], kinds[y]
        for x in range(len(sizes) - 2):
            dx, dy, size = row_across[x + 1], row_down[x + 1], here[x + 1]
            rising = max(above[x + 2], below[x])
            falling = max(above[x], below[x + 2])
            vertical = max(above[x + 1], np.int16(below[x + 1] - 1))
            horizontal = max(here[x], np.int16(here[x + 2] - 1))
            rival = rising if (dx ^ dy) < 0 else falling
            slope = np.int32(abs(dy) << _TAN_BITS)
            rival = vertical if slope > np.int32(abs(dx) * _TAN_67_5) else rival
            rival = horizontal if slope < np.int32(abs(dx) * _TAN_22_5) else rival
            kind = _STRONG if size > _STRONG_EDGE else _WEAK
            out[x + 1] = kind if size > max(rival, np.int16(_WEAK_EDGE)) else _NO_EDGE
    return kinds


@kernel
def _follow(kinds: np.ndarray) -> None:
    """Mark as _FOLLOWED the strong edges, and every weak edge that leads to one."""
    width = len(kinds)
    flat = kinds.reshape(-1)
    waiting = np.empty(len(flat), np.int32)
    for start in range(len(flat)):
        if flat[start] != _STRONG:
            continue
        flat[start] = _FOLLOWED
        waiting[0] = start
        count = 1
        while count:
            count -= 1
            at = waiting[count]
            for step in (-width - 1, -width, 1 - width, -1, 1, width - 1, width, width + 1):
                if _NO_EDGE < flat[at + step] < _FOLLOWED:
                    flat[at + step] = _FOLLOWED
                    waiting[count] = at + step
                    count += 1
