"""From what a Loader is given to stored images: names, .beton files, and folders to write once."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.files import in_turn
from ..common.workspace import StrPath, Workspace, source_names, view_name
from ..readers.splits import NO_SPLIT, shape_of, shape_of_unit, stated_split, usual_place
from ..store.held_file import HeldFile
from ..store.manifest import MANIFEST, SPLITS, Manifest
from ..store.reader import REMEDY
from ..store.source import Source, open_sources

Sources = StrPath | Iterable[StrPath]
_SUFFIX = ".beton"


@dataclass(frozen=True)
class Located:
    """Where one of a Loader's sources is stored."""

    name: str  # as a class, and as the seed of its order
    path: Path  # a source's folder, or a lone .beton file
    split: str  # the one to read

    def open(self) -> Source:
        """Open the source as it is now."""
        if not self.path.exists():
            raise DsbError(f"{self.path} is gone. Restore it, or make a new Loader.")
        return _LoneFile(self.path) if self.path.is_file() else Source.at(self.path)


class _LoneFile(Source):
    """A .beton file without a manifest. It stands for either split."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.folder = path.parent
        self.files = {path.name: HeldFile(path)}
        self.manifest = None
        self._remedy = REMEDY

    def beton_path(self, split: str) -> Path:
        return self.folder / self.name


def locate(sources: Sources, root: Path, split: str, view: str, target: str) -> list[Located]:
    """Return where each source is stored, after writing any folder of images that is not yet."""
    given = _names_and_paths(sources, root)
    names = [item for item in given if isinstance(item, str)]
    if names or not given:
        open_sources(root, [view_name(name, view) for name in source_names(names)])
    paths = [item.resolve() for item in given if isinstance(item, Path)]
    if len(set(paths)) < len(paths):
        raise DsbError("A path is listed twice. List each source once.")
    if paths and view != "plain":
        raise DsbError("view needs sources that are given by name, as `dsb views` writes them.")

    if target == "auto" and len(given) > 1:
        target = "source"
    found = [
        Located(item, Workspace(root).source(view_name(item, view)), split)
        if isinstance(item, str)
        else _at_path(item, root, split, target)
        for item in given
    ]
    return _named_apart(found, given)


def _names_and_paths(sources: Sources, root: Path) -> list[str | Path]:
    """Return names as text and the rest as paths. Text that could be either is a written name."""
    if isinstance(sources, str) and not (sources and os.path.lexists(sources)):
        sources = [part.strip() for part in sources.strip("[] ").split(",") if part.strip()]
    items: list[Any] = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    written = Workspace(root).written_sources()

    def is_path(item: Any) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike)
        return item not in written and (
            os.sep in item or item.endswith(_SUFFIX) or os.path.lexists(item)
        )

    return [Path(item).expanduser() if is_path(item) else item for item in items]


def _at_path(given: Path, root: Path, split: str, target: str) -> Located:
    """Locate a .beton file, a written source's folder, or a folder of images."""
    path = Path(os.path.abspath(given))  # noqa: PTH100, since a link keeps its own name
    is_file = path.is_file() and path.suffix == _SUFFIX
    if not (is_file or path.is_dir()):
        raise DsbError(
            f"{given} is neither a folder nor a .beton file. Check the path. For archives, tables "
            "and URLs, call `write` first, and give the Loader that name."
        )
    if not is_file and any((path / f"{one}{_SUFFIX}").exists() for one in SPLITS):
        return Located(path.name, path, split)

    own_split = _split_in_name(path)
    if own_split in SPLITS and own_split != split:
        raise DsbError(
            f"{given} is named as the {own_split} split, and split is {split!r}. Give the path of "
            f"the {split} images, or pass split={own_split!r}."
        )
    name = path.stem if is_file else path.name
    if stated_split(name) != NO_SPLIT:
        name = path.parent.name
    if not is_file:
        folder = _written_once(path, root, target, is_one_split=bool(own_split))
        return Located(name, folder, "train" if own_split else split)
    if path.stem in SPLITS and path.with_name(MANIFEST).exists():
        return Located(name, path.parent, split)
    return Located(name, path, split)


def _split_in_name(path: Path) -> str:
    """Return "train", "val" or "test" if a file or a folder is named as that split, or else ""."""
    if path.is_file():
        return shape_of(path.name)[1:]
    return usual_place(shape_of_unit(path.name, is_folder=True)).split


def _written_once(images: Path, root: Path, target: str, is_one_split: bool) -> Path:
    """Return the source that holds a folder's images. It is written again if they have changed."""
    # The writer is imported only when it is needed, since that takes a moment.
    from ..writer.request import AlreadyWritten
    from ..writer.write import write

    has_subfolders = any(path.is_dir() for path in images.glob("[!.]*"))
    classes = target == "class" or (target == "auto" and has_subfolders)
    options: dict[str, Any] = {"path": images, "root": root, "classes": classes}
    if is_one_split:
        options |= {"n_val": 0, "pool_splits": True}
    digest = hashlib.sha256(ascii((str(images.resolve()), classes, is_one_split)).encode())
    name = "_".join([*re.findall(r"\w+", images.name[:40]), digest.hexdigest()[:12]])
    folder = Workspace(root).source(name)
    with in_turn(folder.with_name(f".{name}.turn")):  # one rank writes, and the others wait
        try:
            write(name, **options)
        except AlreadyWritten:
            return folder
        except DsbError as error:
            if not folder.exists():
                error.add_note(_on_failed_write(images, classes))
                raise
            write(name, overwrite=True, **options)
    counts = Manifest.load(folder).counts
    held_out = f", and {counts['val']:,} more for split='val'" if counts["val"] else ""
    logging.getLogger("ffcv_dsbias").warning(
        f"{folder} now holds {counts['train']:,} images of {images}{held_out}."
    )
    return folder


def _on_failed_write(images: Path, classes: bool) -> str:
    note = f"The Loader was writing {images}. To set an option, call `write` and give it that name."
    return f"{note} If the images have no classes, pass target='source'." if classes else note


def _named_apart(found: list[Located], given: Sequence[str | Path]) -> list[Located]:
    """Return the sources as they are, or named as they were given if their names collide."""
    if len({one.name for one in found}) == len(found):
        return found
    if len({str(item) for item in given}) < len(given):
        raise DsbError("A name and a path are spelled alike. Give the path in full.")
    return [replace(one, name=str(item)) for one, item in zip(found, given, strict=True)]
