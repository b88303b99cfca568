"""The whole job on synthetic sources, in a workspace of its own."""

from pathlib import Path

from ..common.workspace import Workspace, shipped
from ..config.loading import load_config
from ..runs.result import RunResult
from ..training.run import run
from ..writer.write import write
from .synthetic import PLANTED, generate

_N_TRAIN = 400
_N_VAL = 100
_STEPS = 200


def run_folder(root: Path) -> Path:
    """Return the folder of the demo's run."""
    return Workspace(root).runs / "demo"


def describe_sources() -> str:
    """Say how the demo's sources differ."""
    heading = "Synthetic sources: random shapes, alike but for one planted difference each."
    lines = [f"  {name}: {difference}" for name, (difference, _) in PLANTED.items()]
    return "\n".join([heading, *lines])


def run_demo(root: Path) -> RunResult:
    """Make and write the synthetic sources in `root`, train on them, and return the result."""
    for name in PLANTED:
        if not Workspace(root).source(name).exists():
            generate(name, Workspace(root).originals / name, _N_TRAIN + _N_VAL)
            write(name, root=root, n=_N_TRAIN, n_val=_N_VAL)
    overrides = {
        "data.root": root,
        "data.sources": list(PLANTED),
        "run.dir": run_folder(root),
        "training.steps": _STEPS,
    }
    return run(load_config(shipped("train") / "small_cpu.yaml", overrides))
