"""Which of a dataset's own splits an image belongs to, as far as its path says.

A word such as "train" may name a split or a class, and one path cannot tell which. So each path
is reduced to its `Shape`, a scan counts the shapes, and `read_layout` decides for all of them at
once. The words and their separators are those of Hugging Face's `datasets`.
"""

import functools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..common.stable_names import spelled_as
from . import names
from .containers import CONTAINERS

NO_SPLIT = "none"
"""The split of an image that lies outside the splits which the other images are in."""

SPLIT_COLUMNS = ("split", "set", "subset", "partition")
PATHS = "paths"
COLUMN = "column"

_FEWEST_HELD_OUT = 0.05  # as a share, for a folder that has no training split beside it
_WORDS = {
    "train": "train training",
    "val": "validation validate valid dev val",
    "test": "test testing eval evaluation",
}
_SPLIT_OF_WORD = {word: split for split, words in _WORDS.items() for word in words.split()}
_WORD = f"({'|'.join(_SPLIT_OF_WORD)})"
_IN_NAME = re.compile(rf"(?:^|[-._ 0-9]){_WORD}(?=[-._ 0-9]|$)")
_WHOLE_NAME = re.compile(rf"(?:image_data_|partial-)?{_WORD}(?:_images|set|-part\d+)?")
_BEFORE_A_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")

# A hint is "", or one of these and a split.
_SURE = "!"  # in the name of a shard, or of something of ImageNet's
_WHOLE = "="  # a folder's whole name
_PARTIAL = "~"  # a word in a folder's or an image's name

Shape = str
"""The hints of a path's parts, joined by slashes: "=train//" for train/cat/1.jpg."""


@spelled_as("Place", "split part")
class Place(NamedTuple):
    """A split, or "" for none, and the index of the part of a path that names it, or -1."""

    split: str = ""
    part: int = -1


def stated_split(cell: object) -> str:
    """Return the split that a cell in a column of splits names, or NO_SPLIT."""
    return _SPLIT_OF_WORD.get(str(cell).strip().lower(), NO_SPLIT)


def shape_of(key: str, file: str = "") -> Shape:
    """Return the shape of an image's key. `file` is the container that holds it, if any."""
    folder, slash, name = key.rpartition("/")
    if not slash:
        return _file_hint(name)
    shard = file.count("/") if file and file != key else -1
    return f"{_folder_hints(folder, shard)}/{_file_hint(name)}"


def shape_of_unit(key: str, is_folder: bool) -> Shape:
    """Return the shape of an image that would lie right inside a folder or a container."""
    return shape_of(f"{key}/", "" if is_folder else key)


@functools.lru_cache(4096)
def _folder_hints(folder: str, shard: int) -> str:
    """Return the hints of some folders, of which the one with the index `shard` is a file."""
    parts = folder.split("/")
    return "/".join(_folder_hint(part, index == shard) for index, part in enumerate(parts))


def _folder_hint(name: str, is_shard: bool) -> str:
    container = CONTAINERS.get(names.kind_by_name(name.lower()))
    if not container and not is_shard:  # TestImages is read as test_images
        name = _BEFORE_A_CAPITAL.sub("_", name)
    name = name.lower()
    if is_shard and container and not container.name_gives_split:
        return ""
    whole = _WHOLE_NAME.fullmatch(name.partition(".")[0] if container else name)
    match = whole or _IN_NAME.search(name)
    if not match:
        return ""
    is_numbered_shard = container is not None and re.search(r"\d\d", name) is not None
    if is_shard or is_numbered_shard or name.startswith("ilsvrc"):
        return _SURE + _SPLIT_OF_WORD[match[1]]
    return (_WHOLE if whole else _PARTIAL) + _SPLIT_OF_WORD[match[1]]


def _file_hint(name: str) -> str:
    name = name.lower()
    match = _IN_NAME.search(name)
    if not match:
        return ""
    return (_SURE if name.startswith("ilsvrc") else _PARTIAL) + _SPLIT_OF_WORD[match[1]]


@functools.lru_cache(4096)
def usual_place(shape: Shape) -> Place:
    """Return the outermost split that a path names clearly."""
    for part, hint in enumerate(shape.split("/")):
        if hint.startswith((_SURE, _WHOLE)):
            return Place(hint[1:], part)
    return Place()


def is_sure(shape: Shape) -> bool:
    """Return whether a shape's usual split is named in a way that no class is."""
    return shape.split("/")[usual_place(shape).part].startswith(_SURE)


@spelled_as("Layout", "places classes_first any_extension draws_val")
@dataclass(frozen=True)
class Layout:
    """How a source's paths are read, where that is not the usual way.

    Attributes:
        places: The place of each shape that does not have its `usual_place`.
        classes_first: Whether the classes hold the splits, as in cat/train/1.jpg.
        any_extension: Whether a table's a.jpg also stands for a.png.
        draws_val: Whether validation is drawn from the training split, as there is no other.
        companion_words: The words that mark masks and thumbnails in a path, between spaces.
        reads_arrays: Whether .npy and .npz files are read, as nothing else holds an image.
        follows: PATHS or COLUMN, whichever gives the dataset's own splits, or "". Paths that
            also name classes, or of which a recipe takes one split, need no such finding.
        validates: The split among those that becomes validation, or "" to draw one.
    """

    places: dict[Shape, Place] = field(default_factory=dict)
    classes_first: bool = False
    any_extension: bool = False
    draws_val: bool = False
    companion_words: str = ""
    reads_arrays: bool = False
    follows: str = ""
    validates: str = ""

    def place_of(self, shape: Shape) -> Place:
        """Return the place of the images of a shape."""
        return self.places.get(shape) or usual_place(shape)


