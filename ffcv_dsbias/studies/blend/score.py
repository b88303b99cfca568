"""`dsb eval --blend`: which of a blend's two classes a model names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn

from ...common.errors import DsbError
from ...common.files import exclusive
from ...config.loading import config_from
from ...config.schema import Config
from ...inference.trained_run import TrainedRun
from ...loader.backends.select import LoaderOptions
from ...loader.device import find_device
from ...models.backbone import is_timms, pretrained_timm
from ...models.numerics.precision import Precision
from ...store.manifest import MANIFEST, Kind, Manifest
from ...store.source import Source
from ...training.data.split import evaluation_stream
from ...training.distributed.world import World
from ...training.predict import evaluating, outputs_of
from .section import BLEND_SCORES_FILE, AlphaScores, BlendScores, ModelScores

_TIMM_RESOLUTION = 224
_LOCK_WAIT_SECONDS = 60


def _load_model(
    name: str, device: str, root: Path | None
) -> tuple[nn.Module, Config, Sequence[str]]:
    """Return a run's or timm's model, the config of its input, and the names of its outputs."""
    if Path(name).is_dir() or not is_timms(name):
        run = TrainedRun(Path(name), device, root)
        run.require_classifier()
        run.require_plain_images()
        return run.model, run.config, run.config.data.classes
    model, preprocess = pretrained_timm(name, _TIMM_RESOLUTION)
    subset = infer_imagenet_subset(model)
    if not subset:
        raise DsbError(f"{name} has no ImageNet head. Choose one such as resnet18.a1_in1k.")
    return nn.Sequential(preprocess, model), config_from({}), ImageNetInfo(subset).label_names()


def score_on_blend(name: str, folder: Path, device: str, root: Path | None) -> ModelScores:
    """Score a model on a blend set, add the scores to those in its folder, and return them.

    The set's validation split is used if it has one.
    """
    source = Source.at(folder) if (folder / MANIFEST).is_file() else None
    if not (source and source.manifest and Kind.BLEND in source.manifest.kind):
        raise DsbError(f"{folder} is not a blend set. Give an --out of `dsb blend`.")
    manifest = source.manifest
    model, config, output_names = _load_model(name, device, root)
    output_of = {output: number for number, output in enumerate(output_names)}
    for class_name in manifest.classes:
        if class_name not in output_of:
            raise DsbError(
                f"{name} has no output for the class {class_name!r}; its own are named as in "
                f"{output_names[0]!r}. Name the class folders so, and blend again."
            )

    split = "val" if manifest.counts["val"] else "train"
    world = World(find_device(device))
    precision = Precision.for_evaluation(config.training.precision, world.device)
    files = {"blend": source.open(split)}
    stream = evaluation_stream(files, "val", config, LoaderOptions(world.device))
    with evaluating(model.to(world.device), precision):
        top_two = outputs_of(
            lambda images, _: model(images),
            stream,
            world,
            then=lambda logits: logits.topk(2).indices,
        )

    label_to_output = np.array([output_of[class_name] for class_name in manifest.classes])
    faint = label_to_output[source.column(split, "label_1")]
    dominant = label_to_output[source.column(split, "label_2")]
    alphas = source.column(split, "alpha")
    per_alpha = []
    for alpha in np.unique(alphas).tolist():
        mask = alphas == alpha
        per_alpha.append(_score_alpha(alpha, top_two[mask], faint[mask], dominant[mask]))
    scores: ModelScores = {
        "split": split,
        "outputs": len(output_names),
        "held_out": _is_held_out(config.data.stored, manifest, split),
        "alphas": per_alpha,
    }
    _save_scores(folder, manifest, name, scores)
    return scores


def _score_alpha(
    alpha: float, top_two: np.ndarray, faint: np.ndarray, dominant: np.ndarray
) -> AlphaScores:
    """Return the shares of one alpha's blends for which each of the two classes is predicted."""
    preds = top_two[:, 0]
    faint_share = float((preds == faint).mean())
    dominant_share = float((preds == dominant).mean())
    is_even = alpha == 0.5  # then either class counts as dominant
    return {
        "alpha": alpha,
        "images": len(preds),
        "dominant": faint_share + dominant_share if is_even else dominant_share,
        "faint": 0.0 if is_even else faint_share,
        "neither": max(1 - faint_share - dominant_share, 0.0),
        "faint_in_top_two": float((top_two == faint[:, None]).any(axis=1).mean()),
    }


def _is_held_out(trained_on: Sequence[str], manifest: Manifest, split: str) -> bool:
    """Return whether a model has surely not been trained on the originals of these blends."""
    if not trained_on:  # it is a pretrained model
        return False
    if set(trained_on) <= set(manifest.settings["sources"]):  # they are its validation images
        return True
    return list(trained_on) == [manifest.name] and split == "val"


def _save_scores(folder: Path, manifest: Manifest, model: str, scores: ModelScores) -> None:
    """Add one model's scores to the file, which keeps those of the others."""
    busy = f"Another process is writing to {folder}."
    with exclusive(folder / ".scores.lock", busy, wait=_LOCK_WAIT_SECONDS):
        models = {}
        if (folder / BLEND_SCORES_FILE.name).exists():
            models = BLEND_SCORES_FILE.load(folder)["models"]
        content: BlendScores = {
            "synthetic": manifest.synthetic,
            "normalised": manifest.settings["normalise"],
            "models": {**models, model: scores},
        }
        BLEND_SCORES_FILE.save(folder, content)
