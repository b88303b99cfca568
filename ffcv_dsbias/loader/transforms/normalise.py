"""Normalises and mixes transformed images, in the one pass that writes them to the batch."""

from typing import Any

import numpy as np

from ...config.input_spec import InputSpec
from ...kernels.jit import kernel
from ...kernels.native import CACHE_LINE
from ...kernels.simd import fence, load, store_past_cache
from .planes import copy, mean_and_std

LEAST_STD = 1e-3
_LINE_FLOATS = CACHE_LINE // 4
_ROWS_JOINED = 8


def fixed_statistics(input_spec: InputSpec) -> np.ndarray:
    """Return an input's mean and std in grey levels, as two rows with a column for each channel."""
    channels = input_spec.output_channels
    statistics = 255 * np.array([input_spec.mean, input_spec.std], np.float32)
    if channels == 1:
        return statistics.mean(axis=1, keepdims=True)
    return np.tile(statistics, channels // 3)


@kernel
def own_statistics(image: np.ndarray, channels: int) -> np.ndarray:
    """Return an image's mean and std over all its channels, laid out as `fixed_statistics`."""
    mean, std = mean_and_std(image)
    statistics = np.empty((2, channels), np.float32)
    statistics[0] = mean
    statistics[1] = max(std, LEAST_STD)
    return statistics


@kernel
def _along_a_row(statistics: np.ndarray, width: int) -> np.ndarray:
    """Return the mean, and one over the std, for each value in a row of the output."""
    channels = statistics.shape[1]
    tiled = np.empty((2, width * channels), np.float32)
    for channel in range(channels):
        mean = statistics[0, channel]
        scale = np.float32(1 / statistics[1, channel])
        for i in range(channel, width * channels, channels):
            tiled[0, i] = mean
            tiled[1, i] = scale
    return tiled


@kernel
def _normalise_row(levels: np.ndarray, tiled: np.ndarray, out: np.ndarray) -> None:
    means, scales = tiled[0], tiled[1]
    if len(levels) == len(out):
        for i in range(len(out)):
            out[i] = (np.float32(levels[i]) - means[i]) * scales[i]
        return
    for x in range(len(levels)):  # a grey image fills all three channels
        out[3 * x] = out[3 * x + 1] = out[3 * x + 2] = levels[x]
    for i in range(len(out)):
        out[i] = (out[i] - means[i]) * scales[i]


@kernel
def _mix_rows(slot: Any, y: int, channels: int, first: np.ndarray, second: np.ndarray) -> None:
    """Apply a slot's MixUp or CutMix to row `y` of its image and of its partner."""
    if not slot["cutmix"]:
        share = np.float32(slot["share"])
        for i in range(len(first)):
            kept = (first[i] - second[i]) * share
            first[i], second[i] = second[i] + kept, first[i] - kept
    elif slot["patch_y"] <= y < slot["patch_y"] + slot["patch_height"]:
        start = slot["patch_x"] * channels
        stop = start + slot["patch_width"] * channels
        first, second = first[start:stop], second[start:stop]
        for i in range(len(first)):
            first[i], second[i] = second[i], first[i]


@kernel
def _write_row(values: np.ndarray, out: np.ndarray) -> None:
    if out.ctypes.data % CACHE_LINE or len(out) % _LINE_FLOATS:
        copy(values, out)
        return
    for at in range(0, len(out), _LINE_FLOATS):  # a batch is far larger than the cache
        store_past_cache(out, at, load(values, at, _LINE_FLOATS))


@kernel
def write_mixed(
    plan: np.ndarray,
    slot: int,
    image: np.ndarray,
    statistics: np.ndarray,
    partner_image: np.ndarray,
    partner_statistics: np.ndarray,
    batch: np.ndarray,
) -> None:
    """Write a slot's H x W x C levels, and its partner's, to the N x H x W x C floats `batch`."""
    _, height, width, channels = batch.shape
    partner = plan[slot]["partner"]
    if not plan[slot]["cutmix"] and height % _ROWS_JOINED == 0:  # each row has a fixed cost
        height //= _ROWS_JOINED
        width *= _ROWS_JOINED
    tiled = _along_a_row(statistics, width)
    partner_tiled = _along_a_row(partner_statistics, width)
    row = np.empty(width * channels, np.float32)
    partner_row = np.empty_like(row)
    levels = image.reshape(height, -1)
    partner_levels = partner_image.reshape(height, -1)
    out = batch.reshape(len(batch), height, -1)
    for y in range(height):
        _normalise_row(levels[y], tiled, row)
        if partner != slot:
            _normalise_row(partner_levels[y], partner_tiled, partner_row)
            _mix_rows(plan[slot], y, channels, row, partner_row)
            _write_row(partner_row, out[partner, y])
        _write_row(row, out[slot, y])
    fence()
