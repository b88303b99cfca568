"""`train`: from a config to a finished run."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from ..common.errors import DsbError, say_once
from ..common.workspace import StrPath
from ..config.keys import Affects
from ..config.loading import load_config
from ..config.schema import KEYS, Config
from ..models.weights import save_weights
from ..runs.patient_overlap import PatientOverlap, describe_overlap, describe_seen
from ..runs.predictions import save_predictions
from ..runs.result import (
    FORMAT_VERSION,
    Circumstances,
    ClassifierResult,
    Memorisation,
    PretrainingResult,
    RunResult,
    Setup,
)
from ..runs.run_folder import RunFolder
from ..selection.patients import overlaps_of_run
from .components import RunComponents
from .distributed.world import World, is_launched, joined
from .fit import fit
from .launcher import launch
from .predict import ClassifierOutcome, Outcome, PretrainingOutcome, predict
from .torch_setup import torch_setup
from .tuning.cpu_speed import seconds_per_image
from .wandb_log import WandbLog, is_logged, wandb_log

_SECONDS_IN_A_DAY = 86_400
_FEW_IMAGES = 50_000  # a run of no more is not worth timing


def train(config: StrPath, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Train a run, resume it, or look it up if it is finished.

    Args:
        config: The path of a YAML file, or the name of a shipped one such as "small_cpu.yaml".
        overrides: Values by `section.key`, as the flags of `dsb-train` give them.

    Returns:
        The content of the run's result.json. Its keys depend on the objective, and
        `runs/result.py` declares them.

    Raises:
        DsbError: The input or the set-up is at fault. The message names the remedy.
    """
    return dict(run(load_config(config, overrides or {})))


def run(config: Config) -> RunResult:
    """Carry a checked config to its end, and return its result. Every rank calls this."""
    folder = RunFolder(config.run.folder)
    world_size = config.dist.world_size or 1
    if world_size > 1 and not is_launched():
        launch(config, world_size)
        return folder.read_result()
    with (
        joined(config) as world,
        torch_setup(world.device, config.training.seed),
        ExitStack() as claim,
    ):
        components = _build_components(config, world, folder)
        with world.together():
            if world.is_main:
                claim.enter_context(folder.claimed(components.record()))
        is_finished = world.broadcast(folder.result.exists())
        wandb = None
        with world.together():
            if (
                world.is_main
                and config.run.wandb
                and not (is_finished and is_logged(config, folder))
            ):
                wandb = claim.enter_context(wandb_log(config, folder))
        if not is_finished:
            _train(components, folder, wandb)
        elif world.is_main:
            print(f"{folder.path} is already finished.", file=sys.stderr)
        result = world.broadcast(folder.read_result() if world.is_main else None)
        assert result
        if wandb:
            wandb.summarise(result)
        return result


def _build_components(config: Config, world: World, folder: RunFolder) -> RunComponents:
    """Build this rank's components, and make sure that they are like the other ranks'."""
    with world.together():
        begun = folder.record_of_work() if world.is_main else None
    begun, is_finished = world.broadcast((begun, folder.result.exists()))
    if is_finished:  # it is only looked up, which any device can do
        begun = None
    with world.together(patiently=bool(config.data.stage_dir)):
        components = RunComponents(config, world, will_run=not is_finished, begun=begun)
    _require_agreement(components)
    all_decode_on_gpu = all(world.gather(components.decodes_on_gpu))
    if begun and begun.decodes_on_gpu and not all_decode_on_gpu:
        raise DsbError(
            "This run began with nvJPEG, which cannot decode here. The host's pixels differ, so it "
            "would be trained on two kinds. Resume it on a GPU where nvJPEG works, with "
            "data.kernels auto, or start it again in a new run.dir."
        )
    if components.decodes_on_gpu and not all_decode_on_gpu:
        components.decode_on_host()
    label_leak = components.shard.label_leak
    if label_leak and begun:
        world.say(f"Warning: {label_leak} This run has begun, so it goes on as it is.")
    elif label_leak and not is_finished:
        raise DsbError(label_leak)
    if not is_finished:
        components.choose_precision()
    return components


