"""Kernels that draw a plan's crops, flips, RandAugment layers and mixing, as timm draws them."""

from typing import Any

import numpy as np

from ...config import reference
from ...kernels.jit import kernel
from .operations import RULES
from .rng import IMAGE_PLAN, MIXING, SAMPLE_SEED, below, beta, derive, normal, uniform

_CROP_ATTEMPTS = 10


@kernel
def _draw_crop(generator: np.ndarray, row: Any, least_area: float) -> None:
    """Set a row's box to a random resized crop, or to a central one if no attempt fits."""
    width, height = row["width"], row["height"]
    narrowest, widest = reference.CROP_RATIO
    greatest_area = reference.CROP_AREA[1]
    for _ in range(_CROP_ATTEMPTS):
        area = width * height * (least_area + (greatest_area - least_area) * uniform(generator))
        ratio = narrowest * (widest / narrowest) ** uniform(generator)
        w = round(np.sqrt(area * ratio))
        h = round(np.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            x = below(generator, width - w + 1)
            y = below(generator, height - h + 1)
            break
    else:
        w, h = width, height
        if width / height < narrowest:
            h = round(width / narrowest)
        elif width / height > widest:
            w = round(height * widest)
        x = (width - w) // 2
        y = (height - h) // 2
    row["box_x"], row["box_y"] = x, y
    row["box_width"], row["box_height"] = w, h


@kernel
def _draw_argument(generator: np.ndarray, operation: int) -> float:
    """Return an argument by the operation's ArgumentRule. Every rule takes the same draws."""
    rule = RULES[operation]
    magnitude = reference.MAGNITUDE + reference.MAGNITUDE_STD * normal(generator)
    level = min(max(magnitude, 0.0), reference.MAX_MAGNITUDE) / reference.MAX_MAGNITUDE
    negated = uniform(generator) >= 0.5
    change = level * rule["change"]
    if rule["signed"] and negated:
        change = -change
    if rule["integer"]:
        change = np.trunc(change)
    return max(rule["minimum"], rule["base"] + change)


@kernel
def draw_augmentations(
    plan: np.ndarray,
    seed: int,
    stream_ids: np.ndarray,
    randaug: bool,
    least_area: float,
    two_views: bool,
) -> None:
    """Give each row a crop, a flip and, if `randaug`, its layers. Two views get only two crops."""
    generator = np.empty(1, np.uint64)
    for row in plan:
        generator[0] = derive(seed, IMAGE_PLAN, stream_ids[row["source"]], row["position"])
        _draw_crop(generator, row, least_area)
        if two_views:  # `recolour` flips these
            box = row["second_box"]
            box[0], box[1] = row["box_x"], row["box_y"]
            box[2], box[3] = row["box_width"], row["box_height"]
            _draw_crop(generator, row, least_area)
            continue
        row["flip"] = uniform(generator) < reference.FLIP_PROBABILITY
        for layer in range(reference.LAYERS):
            if randaug and uniform(generator) < reference.LAYER_PROBABILITY:
                operation = below(generator, len(RULES))
                row["operation"][layer] = operation
                row["argument"][layer] = _draw_argument(generator, operation)


@kernel
def draw_sample_seeds(plan: np.ndarray, seed: int, stream_ids: np.ndarray) -> None:
    """Give each row a `sample_seed`. It has 63 bits, so that it is a non-negative int64."""
    for row in plan:
        bits = derive(seed, SAMPLE_SEED, stream_ids[row["source"]], row["position"])
        row["sample_seed"] = bits >> np.uint64(1)


@kernel
def draw_mixing(
    rows: np.ndarray, first: int, seed: int, step: int, group: int, side: int, allow_cutmix: bool
) -> None:
    """Give a mixing group its one draw. `rows` are the group's, from row `first` of their plan."""
    generator = np.empty(1, np.uint64)
    generator[0] = derive(seed, MIXING, step, group)
    cutmix = uniform(generator) < reference.CUTMIX_PROBABILITY and allow_cutmix
    share = beta(generator, reference.CUTMIX_ALPHA if cutmix else reference.MIXUP_ALPHA)
    left = top = width = height = 0
    if cutmix:
        patch_side = int(side * np.sqrt(1.0 - share))
        left = below(generator, side) - patch_side // 2
        top = below(generator, side) - patch_side // 2
        right = min(left + patch_side, side)
        bottom = min(top + patch_side, side)
        left, top = max(left, 0), max(top, 0)
        width, height = right - left, bottom - top
        share = 1.0 - width * height / (side * side)
    for slot in range(len(rows)):
        row = rows[slot]
        row["partner"] = first + len(rows) - 1 - slot
        row["share"] = share
        row["cutmix"] = cutmix
        row["patch_x"], row["patch_y"] = left, top
        row["patch_width"], row["patch_height"] = width, height
