"""The sources that the benchmarks of accuracy train on, and their sweeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ffcv_dsbias import DsbError, sweep, write
from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.common.workspace import Workspace

SIX = ("bsds500", "caltech101", "ecssd", "flickr8k", "imagenet", "osie")
CIFAKE = ("REAL", "FAKE")
PACS = ("art_painting", "cartoon", "photo")
"""The fourth style, sketch, is told from these by its white paper alone."""
PACS_SIZES = {"n": 1300, "n_val": 300}
SMALL_CONVNEXT = "convnext_w16-32-64-128_d1-1-3-1"


def write_once(name: str, images: Path, root: Path, **options: Any) -> Path:
    """Write a source unless an earlier call has, and return its folder."""
    folder = Workspace(root).source(name)
    return folder if folder.exists() else write(name, path=images, root=root, **options)


def files_of(source: Path, images: Path, split: str | None = None) -> list[Path]:
    """Return the original files of a written source's split, or of both splits."""
    rows = pq.read_table(source / "samples.parquet").to_pylist()
    return [images / row["key"] for row in rows if split in (None, row["split"])]


def linked(files: Sequence[Path], folder: Path) -> Path:
    """Make a folder of links to some files, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(files):
        link = folder / f"{number}{file.suffix}"
        if not link.is_symlink():
            link.symlink_to(file.absolute())
    return folder


def train_cases(
    config: str, shared: dict[str, Any], cases: dict[str, dict[str, Any]], folder: Path
) -> dict[str, dict[str, Any]]:
    """Train each case in one sweep, with a run for each core, and return the rows by case."""
    values = {"sweep.cases": cases, "sweep.parallel": allowed_cores(), "run.dir": folder}
    return dict(zip(cases, finished(sweep(config, shared | values)), strict=True))


def finished(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a sweep's rows, or raise DsbError if one of them has failed."""
    for row in rows:
        if row["accuracy"] is None:
            raise DsbError(f"{row['name']} has no result: {row['error']}")
    return rows
