"""What a scan's counts say of a source's splits and classes, and what had to be assumed."""

import dataclasses
import statistics
from collections import Counter

from ...common.errors import DsbError, printable
from ...readers.classes import in_order, list_classes, name_classes
from ...readers.containers import ARRAYS, CONTAINERS
from ...readers.contents import Contents
from ...readers.items import EITHER_SPLIT
from ...readers.patients import SHARES_A_ROW
from ...readers.splits import COLUMN, PATHS, Layout, ignored_shapes, own_splits, read_layout
from .companions import companion_words
from .progress import Progress, by_split

_AFTER_MATCHING = ("no_patient", "no_class", "not_in_lists", "other_split", "no_split")
_STRAY_FACTOR = 10  # a class of one image, where the usual one has this many, may be a stray


def layout_of(contents: Contents, progress: Progress) -> Layout:
    """Return the layout by which a source should be read, now that all its paths are known."""
    layout = Layout()
    follows, validates = _own_splits(contents, progress)
    if contents.reads_splits or follows == PATHS:
        layout = read_layout(progress.shapes, contents.only_split, contents.classes)
    left_out = progress.left_out
    words = progress.layout.companion_words
    if not words and not contents.keeps_companions:
        words = " ".join(companion_words(contents, progress.namesakes))
    has_arrays = any(progress.suffixes[f".{suffix}"] for suffix in CONTAINERS[ARRAYS].suffixes)
    matched = progress.found or left_out["filtered"] or left_out["no_patient"]
    no_name_matches = bool(left_out["not_in_table"] and not matched)
    lacks_val = contents.may_draw_val and set(progress.found) == {"train"}
    return dataclasses.replace(
        layout,
        any_extension=progress.layout.any_extension or no_name_matches,
        draws_val=progress.layout.draws_val or lacks_val,
        companion_words=words,
        reads_arrays=progress.layout.reads_arrays or (has_arrays and not progress.shapes),
        follows=follows,
        validates=validates,
    )


def _own_splits(contents: Contents, progress: Progress) -> tuple[str, str]:
    """Return a layout's `follows` and `validates`."""
    earlier = progress.layout
    if earlier.follows == COLUMN or contents.pools_splits:
        return earlier.follows, earlier.validates
    is_open = not contents.reads_splits and (earlier.follows or progress.found[EITHER_SPLIT])
    in_paths = splits_in_paths(contents, progress) if is_open else Counter[str]()
    return own_splits(progress.stated, in_paths, contents.classes)


def splits_found(contents: Contents, progress: Progress) -> Counter[str]:
    """Return the number of listed images in each of the dataset's splits, and in none."""
    if progress.layout.follows == COLUMN:
        return progress.stated
    is_fixed = set(progress.found) - {EITHER_SPLIT}
    if is_fixed and not (contents.classes or progress.layout.follows):  # by its lists
        return progress.found
    return splits_in_paths(contents, progress)


def splits_in_paths(contents: Contents, progress: Progress) -> Counter[str]:
    """Return the number of listed images whose paths name each split."""
    layout = read_layout(progress.shapes, contents.only_split, contents.classes)
    splits = Counter[str]()
    for shape, count in progress.shapes.items():
        splits[layout.place_of(shape).split] += count
    return splits


def split_warnings(contents: Contents, progress: Progress) -> list[str]:
    """Return what was assumed about the splits."""
    if contents.pools_splits or not (contents.reads_splits or progress.layout.follows):
        return []
    warnings = []
    layout = progress.layout
    if progress.left_out["no_split"]:
        warnings.append(
            "Images that lie outside the dataset's splits are left out: "
            f"{progress.left_out['no_split']:,}, such as {progress.examples['no_split'][0]}."
        )
    if any(place == ("train", -1) for place in layout.places.values()):
        warnings.append("The images outside the validation split are taken for training.")
    ignored = [progress.examples[shape][0] for shape in ignored_shapes(progress.shapes, layout)]
    if ignored:
        warnings.append(
            f"The path {min(ignored)} has a word for a split, which is taken for a part of a name, "
            "as the paths beside it suggest. If it is a split, put the splits into folders called "
            "train, val and test."
        )
    if layout.draws_val and splits_found(contents, progress)["val"]:
        warnings.append(
            "All of the dataset's validation images are left out, so validation is drawn from its "
            "training split."
        )
    if contents.classes and not layout.draws_val and set(progress.found) == {"train"}:
        unsorted = splits_found(contents, progress)["val"]
        lack = "The dataset has no validation split"
        if unsorted:
            lack = f"The dataset's {unsorted:,} validation images have no class, or are left out"
        warnings.append(f"{lack}. --n-val draws a validation split from its training split.")
    return warnings


