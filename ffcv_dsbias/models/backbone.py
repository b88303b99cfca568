"""A frozen network that gives features, and how to get them from a timm model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import timm
from torch import Tensor, nn

from ..common.errors import DsbError
from .build import timm_model
from .download import loading_pretrained
from .layers import MapLayers, is_channels_last, is_vit, layer_names, map_layers
from .renormalise import Renormalised


@dataclass(frozen=True)
class Backbone:
    """A network with `depth` layers, which count from 0.

    `features(images, layers)` takes the loader's images, and gives an images x width tensor for
    each of those layers. `maps` says where Grad-CAM looks into each layer of `network[0]`.
    """

    network: nn.ModuleList
    depth: int
    features: Callable[[Tensor, Sequence[int]], list[Tensor]]
    maps: MapLayers

    def layers_at(self, depths: Sequence[float]) -> list[int]:
        """Return the layers at some shares of the depth, each once and in order."""
        return sorted({math.ceil(share * self.depth - 1e-6) - 1 for share in depths})


def hooked_backbone(model: Any, preprocess: nn.Module) -> Backbone:
    """Make a backbone of a timm model or another convolutional network, by hooks on its layers.

    A ViT's layer gives its class token. Another network's gives its mean over the image, or for
    the last layer what the classifier would get.
    """
    names = layer_names(model)
    if not names:
        raise DsbError("No layers were found in this model. Probe a CNN or a plain ViT.")
    is_timm_model = hasattr(model, "pretrained_cfg") and hasattr(model, "forward_features")
    outputs: dict[int, Tensor] = {}

    def hook_for(layer: int) -> Callable[..., None]:
        def keep(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
            outputs[layer] = output

        return keep

    for layer, name in enumerate(names):
        model.get_submodule(name).register_forward_hook(hook_for(layer))

    def features(images: Tensor, layers: Sequence[int]) -> list[Tensor]:
        forward = model.forward_features if is_timm_model else model
        last_output = forward(preprocess(images))
        pooled = {layer: _pooled(model, outputs[layer]) for layer in layers}
        outputs.clear()
        last = len(names) - 1
        if (
            last in pooled
            and is_timm_model
            and hasattr(model, "forward_head")
            and not is_vit(model)
        ):
            pooled[last] = model.forward_head(last_output, pre_logits=True)
        return list(pooled.values())

    return Backbone(nn.ModuleList([model, preprocess]), len(names), features, map_layers(model))


def _pooled(model: Any, output: Tensor) -> Tensor:
    if output.ndim == 2:
        return output
    if output.ndim == 4:
        return output.mean(dim=(1, 2) if is_channels_last(model) else (2, 3))
    tokens = model.norm(output) if is_vit(model) else output
    has_class_token = getattr(model, "cls_token", None) is not None
    return tokens[:, 0] if has_class_token else tokens.mean(dim=1)


def is_timms(name: str) -> bool:
    """Say whether timm has a model of this name, with or without "timm/" before it."""
    return timm.is_model(name.removeprefix("timm/"))


def pretrained_timm(name: str, side: int) -> tuple[Any, Renormalised]:
    """Return a timm model with its weights, and what takes the loader's images to it."""
    with loading_pretrained(name):
        model = timm_model(name.removeprefix("timm/"), side, pretrained=True)
    return model, Renormalised(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
