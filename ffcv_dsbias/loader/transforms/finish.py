"""Applies a user's functions to an unfinished batch, and then normalises and mixes it.

This runs in the caller's thread and on its device, so they may use torch's random numbers.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from ...common.errors import DsbError
from ...config.input_spec import InputSpec
from ...images.pixels import is_on_unit_scale
from .normalise import LEAST_STD, fixed_statistics

BatchTransform = Callable[[Tensor], Tensor]


def finish(
    images: Tensor,
    plan: np.ndarray,
    transforms: Mapping[str, BatchTransform],
    input_spec: InputSpec,
    checks_values: bool,
) -> Tensor:
    """Return the model's input for a plan's slots, without its guests.

    Args:
        images: Every row of the plan, N x C x H x W on a scale of 0 to 1. They may be changed.
        plan: The plan that made them.
        transforms: The user's functions in order, by the arguments that gave them.
        input_spec: What says how to normalise.
        checks_values: Whether to check each function's values, which waits for a GPU.
    """
    shape, device = images.shape, images.device
    for name, transform in transforms.items():
        images = _as_floats(name, transform(images), shape).to(device)
        if checks_values:
            _require_unit_scale(name, images)
    normalised = _normalised(images, input_spec)
    return _mixed(normalised, plan).contiguous(memory_format=torch.channels_last)


def as_dtype(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Return images in a type. For uint8 they must be grey levels, and are rounded in place."""
    if dtype == torch.uint8 and images.is_floating_point():
        images = images.round_().clamp_(0, 255)
    return images.to(dtype)


def _as_floats(name: str, result: object, shape: torch.Size) -> Tensor:
    """Return what a transform returned as plain floats, or say what is wrong with it."""
    if not isinstance(result, Tensor):
        raise DsbError(f"{name} must return a tensor, not {type(result).__name__}.")
    if result.shape != shape:
        raise DsbError(
            f"{name} must keep the batch's shape, {tuple(shape)}, and returned "
            f"{tuple(result.shape)}. Give the Loader `resolution` or `channels` to change that."
        )
    result = result.as_subclass(Tensor)
    if result.dtype == torch.uint8:
        return result / 255
    if not result.is_floating_point():
        raise DsbError(
            f"{name} must return floats from 0 to 1, or uint8 from 0 to 255, not {result.dtype}."
        )
    return result.float()


def _require_unit_scale(name: str, images: Tensor) -> None:
    low, high = (bound.item() for bound in images.aminmax())
    if not is_on_unit_scale(low, high):
        raise DsbError(
            f"{name} must return floats from 0 to 1, and returned values from {low:g} to "
            f"{high:g}. Leave normalising to the Loader, which takes `mean` and `std`, and end "
            "a step that can overshoot with `.clamp(0, 1)`."
        )


def _normalised(images: Tensor, input_spec: InputSpec) -> Tensor:
    if input_spec.z_score:
        std, mean = torch.std_mean(images, dim=(1, 2, 3), correction=0, keepdim=True)
        std = std.clamp(min=LEAST_STD / 255)
    else:
        statistics = torch.from_numpy(fixed_statistics(input_spec) / 255)
        mean, std = statistics.to(images.device, non_blocking=True)[:, :, None, None]
    return (images - mean).div_(std)


def _mixed(images: Tensor, plan: np.ndarray) -> Tensor:
    """Apply each slot's MixUp or CutMix. Torch's version of `normalise.write_mixed`."""
    slots = plan[plan["guest"] == 0]
    if (slots["partner"] == np.arange(len(slots))).all():
        return images[: len(slots)]
    mixed = images[: len(slots)].clone()
    for index, slot in enumerate(slots):
        partner = images[slot["partner"]]
        if slot["cutmix"]:
            rows = slice(slot["patch_y"], slot["patch_y"] + slot["patch_height"])
            columns = slice(slot["patch_x"], slot["patch_x"] + slot["patch_width"])
            mixed[index, :, rows, columns] = partner[:, rows, columns]
        else:
            mixed[index].lerp_(partner, 1 - float(slot["share"]))
    return mixed
