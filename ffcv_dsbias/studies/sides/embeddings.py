"""A pretrained model's features of the stored images."""

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import DsbError, WeightsUnavailable, say_once
from ...common.progress import tqdm
from ...config.input_spec import InputSpec
from ...config.loading import config_from
from ...runs.backbone_runs import find_backbone_run
from ...store.reader import BetonFile
from .cache import Extract, features_of
from .sample import Sample

if TYPE_CHECKING:
    from ...models.backbone import Backbone

DEFAULT_MODEL = "resnet18.a1_in1k"
# The sides at which a model is given the small view and the usual one. At its own, the default
# model reads each about as well as at 224 px, in half the time.
_SIDES = 224, 224
_SIDES_OF_THE_DEFAULT = 128, 160
_BATCH_SIZES = {"cpu": 16, "cuda": 128}
_DEPTHS = (0.2, 0.4, 0.6, 0.8, 1.0)  # early layers read texture, and late ones objects


class Model:
    """A pretrained model, which is loaded only if some features are not in the cache."""

    def __init__(self, name: str, root: Path, device: torch.device) -> None:
        if find_backbone_run(name, root):
            raise DsbError(
                f"{name} is a run, which may have been trained on these very images. Its features "
                "would then tell the sources apart from memory. Give --model a pretrained model, "
                f"such as {DEFAULT_MODEL}."
            )
        self.name = name
        folder = Path(name).expanduser()
        self.location = str(folder.resolve()) if folder.is_dir() else name
        self._root = root
        self._device = device
        sides = _SIDES_OF_THE_DEFAULT if name == DEFAULT_MODEL else _SIDES
        self._enlarged_side, self._usual_side = sides

    def small_view(self, sample: Sample) -> np.ndarray:
        """Return the last layer's features of each image, seen at the sample's `small_side`."""

        def last_layer(images: Tensor) -> Tensor:
            # Enlarged again, since the model learnt its objects at that scale.
            enlarged = nn.functional.interpolate(images, self._enlarged_side, mode="bicubic")
            return self._backbone.features(enlarged, [self._backbone.depth - 1])[0]

        extract = through_model(last_layer, sample.small_side, self._device)
        settings = [self._identity(), sample.small_side]
        return features_of(sample.sides, self._root, "content", settings, extract)

    def usual_view(self, sample: Sample) -> np.ndarray:
        """Return the features at several depths of each image, seen as in a validation."""

        def all_layers(images: Tensor) -> Tensor:
            layers = self._backbone.layers_at(_DEPTHS)
            return torch.cat(self._backbone.features(images, layers), dim=1)

        extract = through_model(all_layers, self._usual_side, self._device)
        return features_of(sample.sides, self._root, "pixels", self._identity(), extract)

    @functools.cached_property
    def _backbone(self) -> "Backbone":
        from ...models.load_backbone import load_backbone  # timm is slow to import

        values = {
            "objective.backbone": self.location,
            "data.resolution": self._usual_side,
            "data.root": str(self._root),
        }
        loaded = load_backbone(config_from(values))
        loaded.network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return loaded

    def _identity(self) -> list[Any]:
        """Return what tells one model's features from another's, even if its files are replaced."""
        folder = Path(self.location)
        files = sorted(folder.iterdir()) if folder.is_dir() else []
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return [[self.location, stamps], self._usual_side, self._device.type]


def how_to_get(model: str, error: WeightsUnavailable) -> str:
    """Log why a model is missing, and return a verdict's words for it."""
    say_once(str(error))
    return f"The weights of {model} cannot be had. Run this again where there is a network."


def through_model(
    function: Callable[[Tensor], Tensor], side: int, device: torch.device, whole: bool = False
) -> Extract:
    """Return what calls `function` on batches of a file's images, each as a square of this side.

    The square is the centre crop of a validation, or with `whole` the whole image.
    """

    def extract(file: BetonFile, bar: tqdm, positions: range) -> np.ndarray:
        from ...loader.backends.select import LoaderOptions  # which a warm cache never needs
        from ...loader.plan.planner import StreamSpec
        from ...loader.stream import Stream

        size = _BATCH_SIZES.get(device.type, _BATCH_SIZES["cpu"])
        input_spec = InputSpec(fit="whole" if whole else "crop")
        spec = StreamSpec(size, side, augment="none", seed=0, input_spec=input_spec)
        # On the host, so that no source's features can come from another decoder than the rest.
        options = LoaderOptions(device, engine="portable", kernels="cpu")
        stream = Stream({"images": file}, spec, options)
        outputs = []
        with torch.no_grad(), closing(stream.each_image_once(positions)) as batches:
            for images, _ in batches:
                outputs.append(function(images).float())
                bar.update(len(images))
        return torch.cat(outputs).cpu().numpy()

    return extract
