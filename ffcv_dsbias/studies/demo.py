"""The whole job on synthetic sources, in a workspace of its own."""

from pathlib import Path
from typing import Any

from ..training.run import train
from ..workspace import shipped, source_folder
from ..writing.write import write
from .synthetic import PLANTED, generate

RUN = Path("runs", "demo")
_TRAIN, _VAL, _STEPS = 400, 100, 200


def run_demo(root: Path) -> dict[str, Any]:
    for name in PLANTED:
        if not source_folder(root, name).exists():
            generate(name, root / "raw" / name, _TRAIN + _VAL)
            write(name, root=root, n=_TRAIN, n_val=_VAL)
    overrides = {"data.root": root, "data.sources": list(PLANTED), "run.dir": root / RUN}
    return train(shipped("train") / "small_cpu.yaml", {**overrides, "training.steps": _STEPS})
