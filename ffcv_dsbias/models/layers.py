"""Finds the layers of a network that are worth looking into."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torchvision.models import AlexNet


class MapLayers(NamedTuple):
    """The modules whose outputs keep the image's layout, and what makes those N x C x H x W."""

    names: list[str]
    reshape: Callable[[Tensor], Tensor] | None = None


def is_vit(model: Any) -> bool:
    """Say whether a timm model is a stack of transformer blocks on one grid of patches."""
    if not (hasattr(model, "num_prefix_tokens") and getattr(model, "blocks", None)):
        return False
    return hasattr(model.blocks[0], "norm1")


def is_channels_last(model: Any) -> bool:
    """Say whether a timm model's feature maps are N x H x W x C."""
    return str(getattr(model, "output_fmt", "")).endswith("NHWC")


def layer_names(model: Any) -> list[str]:
    """Return the names of a ViT's blocks, another timm model's stages, or AlexNet's activations.

    Of any other network, it returns the parts that hold convolutions.
    """
    if is_vit(model):
        return [f"blocks.{number}" for number in range(len(model.blocks))]
    stages = getattr(model, "feature_info", None)
    if stages:
        return [stage["module"] for stage in getattr(stages, "info", stages)]
    if isinstance(model, AlexNet):
        parts = model.features.named_children()
        return [f"features.{name}" for name, part in parts if isinstance(part, nn.ReLU)]
    return _convolutional_parts(model)


def _convolutional_parts(module: nn.Module, prefix: str = "") -> list[str]:
    """Name the children that hold a convolution. A list, or a lone such child, gives its own."""
    parts = {
        prefix + name: part
        for name, part in module.named_children()
        if any(isinstance(layer, nn.Conv2d) for layer in part.modules())
    }
    names = []
    for name, part in parts.items():
        is_opened = len(parts) == 1 or isinstance(part, nn.ModuleList | nn.ModuleDict)
        inner = _convolutional_parts(part, f"{name}.") if is_opened else []
        names += inner or [name]
    return names


def map_layers(model: Any) -> MapLayers:
    """Return the module that Grad-CAM looks at for each of `layer_names`."""

    def channels_first(features: Tensor) -> Tensor:
        return features.permute(0, 3, 1, 2)

    def patches_as_grid(tokens: Tensor) -> Tensor:
        return as_grid(tokens[:, model.num_prefix_tokens :])

    if is_vit(model):
        # What goes into attention: the patches that come out of the last block affect nothing.
        return MapLayers([f"{name}.norm1" for name in layer_names(model)], patches_as_grid)
    return MapLayers(layer_names(model), channels_first if is_channels_last(model) else None)


def as_grid(tokens: Tensor) -> Tensor:
    """Return N x L x C tokens as N x C x H x W, without the first few that no square holds."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
