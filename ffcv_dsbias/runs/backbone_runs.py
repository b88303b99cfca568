"""Finds the run of ours that `objective.backbone` names, if it names one."""

from dataclasses import dataclass
from pathlib import Path

from ..common.errors import DsbError
from ..common.workspace import Workspace
from ..config.schema import Config
from ..store.digest import sha256_of
from .identity import BACKBONE
from .run_folder import RunFolder
from .sweep_file import SWEEP, load_sweep


@dataclass(frozen=True)
class BackboneRun:
    """A finished run, or with `epoch` the weights that a run kept at that epoch."""

    folder: RunFolder
    epoch: int | None = None

    @property
    def weights(self) -> Path:
        return self.folder.model if self.epoch is None else self.folder.model_at(self.epoch)


def find_backbone_run(name: str, root: Path) -> BackboneRun | None:
    """Return the run named by RUN, SWEEP/ROW or either with @EPOCH, here or in ROOT/runs.

    Returns None for a name that could be a pretrained model's.
    """
    place, epoch = _split_epoch(name)
    candidates = [Path(place).expanduser(), Workspace(root).runs / place]
    if place.startswith("runs/"):
        candidates.insert(0, root / place)
    for path in candidates:
        folder = RunFolder(_follow_sweep_row(path))
        if folder.record.is_file():
            return _with_weights(BackboneRun(folder, epoch))
    looks_like_path = name.startswith(("runs/", ".", "/", "~")) or name.count("/") > 1
    is_transformers_folder = (Path(name).expanduser() / "config.json").is_file()
    if (looks_like_path or epoch is not None) and not is_transformers_folder:
        raise DsbError(f"{place} is not a run, here or in {root}. Train it first.")
    return None


def backbone_fingerprint(config: Config) -> dict[str, str]:
    """Return the fingerprint of a probe's backbone if that is one of our runs, or nothing.

    With it, a probe is not taken for finished once its backbone has been trained again.
    """
    name = config.objective.backbone
    run = find_backbone_run(name, config.data.workspace) if name else None
    return {BACKBONE: sha256_of(run.weights)} if run else {}


def _split_epoch(name: str) -> tuple[str, int | None]:
    place, separator, epoch = name.rpartition("@")
    if separator and epoch.isdecimal():
        return place, int(epoch)
    return name, None


def _follow_sweep_row(path: Path) -> Path:
    """Return the folder of the run that SWEEP/ROW stands for, or any other path as it is."""
    if not (path.name.isdecimal() and (path.parent / SWEEP).is_file()):
        return path
    rows = load_sweep(path.parent)["rows"]
    number = int(path.name)
    if not 0 < number <= len(rows):
        raise DsbError(f"{path.parent} has no row {path.name}. Count from 1 to {len(rows)}.")
    return path.parent / rows[number - 1]["run"]


def _with_weights(run: BackboneRun) -> BackboneRun:
    if run.weights.is_file():
        return run
    remedy = f"Train it with --training.keep_epochs {run.epoch}" if run.epoch else "Finish it"
    raise DsbError(f"The run {run.folder.path} has no {run.weights.name}. {remedy}.")