def own_splits(stated: Counter[str], in_paths: Counter[str], classes: bool) -> tuple[str, str]:
    """Return a layout's `follows` and `validates`.

    Args:
        stated: The number of images that a table's column puts into each split.
        in_paths: The same by their paths, with "" for those that name none.
        classes: Whether a model is to learn classes, for which a test split is kept back.
    """
    held_out = ["val"] if classes else ["val", "test"]
    if stated["train"] and len(stated) > 1:
        return COLUMN, next((split for split in held_out if stated[split]), "")
    validates = next((split for split in held_out if in_paths[split]), "")
    is_large = in_paths[validates] >= _FEWEST_HELD_OUT * in_paths.total()
    if validates and (in_paths["train"] or (in_paths[""] and is_large)):
        return PATHS, validates
    return "", ""


def read_layout(census: Mapping[Shape, int], wanted: str | None, classes: bool) -> Layout:
    """Decide what the hints in a source's paths mean.

    Args:
        census: The number of images of each shape.
        wanted: The only split that the source takes, if there is one.
        classes: Whether folders also name classes.
    """
    places = _assign(census, 0, classes, bool(wanted))
    named = {place.split for place in places.values()}
    outside = Place()
    if (wanted or "train") in named and (wanted or classes):
        outside = Place(NO_SPLIT)
    elif classes and "val" in named:
        outside = Place("train")
    depths = {(place.part > 0, shape.count("/") - place.part) for shape, place in places.items()}
    places = {shape: places.get(shape, outside) for shape in census}
    return Layout(
        {shape: place for shape, place in places.items() if place != usual_place(shape)},
        classes_first=classes and depths == {(True, 1)},
    )


def _assign(
    census: Mapping[Shape, int], part: int, classes: bool, takes_one: bool
) -> dict[Shape, Place]:
    """Return the places of the shapes that name a split at `part` or deeper. Outer names win."""
    deep_enough = {shape: count for shape, count in census.items() if shape.count("/") >= part}
    if not deep_enough:
        return {}
    places: dict[Shape, Place] = {}
    for are_files in (False, True):
        alike = {s: n for s, n in deep_enough.items() if (s.count("/") == part) == are_files}
        level = _Level(alike, part, classes, takes_one)
        places |= {s: Place(hint[1:], part) for s, hint in level.hints.items() if level.means(s)}
    rest = {shape: count for shape, count in deep_enough.items() if shape not in places}
    sizes = Counter[str]()
    for shape, place in places.items():
        sizes[place.split] += census[shape]
    if len(sizes) == 1 and sizes.total() > 9 * sum(rest.values()):
        # The whole dataset may lie in a folder called "test", and have its splits inside that.
        inner = _assign(deep_enough, part + 1, classes, takes_one)
        if len({place.split for place in inner.values()}) > 1:
            return inner
    return places | _assign(rest, part + 1, classes, takes_one)


class _Level:
    """The folders, or the files, at one depth of a source."""

    def __init__(
        self, census: Mapping[Shape, int], part: int, classes: bool, takes_one: bool
    ) -> None:
        """`takes_one` says that a recipe takes one split, into which no stray may come."""
        self._takes_one = takes_one
        self._part = part
        self._classes = classes
        self.hints = {shape: hint for shape in census if (hint := shape.split("/")[part])}
        self._splits = {hint[1:] for hint in self.hints.values()}
        self._share = sum(census[shape] for shape in self.hints) / max(sum(census.values()), 1)
        self._hold_only_images = all(shape.count("/") == part + 1 for shape in self.hints)

    def means(self, shape: Shape) -> bool:
        """Return whether a shape's hint at this depth names its split."""
        strength, split = self.hints[shape][0], self.hints[shape][1:]
        several = len(self._splits) > 1
        if shape.count("/") == self._part:  # an image's own name
            are_most = self._share >= 0.5
            return (are_most or self._takes_one) if strength == _SURE else (are_most and several)
        if split == "train" and self._share < 0.5 and (strength == _PARTIAL or not several):
            return False  # one class among many, such as bullet_train
        if strength == _SURE:
            return True
        if self._hold_only_images and self._share < 0.9:  # like the classes beside them
            return not self._classes and strength == _WHOLE and split != "train"
        if strength == _WHOLE:
            return True
        beside_the_rest = split != "train" and not self._hold_only_images and self._share < 1
        return beside_the_rest or (several and self._share >= 1 / 3)


def ignored_shapes(census: Mapping[Shape, int], layout: Layout) -> list[Shape]:
    """Return the shapes with a split's name that does not count, though a user might expect it to.

    Ignoring the "train" in bullet_train is harmless, and a few images may be called anything.
    """
    harmless = ("", f"{_PARTIAL}train")
    unplaced = {shape: shape.split("/") for shape in census if layout.place_of(shape).part < 0}
    by_folder = [s for s, hints in unplaced.items() if any(h not in harmless for h in hints[:-1])]
    by_name = [shape for shape, hints in unplaced.items() if hints[-1] not in harmless]
    are_many = 20 * sum(census[shape] for shape in by_name) > sum(census.values())
    return by_folder + by_name if are_many else by_folder