def rows_without_file(contents: Contents, progress: Progress) -> int:
    """Return how many of the rows that a table's filters keep have matched no file.

    Raises DsbError if several files match one row, as some may then get another's patient.
    """
    if not contents.patients or not contents.patients.kept_rows:
        return 0
    left_out = progress.left_out
    matched = progress.found.total() + sum(left_out[reason] for reason in _AFTER_MATCHING)
    # Tasks do not see each other's matches, but the counts may still show them.
    if left_out[SHARES_A_ROW] or progress.found.total() > contents.patients.kept_rows:
        shown = "".join(f", as {pair} do" for pair in progress.examples.get(SHARES_A_ROW, [])[:1])
        raise DsbError(
            f"Several files match one row of the table{printable(shown)}. Put the folders into the "
            "table's paths, or point --path at the images that it describes."
        )
    return max(contents.patients.kept_rows - matched, 0)


def table_warnings(progress: Progress) -> list[str]:
    """Return what was assumed about a table."""
    if progress.layout.any_extension and progress.found:
        return ["The table names the images with another extension, which is ignored."]
    return []


class Classes:
    """The classes of all the images that a scan found.

    Attributes:
        of_path: The class that each class path stands for.
        sizes: For each split, the number of images of each class.
        warnings: What was assumed.
    """

    def __init__(self, progress: Progress, depth: int | None, are_needed: bool) -> None:
        """Unless they `are_needed`, nothing is refused or assumed: a class is its whole path."""
        self.warnings: list[str] = []
        paths = by_split(progress.class_paths)
        self.of_path = name_classes(paths, depth if are_needed or not paths else 0)
        self.sizes = by_split(progress.labels)
        for split, counts in paths.items():
            for path, count in counts.items():
                self.sizes.setdefault(split, Counter())[self.of_path[path]] += count
        if are_needed:
            self._compare_splits()
            self._look_for_strays()

    @property
    def names(self) -> list[str]:
        """All the classes, in order."""
        return in_order(name for counts in self.sizes.values() for name in counts)

    def _compare_splits(self) -> None:
        train, val = (set(self.sizes.get(split, ())) for split in ("train", "val"))
        if not train or val <= train:
            return
        if not val & train:
            raise DsbError(
                f"The validation images' classes ({list_classes(in_order(val))}) are none of the "
                f"training images' ({list_classes(in_order(train))}). Sort them into folders of "
                "the same names, give --label-column, or point --path at the training split alone."
            )
        only_val = list_classes(in_order(val - train))
        self.warnings.append(f"Some classes have no training images: {only_val}.")

    def _look_for_strays(self) -> None:
        totals = sum(self.sizes.values(), Counter[str]())
        single = in_order(name for name, count in totals.items() if count == 1)
        if single and statistics.median(totals.values()) >= _STRAY_FACTOR:
            self.warnings.append(
                f"Some classes have only one image: {list_classes(single)}. If they are strays, "
                "move them out of the source."
            )


def describe_found(name: str, contents: Contents, progress: Progress, classes: list[str]) -> str:
    """Return a line on the images, splits and classes that a scan found."""
    parts = [f"{name}: found {progress.found.total():,} images"]
    splits = splits_found(contents, progress)
    if set(splits) - {EITHER_SPLIT}:
        parts.append(f"the dataset's splits: {_list_splits(splits)}")
    if classes:
        parts.append(f"{len(classes):,} classes: {list_classes(classes)}")
    return printable("; ".join(parts))


def _list_splits(splits: Counter[str]) -> str:
    named = [f"{splits[split]:,} {split}" for split in ("train", "val", "test") if splits[split]]
    others = splits.total() - sum(splits[split] for split in ("train", "val", "test"))
    return ", ".join([*named, f"{others:,} in none"] if others else named)
