"""Classes that are named by folders."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..common.errors import DsbError, printable
from . import names
from .containers import ARCHIVE
from .items import Item

_CLASSES_SHOWN = 8
_WORDNET_ID = re.compile(r"n\d{8}")


def class_path(item: Item, split_part: int, classes_first: bool) -> str:
    """Return the folders that may name an image's class, joined by slashes, or "".

    They are those below the part of its key that names the split, or above it with
    `classes_first`. An archive counts as a folder if it holds one class, as ImageNet's do.
    """
    if classes_first and item.place and split_part == item.file.count("/"):
        return ""  # the folder of a split's shards, as in data/train-00000.parquet, is no class
    folders = [_folder_name(item, i, part) for i, part in enumerate(item.key.split("/")[:-1])]
    if split_part < len(folders):  # and not the image's own name
        folders = folders[:split_part] if classes_first else folders[split_part + 1 :]
    return "/".join(filter(None, folders)) if folders and folders[-1] else ""


def _folder_name(item: Item, index: int, part: str) -> str:
    """Return what a part of a key is called as a class, or "" if it is only a shard."""
    if not item.place:
        return part
    shard = item.file.count("/")
    stem = part.partition(".")[0]
    if index == shard:
        return stem if _WORDNET_ID.fullmatch(stem) else ""
    is_nested = index > shard and len(item.place) > 2 and names.kind_by_name(part) == ARCHIVE
    return stem if is_nested else part


def name_classes(paths: Mapping[str, Collection[str]], depth: int | None) -> dict[str, str]:
    """Return the class of each class path. `paths` has each split's.

    The class is the folder at `depth`, from 1, or with 0 all the folders together. Where that is
    not given and the paths leave several readings open, DsbError lists them.
    """
    every = sorted({path for of_split in paths.values() for path in of_split})
    whole = _without_common_ends(every, paths.get("train") or every)
    deepest = max((name.count("/") + 1 for name in whole.values()), default=0)
    readings = {
        level: {path: name.split("/")[:level][-1] for path, name in whole.items()}
        for level in range(1, deepest + 1)
    }
    readings[0] = whole
    if depth is not None:
        if depth not in readings or not every:
            raise DsbError(f"The classes' folders are {deepest} deep. Lower or drop --class-depth.")
        return readings[depth]
    possible: dict[int, dict[str, str]] = {}
    for level, reading in readings.items():
        is_new = all(_count(reading) != _count(other) for other in possible.values())
        is_repeat = reading in possible.values() or (level == 0 and not is_new)
        if _may_be_classes(reading, paths) and not is_repeat:
            possible[level] = reading
    if len(possible) > 1:
        choices = "".join(
            f"\n  --class-depth {level}: {list_classes(in_order(reading.values()))}"
            for level, reading in possible.items()
        )
        raise DsbError(printable(f"Several depths of folders may be the classes. Choose:{choices}"))
    return next(iter(possible.values()), whole)


def _count(reading: dict[str, str]) -> int:
    return len(set(reading.values()))


def _may_be_classes(reading: dict[str, str], paths: Mapping[str, Collection[str]]) -> bool:
    """Return whether there are several, the splits share some, and they are no mere index."""
    train, val = ({reading[path] for path in paths.get(split, ())} for split in ("train", "val"))
    if _count(reading) < 2 or (train and val and train.isdisjoint(val)):
        return False
    return not all(
        len(name) == 1 and f"/{name}/{name}" in f"/{path}" for path, name in reading.items()
    )


def list_classes(names: Sequence[str]) -> str:
    """Name the first few of some classes."""
    more = len(names) - _CLASSES_SHOWN
    return ", ".join(names[:_CLASSES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _without_common_ends(paths: Iterable[str], model: Iterable[str]) -> dict[str, str]:
    """Drop the first and last folders that all of `model` have, as in data/n01/images."""
    split = [path.split("/") for path in model]
    start = "".join(f"{part}/" for part in _common_start(parts[:-1] for parts in split))
    common_end = _common_start(parts[:0:-1] for parts in split)
    end = "".join(f"/{part}" for part in reversed(common_end))
    return {path: path.removeprefix(start).removesuffix(end) for path in paths}


def _common_start(lists: Iterable[list[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [column[0] for column in itertools.takewhile(lambda c: len(set(c)) == 1, columns)]


def in_order(classes: Iterable[str]) -> list[str]:
    """Return the distinct classes by name, or by number if all are numbers."""
    ordered = sorted(set(classes))
    return sorted(ordered, key=int) if all(name.isdecimal() for name in ordered) else ordered
