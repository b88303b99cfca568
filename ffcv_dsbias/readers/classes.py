"""Classes that are named by folders."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from . import names
from .containers import ARCHIVE
from .items import Item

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


def name_classes(paths: Mapping[str, Collection[str]]) -> tuple[dict[str, str], list[str]]:
    """Return the class of each class path, and what was assumed.

    `paths` has each split's. A class is the innermost folder, unless several share its name.
    """
    every = sorted({path for of_split in paths.values() for path in of_split})
    by_leaf = {path: _leaf(path) for path in every}
    namesakes: dict[str, list[str]] = defaultdict(list)
    for of_split in paths.values():
        sizes = Counter(map(_leaf, of_split))
        for path in sorted(of_split):
            if sizes[_leaf(path)] > 1:
                namesakes[_leaf(path)].append(path)
    if not namesakes:
        return by_leaf, []
    first, second, *_ = namesakes[min(namesakes)]
    shared = f"Different folders share a name, as {first} and {second} do."
    leaves = set(by_leaf.values())
    one_depth = len({path.count("/") for path in every}) == 1
    if one_depth and len(leaves) > 1 and 2 * len(namesakes) > len(leaves):
        return by_leaf, [f"{shared} They are taken for one class. If they are not, rename them."]
    nested = _without_common_ends(every, paths.get("train") or every)
    return nested, [f"{shared} They are taken for different classes, named by their paths."]


def _leaf(path: str) -> str:
    return path.rpartition("/")[2]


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
