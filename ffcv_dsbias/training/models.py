"""Builds a model, with random weights, by name."""

from collections.abc import Iterable

import timm
import torch
import torchvision
from torch import nn

from ..errors import DsbError, did_you_mean


def build_model(arch: str, classes: int, resolution: int, sides: Iterable[int] = ()) -> nn.Module:
    """On the CPU, channels-last, and tried on an image of its resolution and of each of `sides`."""
    if arch != "alexnet" and not timm.is_model(arch):
        hint = did_you_mean(arch, [*timm.list_models(), "alexnet"])
        raise DsbError(f"model.arch {arch!r} is neither a timm model nor alexnet.{hint}")
    side = resolution
    try:
        model = _create(arch, classes, resolution).to(memory_format=torch.channels_last)
        with torch.no_grad():
            for side in dict.fromkeys([resolution, *sides]):
                model.eval()(torch.zeros(1, 3, side, side))
    except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
        key = "data.resolution" if side == resolution else "data.resolution_stages"
        raise DsbError(
            f"{arch} cannot be built for {side} px images ({error}). Change {key} or model.arch."
        ) from None
    return model.train()


def _create(arch: str, classes: int, resolution: int) -> nn.Module:
    if arch == "alexnet":
        return torchvision.models.alexnet(num_classes=classes)
    try:  # models with position embeddings need the size, and the others refuse it
        return timm.create_model(arch, num_classes=classes, img_size=resolution)
    except TypeError:
        return timm.create_model(arch, num_classes=classes)
