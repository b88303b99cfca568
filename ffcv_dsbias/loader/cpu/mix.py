"""MixUp or CutMix, and normalisation, in the one pass that writes the batch."""

from typing import Any

import numpy as np

from ...kernels.jit import kernel
from ...kernels.native import CACHE_LINE, allocate, copy_bytes, take_slot
from ...kernels.simd import (
    convert,
    fence,
    lane_list,
    load,
    multiply_add,
    pick,
    store,
    store_past_cache,
)

_EACH_CHANNEL = lane_list(lane % 3 for lane in range(48))  # for a vector of 16 RGB pixels


@kernel
def take_pair(ticket: np.ndarray, partners: np.ndarray) -> int:
    """Return the lower slot of a pair that no worker has taken, or a slot past the last.

    A worker makes an image together with its mixing partner, so that both stay in its cache.
    """
    while True:
        slot = take_slot(ticket)
        if slot >= len(partners) or partners[slot] >= slot:
            return slot


@kernel
def _blend_and_normalise(
    row: Any, image: np.ndarray, partner_image: np.ndarray, share: np.float32, out: np.ndarray
) -> None:
    scale = pick(load(row["scale"], 0, 3), _EACH_CHANNEL)
    shift = pick(load(row["shift"], 0, 3), _EACH_CHANNEL)
    last = np.empty(48, np.float32)
    aligned = out.ctypes.data % CACHE_LINE == 0
    for at in range(0, len(out), 48):
        levels = convert(load(image, at, 48), np.float32)
        if share != 1:
            partner_levels = convert(load(partner_image, at, 48), np.float32)
            levels = multiply_add(levels - partner_levels, share, partner_levels)
        values = multiply_add(levels, scale, shift)
        if at + 48 > len(out):  # what follows `out` is another thread's image
            store(last, 0, values)
            for i in range(len(out) - at):
                out[at + i] = last[i]
        elif aligned:  # a batch is far larger than the cache, and this is twice as fast
            store_past_cache(out, at, values)
        else:
            store(out, at, values)
    fence()


@kernel
def _blend_bytes(
    image: np.ndarray, partner_image: np.ndarray, size: int, share: np.float32
) -> None:
    """Apply MixUp to both images in place, to the nearest level."""
    for at in range(0, size, 32):
        levels = convert(load(image, at, 32), np.float32)
        partner_levels = convert(load(partner_image, at, 32), np.float32)
        kept = (levels - partner_levels) * share
        store(image, at, convert(convert(partner_levels + kept + 0.5, np.int32), np.uint8))
        store(partner_image, at, convert(convert(levels - kept + 0.5, np.int32), np.uint8))


@kernel
def _swap_patches(row: Any, image: np.ndarray, partner_image: np.ndarray) -> None:
    size = row["patch_width"] * 3
    held = allocate(size)
    for y in range(row["patch_y"], row["patch_y"] + row["patch_height"]):
        at = (y * row["window_width"] + row["patch_x"]) * 3
        copy_bytes(held, 0, image, at, size)
        copy_bytes(image, at, partner_image, at, size)
        copy_bytes(partner_image, at, held, 0, size)


@kernel
def write_pair(
    plan: np.ndarray,
    slot: int,
    image: np.ndarray,
    partner_image: np.ndarray,
    batch: np.ndarray,
    as_floats: bool,
) -> None:
    """Mix a slot's image and its partner's into `batch`, which has a row of bytes for each slot.

    With `as_floats` they are normalised to float32, and without it they stay grey levels.
    """
    row = plan[slot]
    partner = row["partner"]
    alone = partner == slot
    share = np.float32(1.0 if alone or row["cutmix"] else row["share"])
    if row["cutmix"] and not alone:
        _swap_patches(row, image, partner_image)
    if as_floats:
        _blend_and_normalise(row, image, partner_image, share, batch[slot].view(np.float32))
        if not alone:
            _blend_and_normalise(row, partner_image, image, share, batch[partner].view(np.float32))
        return
    size = batch.shape[1]
    if share != 1:
        _blend_bytes(image, partner_image, size, share)
    copy_bytes(batch[slot], 0, image, 0, size)
    if not alone:
        copy_bytes(batch[partner], 0, partner_image, 0, size)
