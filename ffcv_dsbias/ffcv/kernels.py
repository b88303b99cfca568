"""The loops that take an FFCV batch through the loader's kernels."""

import numpy as np

from ..kernels.jit import kernel
from ..kernels.native import allocate, copy_bytes, take_slot
from ..loader.cpu import randaug
from ..loader.cpu.mix import take_pair, write_pair
from ..loader.plan.draws import CropRule, LayerRule, draw_crop, draw_layer
from ..loader.plan.rng import IMAGE_PLAN, derive


@kernel
def draw_crops(plan: np.ndarray, seed: int, rule: CropRule) -> None:
    """Give each row a random resized crop."""
    generator = np.empty(1, np.uint64)
    for slot in range(len(plan)):
        generator[0] = derive(seed, IMAGE_PLAN, 0, slot)
        draw_crop(generator, plan[slot], rule)


@kernel
def draw_layers(seed: int, rule: LayerRule, operations: np.ndarray, arguments: np.ndarray) -> None:
    """Fill in RandAugment's operations and their arguments, which are slots x layers."""
    generator = np.empty(1, np.uint64)
    for slot in range(len(operations)):
        generator[0] = derive(seed, IMAGE_PLAN, 0, slot)
        for layer in range(operations.shape[1]):
            operations[slot, layer], arguments[slot, layer] = draw_layer(generator, rule)


@kernel
def augment_slots(
    images: np.ndarray,
    width: int,
    operations: np.ndarray,
    arguments: np.ndarray,
    out: np.ndarray,
    ticket: np.ndarray,
) -> None:
    """Augment slots until none is left. `images` and `out` have a row of bytes for each."""
    size = images.shape[1]
    height = size // (width * 3)
    image = allocate(size)
    while True:
        slot = take_slot(ticket)
        if slot >= len(images):
            return
        copy_bytes(image, 0, images, slot * size, size)
        for layer in range(operations.shape[1]):
            randaug.apply(image, width, height, operations[slot, layer], arguments[slot, layer])
        copy_bytes(out, slot * size, image, 0, size)


@kernel
def mix_slots(images: np.ndarray, plan: np.ndarray, out: np.ndarray, ticket: np.ndarray) -> None:
    """Mix pairs of slots until none is left. `images` and `out` have a row of bytes for each."""
    size = images.shape[1]
    image = allocate(size)
    partner_image = allocate(size)
    partners = plan["partner"]
    as_floats = bool(0)  # for a literal, Numba would compile `write_pair` again
    while True:
        slot = take_pair(ticket, partners)
        if slot >= len(plan):
            return
        copy_bytes(image, 0, images, slot * size, size)
        copy_bytes(partner_image, 0, images, partners[slot] * size, size)
        write_pair(plan, slot, image, partner_image, out, as_floats)
