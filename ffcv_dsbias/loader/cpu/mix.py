"""MixUp or CutMix, and normalisation, in the one pass that writes the batch."""

from typing import Any

import numpy as np

from ...config.reference import MEAN, STD
from ...kernels.jit import kernel
from ...kernels.native import CACHE_LINE, allocate, copy_bytes, take_slot
from ...kernels.simd import convert, fence, load, multiply_add, store, store_past_cache

# Normalisation as `level * scale + shift`, for a vector of 16 RGB pixels.
_SCALE = np.tile(1 / (255 * np.array(STD)), 16).astype(np.float32)
_SHIFT = np.tile(-np.array(MEAN) / STD, 16).astype(np.float32)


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
    image: np.ndarray, partner_image: np.ndarray, share: np.float32, out: np.ndarray
) -> None:
    scale = load(_SCALE, 0, 48)
    shift = load(_SHIFT, 0, 48)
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
def _swap_patches(row: Any, side: int, image: np.ndarray, partner_image: np.ndarray) -> None:
    size = row["patch_width"] * 3
    held = allocate(size)
    for y in range(row["patch_y"], row["patch_y"] + row["patch_height"]):
        at = (y * side + row["patch_x"]) * 3
        copy_bytes(held, 0, image, at, size)
        copy_bytes(image, at, partner_image, at, size)
        copy_bytes(partner_image, at, held, 0, size)


@kernel
def write_pair(
    plan: np.ndarray,
    slot: int,
    side: int,
    image: np.ndarray,
    partner_image: np.ndarray,
    batch: np.ndarray,
    as_floats: bool,
) -> None:
    """Write a slot's image and its partner's to `batch`, which has a row of bytes for each slot.

    With `as_floats` they are mixed and normalised to float32. Without it the pixels are copied as
    they are, for a GPU to go on with, and every slot must be its own partner.
    """
    if not as_floats:
        copy_bytes(batch[slot], 0, image, 0, batch.shape[1])
        return
    row = plan[slot]
    alone = row["partner"] == slot
    share = np.float32(1.0 if alone or row["cutmix"] else row["share"])
    if row["cutmix"] and not alone:
        _swap_patches(row, side, image, partner_image)
    _blend_and_normalise(image, partner_image, share, batch[slot].view(np.float32))
    if not alone:
        _blend_and_normalise(partner_image, image, share, batch[row["partner"]].view(np.float32))
