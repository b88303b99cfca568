"""Loads what `objective.backbone` names: one of our runs, or a pretrained or random network."""

from pathlib import Path

import timm
import torch
from torch import nn

from ..common.errors import DsbError, did_you_mean, say_once
from ..config.keys import ForProbes
from ..config.loading import changed
from ..config.schema import KEYS, RANDOM_BACKBONE, Config
from ..runs.backbone_runs import BackboneRun, find_backbone_run
from .backbone import Backbone, hooked_backbone, is_timms, pretrained_timm
from .build import build_model, model_for
from .hugging_face import hugging_face_backbone
from .renormalise import preprocess_of
from .weights import load_weights


def load_backbone(config: Config) -> Backbone:
    """Return a config's backbone, frozen, in evaluation mode and on the CPU."""
    backbone = _load(str(config.objective.backbone), config)
    backbone.network.requires_grad_(False).eval()
    return backbone


def _load(name: str, config: Config) -> Backbone:
    data = config.data
    prefix, _, arch = name.partition(":")
    if prefix == RANDOM_BACKBONE:
        return _random(arch or config.model.arch, config, may_be_run=bool(arch))
    run = find_backbone_run(name, data.workspace)
    if run:
        return _of_run(run, config)
    if data.channels != 3 or data.normalise != "imagenet":
        raise DsbError(f"{name} takes colour images. Unset data.channels and data.normalise.")
    if is_timms(name):
        return hooked_backbone(*pretrained_timm(name, data.resolution))
    if "/" in name or Path(name).is_dir():
        return hugging_face_backbone(name, data.resolution)
    raise DsbError(
        f"{name!r} is no run, timm model or OWNER/NAME on Hugging Face, nor random:ARCH."
        + did_you_mean(name, timm.list_models(pretrained=True))
    )


def _random(arch: str, config: Config, may_be_run: bool) -> Backbone:
    data = config.data
    run = find_backbone_run(arch, data.workspace) if may_be_run else None
    code_dir = config.model.code_dir
    if run:
        trained = run.folder.read_record().config.model
        arch, code_dir = trained.arch, code_dir or trained.code_dir
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(config.training.seed)
        model = build_model(arch, 2, data.resolution, channels=data.channels, code_dir=code_dir)
    return hooked_backbone(model, nn.Identity())


def _of_run(run: BackboneRun, config: Config) -> Backbone:
    trained = run.folder.read_record().config
    if trained.objective.spec.frozen_backbone:
        raise DsbError(f"{run.folder.path} is itself a probe. Name its backbone instead.")
    _check_same_input(run.folder.path, trained, config)
    if config.model.code_dir:
        trained = changed(trained, {"model.code_dir": config.model.code_dir})
    pretrains = trained.objective.spec.pretrains
    model = model_for(trained, 0 if pretrains else len(trained.data.classes))
    prefix = "encoder." if pretrains else ""
    load_weights(run.weights, model, trained, "Train that run again.", prefix)
    return hooked_backbone(model, preprocess_of(model))


def _check_same_input(path: Path, trained: Config, probe: Config) -> None:
    probe_values = probe.flat()
    for name, value in trained.flat().items():
        if value == probe_values[name]:
            continue
        if KEYS[name].for_probes is ForProbes.MUST_MATCH:
            raise DsbError(f"{path} was trained with {name} {value}. Set that.")
        if KEYS[name].for_probes is ForProbes.SHOULD_MATCH:
            say_once(f"{path} was trained with {name} {value}, which this probe lacks.")
