"""Values that are each valid, but not together."""

from collections.abc import Iterator

from .keys import Spell
from .model_code import MAIN
from .reference import CROP_AREA
from .schema import Config


def conflicts(config: Config) -> Iterator[str]:
    """Yield a message, with its remedy, for each reason why the config cannot be trained."""
    yield from _of_data(config)
    yield from input_conflicts(config)
    yield from _of_model(config)
    yield from _of_schedule(config)
    yield from _of_objective(config)
    yield from config.objective.spec.conflicts(config)


def _of_data(config: Config) -> Iterator[str]:
    data = config.data
    if data.pseudo and len(data.sources) != 1:
        yield "With data.pseudo, data.sources must name the one source to deal from."
    if data.labels and (len(data.sources) != 1 or data.pseudo or data.match):
        yield "data.labels is for one source alone, without data.pseudo or data.match."
    fewest_classes = 1 if config.objective.spec.pretrains else 2
    if len(data.classes) < fewest_classes:
        yield (
            "data.sources must name at least two sources, as in --data.sources a,b,c, or one that "
            "was written with class labels."
        )


def input_conflicts(config: Config, spell: Spell = str) -> Iterator[str]:
    """Yield the conflicts among the keys that describe the model's input."""
    data = config.data
    if data.cue == "mean_colour" and data.normalise == "z_score" and data.channels == 1:
        normalise = spell("data.normalise")
        yield f"The z-score of one grey level is always 0. Set {normalise} to imagenet."
    if data.fit != "patch" and data.patches > 1:
        patches = spell("data.patches")
        yield f"{patches} needs {spell('data.fit')} patch. Set that, or set {patches} to 1."
    if data.fit == "patch" and config.augment.least_crop != CROP_AREA[0]:
        yield f"A patch is not a crop, and has one size. Unset {spell('augment.least_crop')}."


def _of_model(config: Config) -> Iterator[str]:
    model = config.model
    spec = config.objective.spec
    if model.pretrained and spec.pretrains:
        yield f"{spec.summary} starts from random weights of its own. Unset model.pretrained."
    if model.pretrained and model.is_own and not spec.frozen_backbone:
        yield (
            f"model.pretrained is for timm's models. Unset it, and let {model.arch} load the "
            "weights that it wants."
        )
    if model.arch.startswith(f"{MAIN}:") and (config.dist.world_size or 1) > 1:
        yield (
            f"The processes of dist.world_size cannot import {MAIN}. In model.arch, name the "
            "module by its file, as in my_model:build for my_model.py."
        )


def _of_schedule(config: Config) -> Iterator[str]:
    training = config.training
    if training.total_steps < 1:
        yield "training.epochs comes to less than one step. Raise it, or set the steps."
    if training.keep_epochs and max(training.keep_epochs) > training.epochs:
        yield f"training.keep_epochs lies past the last epoch, {training.epochs:g}. Lower it."


def _of_objective(config: Config) -> Iterator[str]:
    """Yield the conflicts that follow from the attributes in the objective's row."""
    data = config.data
    spec = config.objective.spec
    if spec.frozen_backbone != bool(config.objective.backbone):
        yield "objective.kind probe and objective.backbone go together. Set both."
    if not spec.any_resolution and len(set(data.resolution_stages)) > 1:
        yield "data.resolution_stages is only for classifiers. Set it to 1."
    if data.fit == "patch" and (spec.pretrains or spec.frozen_backbone):
        yield (
            "Only a classifier takes patches. A probe cannot, even of a run that was trained on "
            "them. Set data.fit to crop, and data.patches to 1."
        )
    if not spec.takes_steps and (config.dist.world_size or 1) > 1:
        yield "A probe on extracted features runs in one process. Unset dist.world_size."
    if not spec.pretrains and data.pool:
        yield "data.pool is for pre-training. Set objective.kind to mae or moco."
    mixes = config.augment.level == "full" or config.augment.mixup
    if spec.pretrains and (mixes or data.pseudo or data.labels):
        yield "Pre-training has no labels to mix or deal. Extend mae_ycd.yaml or moco_ycd.yaml."
    if data.pool and not set(data.sources) <= set(data.pool):
        yield "data.pool must hold all of data.sources. Add them to it."
