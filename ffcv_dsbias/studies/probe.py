"""`dsb probe`: a probe is a run, whose config is filled in from its backbone."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.workspace import StrPath, Workspace, resolve_root, shipped, source_names
from ..config.keys import ForProbes
from ..config.layers import flatten
from ..config.loading import load_config
from ..config.schema import KEYS, RANDOM_BACKBONE, Config
from ..runs.backbone_runs import BackboneRun, find_backbone_run

_RANDOM_PREFIX = f"{RANDOM_BACKBONE}:"
_LONGEST_NAME = 200


def probe_config(
    model: str,
    sources: str,
    root: StrPath | None,
    out: Path | None,
    protocol: str,
    overrides: Mapping[str, Any],
) -> Config:
    """Return the config for the flags of `dsb probe`. `overrides` beat all that is filled in."""
    given = flatten(overrides, "the overrides")
    root = resolve_root(root or given.get("data.root"))
    values = {
        "data.root": root,
        "data.sources": sources,
        "run.dir": out or Workspace(root).runs / _folder_name(model, sources, protocol),
        **_backbone_values(model, root),
    }
    return load_config(shipped("train") / f"probe_{protocol}.yaml", values | given)


def _backbone_values(model: str, root: Path) -> dict[str, Any]:
    """Return objective.backbone, and for one of our runs the keys that say what it was shown."""
    run = find_backbone_run(model.removeprefix(_RANDOM_PREFIX), root)
    if not run:
        folder = Path(model).expanduser()
        return {"objective.backbone": str(folder.resolve()) if folder.is_dir() else model}
    trained = run.folder.read_record().config
    values = {
        name: value
        for name, value in trained.flat().items()
        if KEYS[name].for_probes is not ForProbes.FREE
    }
    if model.startswith(_RANDOM_PREFIX):
        values["model.code_dir"] = trained.model.code_dir
        return values | {"objective.backbone": _RANDOM_PREFIX + trained.model.arch}
    return values | {"objective.backbone": _lasting_name(run, root)}


def _lasting_name(run: BackboneRun, root: Path) -> str:
    """Name a run so that it is found from any folder, and after its workspace has moved."""
    path = run.folder.path.resolve()
    runs = Workspace(root.resolve()).runs
    if path.is_relative_to(runs):
        path = path.relative_to(runs.parent)
    return str(path) if run.epoch is None else f"{path}@{run.epoch}"


def _folder_name(model: str, sources: str, protocol: str) -> str:
    short_model = "_".join(Path(model).parts[-2:])
    name = f"{protocol}-probe-{short_model}-{'+'.join(source_names(sources))}"
    return re.sub(r"[^\w.+@-]+", "_", name)[:_LONGEST_NAME]
