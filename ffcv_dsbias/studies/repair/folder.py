"""Writes the repaired folder: a folder of originals for each class, and the table of all files."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DsbError
from ...common.files import write_text
from ...common.progress import tqdm
from ...readers import names
from ...readers.places.paths import open_location
from ...readers.walk import Walk
from ...report.parts.export import to_csv
from ...writer.for_studies import own_splits
from ..sides.inputs import Side
from ..sides.sample import Sample
from .plan import KEPT, REASONS, Plan

TABLE = "repair.csv"
_LONGEST_NAME = 200  # in bytes


def require_free(out: Path, places: list[str]) -> None:
    """Refuse an --out that holds anything, or that lies among the originals."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DsbError(f"{out} is not empty. Give --out a new folder, or remove that one.")
    for place in places:
        if out.resolve().is_relative_to(Path(place).resolve()):
            raise DsbError(f"--out lies inside {place}, which is never changed. Choose another.")


def require_one_split(sides: Sequence[Side], root: Path) -> None:
    """Refuse a folder that has several splits, which the repaired folder would pool."""
    for side in sides:
        if side.path and not side.is_written and len(splits := own_splits(side.path, root)) > 1:
            raise DsbError(
                f"{side.path} has the splits {splits[0]} and {splits[1]}, which a repair would "
                "pool. "
                "Give each source's training folder alone."
            )


def require_files(sample: Sample) -> None:
    """Refuse images that are not files of their own, since those are what is copied."""
    for label, path in zip(sample.labels, sample.paths, strict=True):
        if not (Path(path).is_absolute() and Path(path).is_file()):
            raise DsbError(
                f"A repair copies original files, and {path} of {sample.names[label]} is no file "
                "on this disk. Unpack or download the images, and give their folder."
            )


def targets_of(sample: Sample, plan: Plan) -> dict[int, str]:
    """Return the path in the repaired folder of each kept row: CLASS/SOURCE_NAME."""
    taken: set[str] = set()

    def unused(folder: str, stem: str, suffix: str = "") -> str:
        stem = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", stem).lstrip(".") or "_"
        stem = stem.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
        path, number = f"{folder}{stem}{suffix}", 1
        while path.casefold() in taken:
            number += 1
            path = f"{folder}{stem}_{number}{suffix}"
        taken.add(path.casefold())
        return path

    kept = [row for row in sample.given_order if plan.actions[row] == KEPT]
    folders = {name: unused("", name) for name in sorted(set(sample.classes[kept]))}
    targets = {}
    for row in kept:
        original = Path(sample.paths[row])
        stem = f"{sample.names[sample.labels[row]]}_{original.stem}"
        suffix = ".jpg" if original.suffix.lower() in (".jfif", ".jpe") else original.suffix
        targets[row] = unused(f"{folders[sample.classes[row]]}/", stem, suffix)
    return targets


def copy_originals(sample: Sample, targets: dict[int, str], folder: Path) -> None:
    """Make `folder` hold just the targets, and check that each is the file that was measured."""
    wanted = {folder / target for target in targets.values()}
    for path in sorted(folder.rglob("*"), reverse=True):  # what a repair that was cut short left
        if path.is_file() and path not in wanted:
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    digests = sample["sha256"]
    for row, target in tqdm(targets.items(), desc="copying", unit="image", leave=False, delay=2):
        copy = folder / target
        if copy.exists() and _sha256(copy) == digests[row]:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample.paths[row], copy)
        if _sha256(copy) != digests[row]:
            raise DsbError(
                f"{sample.paths[row]} has changed since it was read. Run this again, and first "
                "write its source again if you gave that by its name."
            )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_table(sample: Sample, plan: Plan, targets: dict[int, str], folder: Path) -> None:
    """Write a row for each file, with what was done to it and why."""
    lines: list[list[object]] = [
        ["original", "source", "class", "action", "reason", "file", "weight"]
    ]
    for row in sample.given_order:
        action = plan.actions[row]
        known = [sample.paths[row], sample.names[sample.labels[row]], sample.classes[row]]
        file = re.sub(
            r"^(?=[-+=@\s])", "./", targets.get(row, "")
        )  # or it would pass for a formula
        weight = float(np.round(plan.weights[row], 6))
        lines.append([*known, action, REASONS[action], file, weight])
    read = set(sample.paths)
    for side in sample.sides:
        unread = (path for path in _image_files(side) if path not in read)
        lines += [
            [path, side.name, "", "unusable", REASONS["unusable"], "", 0.0] for path in unread
        ]
    write_text(folder / TABLE, to_csv(lines))


def _image_files(side: Side) -> Iterator[str]:
    """Yield every file with an image's name that a side was to be made of."""
    location = open_location(side.path) if side.path and not side.is_written else None
    if location:
        keys = (key for key in Walk(location).files() if names.kind_by_name(key) == names.IMAGE)
        yield from map(location.path, keys)
    yield from side.listed
