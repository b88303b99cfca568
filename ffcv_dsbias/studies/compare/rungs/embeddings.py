"""A pretrained model's features of the stored images, through the probes' backbone and stream."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ....common.errors import DsbError
from ....config.loading import changed
from ....config.schema import Config
from ....runs.backbone_runs import find_backbone_run
from ....store.reader import BetonFile
from ...probe import probe_config
from ..cache import Extract, features_of
from ..sample import Sample
from .appearance import SMALL_SIDE
from .measurements import side_without_history

if TYPE_CHECKING:
    from ....models.backbone import Backbone

DEFAULT_MODEL = "resnet18.a1_in1k"
# At these sides the default model reads each view about as well as at 224 px, in half the time.
_DEFAULT_SIDES = {"small": 128, "usual": 160}
_BATCH_SIZES = {"cpu": 16, "cuda": 128}
_DEPTHS = (0.2, 0.4, 0.6, 0.8, 1.0)  # early layers read texture, and late ones objects


class Embeddings(NamedTuple):
    """A row for each image, of a view of `small_side` px and of the model's usual view."""

    small_view: np.ndarray
    usual_view: np.ndarray
    small_side: int


def refuse_own_run(model: str, root: Path) -> None:
    """Refuse a run of ours as the model: its features may hold the labels that it learnt."""
    if find_backbone_run(model, root):
        raise DsbError(
            f"{model} is a run, which may have been trained on these very images. Its features "
            "would then tell the sources apart from memory. Give --model a pretrained model, "
            f"such as {DEFAULT_MODEL}."
        )


def embed(sample: Sample, root: Path, model: str, device: torch.device) -> Embeddings:
    """Return the model's features of every image. The model is loaded only if some are missing."""
    config = probe_config(model, "a,b", str(root), None, "features", {})
    input_side = config.data.resolution
    if model == DEFAULT_MODEL:
        input_side = _DEFAULT_SIDES["small"]
        config = changed(config, {"data.resolution": _DEFAULT_SIDES["usual"]})
    side = side_without_history(sample, SMALL_SIDE)

    @functools.cache
    def backbone() -> "Backbone":
        from ....models.load_backbone import load_backbone  # timm is slow to import

        loaded = load_backbone(config)
        loaded.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return loaded

    def last_layer(images: Tensor) -> Tensor:
        # Enlarged again, since the model learnt its objects at that scale.
        enlarged = nn.functional.interpolate(images, input_side, mode="bicubic")
        return backbone().features(enlarged, [backbone().depth - 1])[0]

    def all_layers(images: Tensor) -> Tensor:
        return torch.cat(backbone().features(images, backbone().layers_at(_DEPTHS)), dim=1)

    identity = [_identity(config), config.data.resolution, device.type]
    small_config = changed(config, {"data.resolution": side})
    small_view = through_model(last_layer, small_config, device)
    usual_view = through_model(all_layers, config, device)
    return Embeddings(
        features_of(sample.sides, root, "content", [identity, side], small_view),
        features_of(sample.sides, root, "pixels", identity, usual_view),
        side,
    )


def _identity(config: Config) -> list[Any]:
    """Return what tells one model from another, even if its files are replaced."""
    name = str(config.objective.backbone)
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return [name, stamps]


def through_model(
    function: Callable[[Tensor], Tensor], config: Config, device: torch.device
) -> Extract:
    """Return what calls `function` on a file's images, shown as in the config's validation."""

    def extract(file: BetonFile, bar: tqdm, positions: range) -> np.ndarray:
        from ....loader.backends.select import LoaderOptions  # which a warm cache never needs
        from ....training.data.split import evaluation_stream
        from ....training.distributed.world import World
        from ....training.evaluation.predict import outputs_of

        def of_batch(images: Tensor, _targets: Tensor) -> Tensor:
            bar.update(len(images))
            return function(images)

        # On the host, so that no source's features can come from another decoder than the rest.
        options = LoaderOptions(device, engine="portable", kernels="cpu")
        size = _BATCH_SIZES.get(device.type, _BATCH_SIZES["cpu"])
        stream = evaluation_stream({"images": file}, "val", config, options, exactly=size)
        with torch.no_grad():
            return outputs_of(of_batch, stream, World(device), positions, quiet=True)

    return extract
