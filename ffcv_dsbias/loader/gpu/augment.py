"""From resized uint8 images to the model's input, in at most five launches."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...config.reference import LAYERS
from ..plan.operations import SKIP
from ..runtime.side_stream import SideStream
from . import params as columns
from .launch import BLOCK, blocks, launch
from .luts import make_tables
from .params import params_of
from .pixels import read
from .randaug import apply_layer

# With BLOCK pixels, Triton 3.9 gives each thread of `apply_layer` 255 registers. One block would
# then fill a multiprocessor, and could not share it with the model's kernels.
_LAYER_BLOCK = BLOCK // 2
# A Triton kernel can read only those globals that are marked as constants.
_WIDTH = tl.constexpr(columns.WIDTH)
_PARTNER = tl.constexpr(columns.PARTNER)
_SHARE = tl.constexpr(columns.SHARE)
_LEFT = tl.constexpr(columns.LEFT)
_TOP = tl.constexpr(columns.TOP)
_RIGHT = tl.constexpr(columns.RIGHT)
_BOTTOM = tl.constexpr(columns.BOTTOM)
_SCALE = tl.constexpr(columns.SCALE)
_SHIFT = tl.constexpr(columns.SHIFT)


@triton.jit
def mix_and_normalise(
    pixels: tl.tensor, params: tl.tensor, images: tl.tensor, SIDE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Write the model's input to `images`, with a program for each slot and block of bytes."""
    slot = tl.program_id(0).to(tl.int64)
    row = params + slot * _WIDTH
    partner = tl.load(row + _PARTNER).to(tl.int64)
    byte = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = byte < SIDE * SIDE * 3
    channel = byte % 3
    x, y = byte // 3 % SIDE, byte // (SIDE * 3)
    level = read(pixels + slot * (SIDE * SIDE * 3) + byte, live).to(tl.float32)
    partner_level = read(pixels + partner * (SIDE * SIDE * 3) + byte, live).to(tl.float32)
    left, right = tl.load(row + _LEFT).to(tl.int32), tl.load(row + _RIGHT).to(tl.int32)
    top, bottom = tl.load(row + _TOP).to(tl.int32), tl.load(row + _BOTTOM).to(tl.int32)
    blended = (level - partner_level) * tl.load(row + _SHARE).to(tl.float32) + partner_level
    in_patch = (x >= left) & (x < right) & (y >= top) & (y < bottom)
    mixed = tl.where(in_patch, partner_level, blended)
    scale = tl.load(row + _SCALE + channel).to(tl.float32)
    shift = tl.load(row + _SHIFT + channel).to(tl.float32)
    tl.store(images + slot * (SIDE * SIDE * 3) + byte, mixed * scale + shift, mask=live)


def _apply_layers(pixels: Tensor, plan: np.ndarray, params: Tensor) -> Tensor:
    """Run each RandAugment layer that any slot needs. The first also does the flips."""
    slots, side = pixels.shape[:2]
    needed = (plan["operation"] != SKIP).any(axis=0)
    needed[0] |= plan["flip"].any()
    if not needed.any():
        return pixels
    tables = pixels.new_empty(slots, 3, 256)
    spare = torch.empty_like(pixels)
    for layer in np.flatnonzero(needed).tolist():
        inputs = pixels, params[layer], tables
        launch(make_tables, (slots, 3), *inputs, SIDE=side, BLOCK=2 * BLOCK)
        grid = slots, blocks(side * side, _LAYER_BLOCK)
        launch(apply_layer, grid, *inputs, spare, SIDE=side, BLOCK=_LAYER_BLOCK)
        pixels, spare = spare, pixels
    return pixels


def flip_and_randaug(pixels: Tensor, plan: np.ndarray, side_stream: SideStream) -> Tensor:
    """Return N x H x W x 3 bytes after their flips and RandAugment. `pixels` is overwritten."""
    params = side_stream.send(params_of(plan, pixels.shape[1]))
    return _apply_layers(pixels, plan, params)


def augment(
    pixels: Tensor, plan: np.ndarray, count: int, dtype: torch.dtype, side_stream: SideStream
) -> Tensor:
    """Return the first `count` slots flipped, augmented, mixed and normalised, in `dtype`.

    `pixels` holds every slot as N x H x W x 3 bytes, and is overwritten.
    """
    side = pixels.shape[1]
    params = side_stream.send(params_of(plan, side))
    pixels = _apply_layers(pixels, plan, params)
    images = pixels.new_empty((count, side, side, 3), dtype=dtype)
    grid = count, blocks(side * side * 3, 4 * BLOCK)
    launch(mix_and_normalise, grid, pixels, params[LAYERS], images, SIDE=side, BLOCK=4 * BLOCK)
    return images
