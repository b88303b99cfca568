"""Applies a user's function to an unfinished batch, and then normalises and mixes it.

This runs in the caller's thread and on its device, so the function may use torch's random numbers.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...common.errors import DsbError
from .normalise import LEAST_STD, imagenet_statistics

BatchTransform = Callable[[Tensor], Tensor]


def finish(images: Tensor, plan: np.ndarray, transform: BatchTransform, z_score: bool) -> Tensor:
    """Return the model's input for a plan's slots, without its guests.

    Args:
        images: Every row of the plan, N x C x H x W on a scale of 0 to 1. They may be changed.
        plan: The plan that made them.
        transform: The user's function.
        z_score: Whether each image is normalised by its own mean and std.
    """
    shape, device = images.shape, images.device
    transformed = _checked(transform(images), shape).to(device)
    normalised = _normalised(transformed, z_score)
    return _mixed(normalised, plan).contiguous(memory_format=torch.channels_last)


def _checked(result: object, shape: torch.Size) -> Tensor:
    """Return what a transform returned as plain floats, or say what is wrong with it."""
    if not isinstance(result, Tensor):
        raise DsbError(f"transform must return a tensor, not {type(result).__name__}.")
    if result.shape != shape:
        raise DsbError(
            f"transform must keep the batch's shape, {tuple(shape)}, and returned "
            f"{tuple(result.shape)}. Give the Loader `resolution` or `channels` to change that."
        )
    result = result.as_subclass(Tensor)
    if result.dtype == torch.uint8:
        return result / 255
    if not result.is_floating_point():
        raise DsbError(
            f"transform must return floats from 0 to 1, or uint8 from 0 to 255, not {result.dtype}."
        )
    return result.float()


def _normalised(images: Tensor, z_score: bool) -> Tensor:
    if z_score:
        std, mean = torch.std_mean(images, dim=(1, 2, 3), correction=0, keepdim=True)
        std = std.clamp(min=LEAST_STD / 255)
    else:
        statistics = torch.from_numpy(imagenet_statistics(images.shape[1]) / 255)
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