def _require_agreement(components: RunComponents) -> None:
    """Refuse ranks that differ, as each node reads its own config and files."""
    config = components.config
    cadence = {
        name: value
        for name, value in config.flat().items()
        if KEYS[name].affects is Affects.CADENCE
    }
    values = config.experiment() | cadence | components.fingerprints
    values["training.precision"] = components.precision.name
    first, *others = components.world.gather(values)
    for rank, other in enumerate(others, start=1):
        differing = [name for name in first if first[name] != other.get(name)]
        if differing:
            raise DsbError(
                f"Processes 0 and {rank} differ in {', '.join(differing)}. "
                "Give every node the same config and the same files."
            )


def _train(components: RunComponents, folder: RunFolder, wandb: WandbLog | None) -> None:
    world = components.world
    setup = components.describe()
    overlaps: list[PatientOverlap] = []
    with world.together():
        if world.is_main:
            overlaps = overlaps_of_run(components.train_split, components.val_split)
            _announce(components, setup, overlaps)
    if world.device.type == "cpu":
        _warn_if_it_takes_days(components)
    outcome, work = fit(components, folder, wandb)
    result = _result(components, outcome, {**work, **setup, "patient_overlap": overlaps})
    with world.together():
        if world.is_main:
            _save_outputs(components, outcome, folder)
            folder.write_result(result)  # last, since it marks the run as finished


def _result(components: RunComponents, outcome: Outcome, rest: Circumstances) -> RunResult:
    """Return the content of result.json. Every rank calls this."""
    if isinstance(outcome, PretrainingOutcome):
        return PretrainingResult({"format_version": FORMAT_VERSION, **outcome.losses, **rest})
    memorised: Memorisation = _memorisation(components) if components.config.data.pseudo else {}
    return ClassifierResult(
        {"format_version": FORMAT_VERSION, **outcome.scores, **rest, **memorised}
    )


def _announce(components: RunComponents, setup: Setup, overlaps: list[PatientOverlap]) -> None:
    config = components.config
    data = config.data
    names = data.classes if data.pseudo else data.sources
    print(
        f"Training {config.network} on {', '.join(names)}: "
        f"{components.objective.describe_length()}, "
        f"{components.world.size} x {components.world.device.type} {setup['precision']}, "
        f"{setup['engine']} engine, {setup['kernels']} kernels",
        file=sys.stderr,
    )
    if data.match or data.drop_duplicates:
        for split in (components.train_split, components.val_split):
            counts = ", ".join(f"{len(file):,} of {name}" for name, file in split.files.items())
            print(f"{split.split}: {split.left_out:,} left out; using {counts}", file=sys.stderr)
    if components.seen:
        say_once(describe_seen(components.seen))
    for overlap in overlaps:
        say_once(describe_overlap(overlap))


def _warn_if_it_takes_days(components: RunComponents) -> None:
    config = components.config
    images = config.training.total_steps * config.training.batch_size
    if not config.objective.spec.takes_steps or images < _FEW_IMAGES:
        return
    name = components.precision.name
    seconds = seconds_per_image(components.objective, [name])[name]
    days = images * seconds / components.world.size / _SECONDS_IN_A_DAY
    if days > 1:
        components.world.say(
            f"Warning: on this CPU the whole run takes about {days:,.1f} days. Use a GPU, lower "
            "training.steps, or start from small_cpu.yaml. --dry-run projects any of those."
        )


def _save_outputs(components: RunComponents, outcome: Outcome, folder: RunFolder) -> None:
    config = components.config
    save_weights(folder.model, components.model, config, {"sources": config.data.classes})
    if isinstance(outcome, ClassifierOutcome):
        val = components.val_split
        logits = outcome.predictions.logits
        groups, keys = val.column("group"), val.column("key")
        save_predictions(folder.predictions, val.files, logits, groups, keys)


def _memorisation(components: RunComponents) -> Memorisation:
    """Score the unaugmented training images. Nearer to chance than to 100% is a failure."""
    most = components.shard.micro_batch_size
    stream = components.train_split.for_evaluation(components.options, most)
    predictions = predict(components.model, stream, components.precision, components.world)
    scores = predictions.score(components.config.data.classes)
    halfway = (1 + scores["chance"]) / 2
    return {"train_accuracy": scores["accuracy"], "converged": scores["accuracy"] >= halfway}
