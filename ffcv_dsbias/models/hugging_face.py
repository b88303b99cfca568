"""Backbones from Hugging Face's transformers. No code from the hub is run."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..common.errors import DsbError, import_extra, say_once
from .backbone import Backbone
from .download import loading_pretrained
from .layers import MapLayers, as_grid
from .processor import colours_as

_NORMS_BEFORE_ATTENTION = ("layernorm_before", "norm1", "layer_norm1")


def pretrained_transformer(name: str) -> tuple[Any, nn.Module]:
    """Return a model without its task's head, and what takes the loader's images to it."""
    transformers = import_extra("transformers", "hf", f"The model {name}")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # or it lists every weight of the head left out
    try:
        with loading_pretrained(name):
            model, loading_info = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
            settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    missing = sorted(key for key in loading_info["missing_keys"] if "pooler" not in key)
    if missing:
        say_once(f"{name} lacks {len(missing)} weights, such as {missing[0]}. Those are random.")
    return model.float(), colours_as(processor, settings, name)


def hugging_face_backbone(name: str, side: int) -> Backbone:
    """Return the backbone of a vision model, or of an image-text model's vision tower."""
    model, preprocess = pretrained_transformer(name)
    model = getattr(model, "vision_model", model)
    options = {"output_hidden_states": True}
    if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
        options["interpolate_pos_encoding"] = True
    is_mae = hasattr(model.config, "mask_ratio")
    if is_mae:
        model.config.mask_ratio = 0.0
    norm: Any = getattr(model, "layernorm", None) or getattr(model, "post_layernorm", nn.Identity())
    weight_names = {path.rpartition(".")[2] for path, _ in model.named_parameters()}
    has_class_token = bool(weight_names & {"cls_token", "class_embedding"})

    def hidden_states(images: Tensor) -> Sequence[Tensor]:
        inputs = {"pixel_values": preprocess(images)}
        if is_mae:  # or it would shuffle the patches at random
            patches = (images.shape[2] // model.config.patch_size) ** 2
            inputs["noise"] = torch.arange(patches, device=images.device).expand(len(images), -1)
        return model(**inputs, **options).hidden_states[1:]

    def pooled(output: Tensor) -> Tensor:
        if output.ndim == 4:
            return output.mean(dim=(2, 3))
        return norm(output[:, 0]) if has_class_token else output.mean(dim=1)

    def features(images: Tensor, layers: Sequence[int]) -> list[Tensor]:
        states = hidden_states(images)
        return [pooled(states[layer]) for layer in layers]

    try:
        with torch.no_grad():
            depth = len(hidden_states(torch.zeros(1, 3, side, side)))
    except Exception as error:
        raise DsbError(
            f"{name} gives no features for {side} px images ({error}). Change data.resolution, or "
            "choose a vision model."
        ) from None
    return Backbone(nn.ModuleList([model, preprocess]), depth, features, _map_layers(model, depth))


def _map_layers(model: nn.Module, depth: int) -> MapLayers:
    """Return, for each hidden state, what goes into its layer's attention, or else its stage."""

    def target_in(name: str, layer: nn.Module) -> str:
        paths = (path for path, _ in layer.named_modules(prefix=name))
        return next((p for p in paths if p.rpartition(".")[2] in _NORMS_BEFORE_ATTENTION), name)

    def as_maps(output: Tensor) -> Tensor:
        return as_grid(output) if output.ndim == 3 else output

    for name, layers in model.named_modules():
        if isinstance(layers, nn.ModuleList) and len(layers) == depth:
            names = [target_in(f"{name}.{number}", layer) for number, layer in enumerate(layers)]
            return MapLayers(names, as_maps)
    return MapLayers([])
