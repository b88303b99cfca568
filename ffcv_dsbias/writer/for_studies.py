"""Samples that a study takes for itself, which are never split."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from ..common.host import worker_count
from ..common.privacy import PATIENT_KEY
from ..common.workspace import Workspace
from ..config.storage import Storage
from ..download.network import Network
from ..readers.contents import Contents
from ..readers.items import Columns, Limits
from ..readers.locate import open_source
from ..readers.splits import NO_SPLIT
from .job import WriteJob
from .means import Means
from .scan.reading import splits_in_paths
from .scan.scanner import Scan, ScanSpec
from .sizes import Sizes
from .write import run_job


def _contents(source: str, path: str | Any, root: Path, classes: bool) -> Contents:
    contents = open_source(root, source, path, None, Columns(), Limits(), classes)
    return dataclasses.replace(contents, pools_splits=True, needs_class=False, keeps_links=True)


def write_up_to(
    source: str,
    path: str | Any,
    root: Path,
    n: int | None,
    storage: Storage,
    own_split: str = "",
    classes: bool = True,
) -> None:
    """Write up to `n` images of a path or a dataset as the training split of a source.

    An earlier source of that name is replaced. Equal files are all kept. The images come from all
    of the dataset's splits, or only from `own_split`. With `classes`, each has its label or else
    the whole path of its folders as its class, where it has any.
    """
    contents = dataclasses.replace(_contents(source, path, root, classes), takes=own_split)
    sizes = Sizes(n, 0, eighty_twenty=False, for_a_study=True)
    means = Means(Workspace(root).sources / PATIENT_KEY, Network(), worker_count(None))
    job = WriteJob(source, contents, storage, sizes, 0, None, means)
    run_job(job, Workspace(root).source(source), overwrite=True)


def own_splits(path: str, root: Path) -> list[str]:
    """Return those of "train", "val", "test" and NO_SPLIT that the dataset at a path has."""
    with tempfile.TemporaryDirectory() as scratch:
        contents = _contents("images", path, root, classes=True)
        scan = Scan(ScanSpec(contents, 0, {"train": 1, "val": 1}, Path(scratch, "scan")))
    counts = scan.progress.stated or splits_in_paths(scan.contents, scan.progress)
    return [split for split in ("train", "val", "test", NO_SPLIT) if counts[split]]
