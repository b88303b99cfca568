"""`sweep.cross` for classifiers: train on each labelled source, and test on every one."""

import dataclasses
from collections.abc import Mapping

from ...common.errors import DsbError, listed
from ...config.schema import Config
from ...runs.run_folder import RunFolder
from ...runs.transfer import save_transfer
from ...selection.classes import open_run_sources
from ...store.labels import match_names
from .schema import SweepConfig


def shared_classes(config: Config, sweep: SweepConfig) -> dict[str, tuple[str, ...]]:
    """Return, for each source, its own names for the classes that all the models learn.

    They are data.labels, or else those that every source has, so that all the cells of the matrix
    are scores at one task.
    """
    data = config.data
    if len(data.sources) < 2 or sweep.combinations or sweep.first or data.pseudo or data.match:
        raise DsbError(
            "sweep.cross trains on each of two or more data.sources alone. Name them, and leave "
            "out sweep.combinations, sweep.first, data.pseudo and data.match."
        )
    classes = {
        name: source.manifest.classes if source.manifest else []
        for name, source in zip(data.sources, open_run_sources(config), strict=False)
    }
    unlabelled = [name for name, own in classes.items() if not own]
    if unlabelled:
        raise DsbError(
            f"sweep.cross needs class labels, and there are none in {listed(unlabelled)}. Write "
            "them with --classes or --label-column, or set objective.kind to mae or moco."
        )
    wanted = data.labels or classes[data.sources[0]]
    matches = {name: match_names(wanted, own) for name, own in classes.items()}
    for name, matched in matches.items():
        lacking = [label for label in data.labels if label not in matched]
        if lacking:
            raise DsbError(f"{name} has no class {listed(lacking)}. Take that out of data.labels.")
    shared = [label for label in wanted if all(label in matched for matched in matches.values())]
    if len(shared) < 2:
        lines = "".join(f"\n  {name}: {listed(own)}" for name, own in classes.items())
        raise DsbError(
            f"sweep.cross needs two classes that every source has:{lines}\nGive a class the same "
            "name in each, or leave a source out."
        )
    return {name: tuple(matched[label] for label in shared) for name, matched in matches.items()}


def score_on_sources(config: Config, versions: Mapping[str, str]) -> None:
    """Store a finished run's score on each source, unless it has one for that version of it."""
    from ...inference.trained_run import TrainedRun  # which imports torch
    from ...inference.transfer import Transfer

    folder = RunFolder(config.run.folder)
    due = folder.untested(versions)
    if not due:
        return
    run = TrainedRun(folder.path, config.training.device, config.data.workspace)
    run.options = dataclasses.replace(run.options, workers=config.data.workers)
    transfer = Transfer(run)
    for name, source in transfer.open(due).items():
        if source.version() != versions[name]:
            raise DsbError(
                f"{name} was written again since the sweep was planned. Repeat the sweep."
            )
        (scores,) = transfer.on_sources({name: source}, "val")
        save_transfer(folder.transfer(name, versions[name]), scores)
