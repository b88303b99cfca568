"""Takes the loader's images to weights that were trained with another normalisation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..config.reference import MEAN, STD


class Renormalised(nn.Module):
    """Takes the loader's images to a network that was trained with another mean and std.

    With `channels` 1, a grey image comes out in three channels, as if it had been read in colour.
    A z-score comes out as an image with ImageNet's mean and contrast would.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], channels: int = 3) -> None:
        super().__init__()
        loader_mean = torch.tensor(MEAN)
        loader_std = torch.tensor(STD)
        if channels == 1:
            loader_mean = loader_mean.mean()
            loader_std = loader_std.mean()
        scale = loader_std / torch.tensor(std)
        shift = (loader_mean - torch.tensor(mean)) / torch.tensor(std)
        self.terms: Tensor
        self.register_buffer("terms", torch.stack([scale, shift])[:, :, None, None])

    def forward(self, images: Tensor) -> Tensor:
        scale, shift = self.terms
        return images * scale + shift


def renormalise_input(model: Any, channels: int) -> None:
    """Make a timm model take the loader's images, if its weights expect others.

    It stays a timm model, and its state gains `renormalise.terms`.
    """
    mean = model.pretrained_cfg["mean"]
    std = model.pretrained_cfg["std"]
    if (tuple(mean), tuple(std), channels) != (MEAN, STD, 3):
        model.renormalise = Renormalised(mean, std, channels)
        model.register_forward_pre_hook(_renormalised)


def _renormalised(model: Any, inputs: tuple[Tensor, ...]) -> Tensor:
    return model.renormalise(inputs[0])


def preprocess_of(model: nn.Module) -> nn.Module:
    """Return what must precede a model's `forward_features`, which calls no hook of the model's."""
    renormalise = getattr(model, "renormalise", None)
    return renormalise if isinstance(renormalise, Renormalised) else nn.Identity()
