"""Builds a model by name. Pretrained weights are loaded apart, and only for a new run."""

import re
from collections.abc import Iterable
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn

from ..common.errors import DsbError, did_you_mean
from ..config.model_code import names_a_function
from ..config.schema import Config
from .download import loading_pretrained
from .own import build_own_model
from .renormalise import renormalise_input
from .spectra import SpectraNet

_CONVNEXT = re.compile(r"convnext_w((?:[1-9]\d{0,3}-){3}[1-9]\d{0,3})_d((?:[1-9]\d?-){3}[1-9]\d?)")
_SPECTRA = re.compile(r"spectra_w([1-9]\d{0,3})(?:_p([1-9]\d{0,2}))?")


def model_for(config: Config, classes: int, sides: Iterable[int] = ()) -> nn.Module:
    """Return `build_model` for a config's model and input."""
    model = config.model
    data = config.data
    return build_model(
        model.arch,
        classes,
        data.resolution,
        sides,
        data.channels,
        for_pretrained=model.pretrained,
        code_dir=model.code_dir,
    )


def build_model(
    arch: str,
    classes: int,
    resolution: int,
    sides: Iterable[int] = (),
    channels: int = 3,
    *,
    for_pretrained: bool = False,
    code_dir: str | None = None,
) -> nn.Module:
    """Return a new model, on the CPU and channels-last. Nothing is downloaded.

    Args:
        arch: The value of model.arch.
        classes: The number of its outputs, or 0 for a model without a head.
        resolution: The side of its images. It is first tried on one.
        sides: Other sides that it is tried on.
        channels: The channels of its images.
        for_pretrained: Whether it is to take timm's weights, and so needs their normalisation.
        code_dir: The value of model.code_dir.
    """
    if names_a_function(arch):
        return build_own_model(arch, classes, resolution, sides, channels, code_dir)
    _check_name(arch, for_pretrained)
    side = resolution
    try:
        model = _create(arch, classes, resolution, 3 if for_pretrained else channels)
        if for_pretrained:
            renormalise_input(model, channels)
        model = model.to(memory_format=torch.channels_last)
        with torch.no_grad():
            for side in dict.fromkeys([resolution, *sides]):
                model.eval()(torch.zeros(1, channels, side, side))
    except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
        key = "data.resolution" if side == resolution else "data.resolution_stages"
        raise DsbError(
            f"{arch} cannot be built for {side} px images ({error}). Change {key} or model.arch."
        ) from None
    return model.train()


def pretrained_weights(config: Config) -> dict[str, Tensor]:
    """Download timm's weights for model.arch, and fit them to the resolution and the classes."""
    arch = config.model.arch
    data = config.data
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(config.training.seed)  # for the new head
        with loading_pretrained(arch):
            model = timm_model(
                arch, data.resolution, pretrained=True, num_classes=len(data.classes)
            )
    renormalise_input(model, data.channels)
    return model.state_dict()


def _check_name(arch: str, for_pretrained: bool) -> None:
    is_ours = _CONVNEXT.fullmatch(arch) or _SPECTRA.fullmatch(arch)
    if arch != "alexnet" and not timm.is_model(arch) and not is_ours:
        names = timm.list_pretrained() if "." in arch else [*timm.list_models(), "alexnet"]
        hint = did_you_mean(arch, names)
        raise DsbError(
            f"model.arch {arch!r} is neither a timm model nor alexnet.{hint} A ConvNeXt of your "
            "own size is written as convnext_w16-32-64-128_d1-1-3-1, the network for patches as "
            "spectra_w64, and your own model as package.module:function."
        )
    name, _, tag = arch.partition(".")
    tagged = timm.list_pretrained(f"{name}.*")
    if tag and tagged and arch not in timm.list_models(f"{name}.*", include_tags=True):
        raise DsbError(f"timm has no {arch}. Set model.arch to one of {', '.join(tagged)}.")
    if for_pretrained and not timm.models.is_model_pretrained(arch):
        raise DsbError(
            f"timm has no pretrained weights for {arch}. Unset model.pretrained, or set model.arch "
            f"to one such as {tagged[0] if tagged else 'resnet18.a1_in1k'}."
        )


def _create(arch: str, classes: int, resolution: int, channels: int) -> nn.Module:
    if arch == "alexnet":
        model = torchvision.models.alexnet(num_classes=classes)
        if channels != 3:
            model.features[0] = nn.Conv2d(channels, 64, kernel_size=11, stride=4, padding=2)
        return model
    if widths := _SPECTRA.fullmatch(arch):
        return SpectraNet(int(widths[1]), int(widths[2] or 0), classes, channels)
    options = {"num_classes": classes, "in_chans": channels}
    sizes = _CONVNEXT.fullmatch(arch)
    if sizes:
        dims, depths = (tuple(map(int, part.split("-"))) for part in sizes.groups())
        return timm.create_model("convnext_tiny", dims=dims, depths=depths, **options)
    return timm_model(arch, resolution, **options)


def timm_model(name: str, side: int, **options: Any) -> Any:
    """Create a timm model for images of this side. `options` go to `timm.create_model`."""
    try:  # models with position embeddings need the size, and the others refuse it
        return timm.create_model(name, img_size=side, **options)
    except TypeError:
        return timm.create_model(name, **options)
