"""Executes a plan's corruption on the flat RGB bytes of a resized image, in place."""

from typing import Any

import numpy as np

from ...kernels.jit import inline_kernel, kernel
from ...kernels.native import allocate
from ...kernels.resize import BITS, cubic, resample
from ...kernels.simd import clip_to_byte, convert, lane_list, load, multiply_add, pick, store
from ..plan.corruption import GAUSSIAN_REACH, NOISE_BITS, NOISE_MASK, NORMALS, row_start
from ..plan.schema import BLUR, JITTER, LOW_RES, NOISE

# A vector holds 16 pixels in 48 lanes. These put one channel in all three of its pixel's lanes.
_RED = lane_list(lane // 3 * 3 for lane in range(48))
_GREEN = lane_list(lane // 3 * 3 + 1 for lane in range(48))
_BLUE = lane_list(lane // 3 * 3 + 2 for lane in range(48))
_NOISE_HALF = 1 << (NOISE_BITS - 1)
_row_start = inline_kernel(row_start)


@kernel
def _jitter(image: np.ndarray, side: int, colours: np.ndarray) -> None:
    # The 3 x 4 map's columns, each repeated for 16 pixels. The 0.5 rounds the result.
    tiled = np.empty(4 * 48, np.float32)
    for i in range(4 * 48):
        tiled[i] = colours[i % 3 * 4 + i // 48] + (0.5 if i >= 3 * 48 else 0.0)
    for at in range(0, side * side * 3, 48):
        pixels = load(image, at, 48)
        total = load(tiled, 144, 48)
        total = multiply_add(convert(pick(pixels, _RED), np.float32), load(tiled, 0, 48), total)
        total = multiply_add(convert(pick(pixels, _GREEN), np.float32), load(tiled, 48, 48), total)
        total = multiply_add(convert(pick(pixels, _BLUE), np.float32), load(tiled, 96, 48), total)
        store(image, at, convert(clip_to_byte(convert(total, np.int32)), np.uint8))


@kernel
def _add_noise(image: np.ndarray, side: int, row: Any) -> None:
    origin = row["grid_origin"]
    step = row["grid_step"]
    scale = np.int32(row["strength"][0])
    columns = np.empty(side, np.int64)
    normals = np.zeros(side * 3 + 52, np.int8)  # a row's noise, and room for the vectors' overrun
    for x in range(side):
        columns[side - 1 - x if row["flip"] else x] = 3 * np.floor(origin[0] + (x + 0.5) * step[0])
    last_start = -1
    for y in range(side):
        start = _row_start(row["noise_key"], np.int64(np.floor(origin[1] + (y + 0.5) * step[1])))
        if start != last_start:
            last_start = start
            for x in range(side):
                store(normals, 3 * x, load(NORMALS, (start + columns[x]) & NOISE_MASK, 4))
            normals[side * 3] = 0  # so that the overrun leaves the next row as it is
        for x in range(0, side * 3, 48):
            noise = (convert(load(normals, x, 48), np.int32) * scale + _NOISE_HALF) >> NOISE_BITS
            pixels = convert(load(image, y * side * 3 + x, 48), np.int32)
            store(image, y * side * 3 + x, convert(clip_to_byte(pixels + noise), np.uint8))


@kernel
def _filter(count: int, length: int, first: float, step: float, sigma: float) -> np.ndarray:
    """Return a table like `axis_filter`'s, for `count` centres that lie `step` apart from `first`.

    The filter is a Gaussian, or a cubic if `sigma` is 0.
    """
    stretch = max(step, 1.0)
    reach = max(GAUSSIAN_REACH * sigma, 1.0) if sigma else 2.0 * stretch
    table = np.empty((count, min(int(2 * reach) + 2, length) + 2), np.int32)
    weights = np.empty(table.shape[1])
    for i in range(count):
        centre = first + i * step
        if step >= 1:  # a cell on the border may have its centre outside
            centre = min(max(centre, 0.5), length - 0.5)
        start = max(int(centre - reach + 0.5), 0)
        taps = min(int(centre + reach + 0.5), length) - start
        total = 0.0
        for tap in range(taps):
            x = start + tap + 0.5 - centre
            weights[tap] = np.exp(-0.5 * (x / sigma) ** 2) if sigma else cubic(x / stretch)
            total += weights[tap]
        table[i, 0] = start
        table[i, 1] = taps
        for tap in range(taps):
            table[i, 2 + tap] = round(weights[tap] / total * (1 << BITS))
    return table


@kernel
def _coarsen(image: np.ndarray, side: int, row: Any) -> None:
    """Shrink to a grid of cells and enlarge again, which also does the flip."""
    origin = row["grid_origin"]
    cell = row["grid_step"]
    sigma = row["strength"]
    width = int(np.ceil((side - origin[0]) / cell[0] - 1e-6))
    height = int(np.ceil((side - origin[1]) / cell[1] - 1e-6))
    across = _filter(width, side, origin[0] + cell[0] / 2, cell[0], sigma[0])
    down = _filter(height, side, origin[1] + cell[1] / 2, cell[1], sigma[1])
    cells = allocate(width * height * 3)
    resample(image, (down[0, 0] * side + across[0, 0]) * 3, side * 3, across, down, False, cells, 3)

    across = _filter(side, width, (0.5 - origin[0]) / cell[0], 1 / cell[0], 0.0)
    down = _filter(side, height, (0.5 - origin[1]) / cell[1], 1 / cell[1], 0.0)
    start = (down[0, 0] * width + across[0, 0]) * 3
    resample(cells, start, width * 3, across, down, row["flip"] != 0, image, 3)


@inline_kernel
def does_the_flip(corruption: int) -> bool:
    """Return whether `corrupt` flips the image itself. For the others it takes a flipped one."""
    return corruption in (BLUR, LOW_RES)


@kernel
def corrupt(image: np.ndarray, side: int, plan: np.ndarray, slot: int) -> None:
    """Apply a slot's corruption to its image, which needs SLACK bytes behind it."""
    row = plan[slot]
    if row["corruption"] == JITTER:
        _jitter(image, side, row["colours"])
    elif row["corruption"] == NOISE:
        _add_noise(image, side, row)
    elif row["corruption"] == BLUR or row["corruption"] == LOW_RES:
        _coarsen(image, side, row)
    else:
        raise NotImplementedError("this corruption has no branch in cpu/corrupt.py")
