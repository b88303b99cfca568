"""Kernels that draw a plan's crops, flips, RandAugment layers and mixing, as timm draws them."""

from typing import Any, NamedTuple

import numpy as np

from ...config import reference
from ...kernels.jit import kernel
from .operations import RULES, SKIP
from .rng import IMAGE_PLAN, MIXING, SAMPLE_SEED, below, beta, derive, normal, uniform

_CROP_ATTEMPTS = 10


class CropRule(NamedTuple):
    """The bounds of a random crop's share of the image, and of its aspect ratio."""

    least_area: float = reference.CROP_AREA[0]
    greatest_area: float = reference.CROP_AREA[1]
    narrowest: float = reference.CROP_RATIO[0]
    widest: float = reference.CROP_RATIO[1]


class LayerRule(NamedTuple):
    """The chance that a RandAugment layer runs, and the distribution of its magnitude."""

    probability: float = reference.LAYER_PROBABILITY
    magnitude: float = reference.MAGNITUDE
    magnitude_std: float = reference.MAGNITUDE_STD


class MixingRule(NamedTuple):
    """The chance of CutMix in place of MixUp, and the alpha of each one's beta distribution."""

    cutmix_probability: float = reference.CUTMIX_PROBABILITY
    mixup_alpha: float = reference.MIXUP_ALPHA
    cutmix_alpha: float = reference.CUTMIX_ALPHA


@kernel
def draw_crop(generator: np.ndarray, row: Any, rule: CropRule) -> None:
    """Set a row's box to a random resized crop, or to a central one if no attempt fits."""
    width, height = row["width"], row["height"]
    least_area, greatest_area, narrowest, widest = rule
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
            h = max(round(width / narrowest), 1)
        elif width / height > widest:
            w = max(round(height * widest), 1)
        x = (width - w) // 2
        y = (height - h) // 2
    row["box_x"], row["box_y"] = x, y
    row["box_width"], row["box_height"] = w, h


@kernel
def _draw_argument(generator: np.ndarray, operation: int, layer_rule: LayerRule) -> float:
    """Return an argument by the operation's ArgumentRule. Every rule takes the same draws."""
    rule = RULES[operation]
    magnitude = layer_rule.magnitude + layer_rule.magnitude_std * normal(generator)
    level = min(max(magnitude, 0.0), reference.MAX_MAGNITUDE) / reference.MAX_MAGNITUDE
    negated = uniform(generator) >= 0.5
    change = level * rule["change"]
    if rule["signed"] and negated:
        change = -change
    if rule["integer"]:
        change = np.trunc(change)
    return max(rule["minimum"], rule["base"] + change)


@kernel
def draw_layer(generator: np.ndarray, rule: LayerRule) -> tuple[int, float]:
    """Return a RandAugment layer's operation or SKIP, and its argument."""
    if uniform(generator) >= rule.probability:
        return SKIP, 0.0
    operation = below(generator, len(RULES))
    return operation, _draw_argument(generator, operation, rule)


@kernel
def draw_augmentations(
    plan: np.ndarray,
    seed: int,
    stream_ids: np.ndarray,
    crop_rule: CropRule,
    layers: int,
    layer_rule: LayerRule,
    two_views: bool,
) -> None:
    """Give each row a crop, a flip and `layers` of RandAugment. Two views get only two crops."""
    generator = np.empty(1, np.uint64)
    for row in plan:
        generator[0] = derive(seed, IMAGE_PLAN, stream_ids[row["source"]], row["position"])
        draw_crop(generator, row, crop_rule)
        if two_views:  # `recolour` flips these
            box = row["second_box"]
            box[0], box[1] = row["box_x"], row["box_y"]
            box[2], box[3] = row["box_width"], row["box_height"]
            draw_crop(generator, row, crop_rule)
            continue
        row["flip"] = uniform(generator) < reference.FLIP_PROBABILITY
        for layer in range(layers):
            row["operation"][layer], row["argument"][layer] = draw_layer(generator, layer_rule)


@kernel
def draw_sample_seeds(plan: np.ndarray, seed: int, stream_ids: np.ndarray) -> None:
    """Give each row a `sample_seed`. It has 63 bits, so that it is a non-negative int64."""
    for row in plan:
        bits = derive(seed, SAMPLE_SEED, stream_ids[row["source"]], row["position"])
        row["sample_seed"] = bits >> np.uint64(1)


@kernel
def draw_mixing(
    rows: np.ndarray, first: int, seed: int, step: int, group: int, rule: MixingRule
) -> None:
    """Give a mixing group its one draw. `rows` are the group's, from row `first` of their plan."""
    generator = np.empty(1, np.uint64)
    generator[0] = derive(seed, MIXING, step, group)
    cutmix = uniform(generator) < rule.cutmix_probability
    share = beta(generator, rule.cutmix_alpha if cutmix else rule.mixup_alpha)
    left = top = width = height = 0
    if cutmix:
        whole_width, whole_height = rows[0]["window_width"], rows[0]["window_height"]
        width = int(whole_width * np.sqrt(1.0 - share))
        height = int(whole_height * np.sqrt(1.0 - share))
        left = below(generator, whole_width) - width // 2
        top = below(generator, whole_height) - height // 2
        right = min(left + width, whole_width)
        bottom = min(top + height, whole_height)
        left, top = max(left, 0), max(top, 0)
        width, height = right - left, bottom - top
        share = 1.0 - width * height / (whole_width * whole_height)
    for slot in range(len(rows)):
        row = rows[slot]
        row["partner"] = first + len(rows) - 1 - slot
        row["share"] = share
        row["cutmix"] = cutmix
        row["patch_x"], row["patch_y"] = left, top
        row["patch_width"], row["patch_height"] = width, height
