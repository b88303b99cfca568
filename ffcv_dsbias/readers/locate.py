"""From a source's name to its files."""

import dataclasses
import itertools
import os
import zlib
from collections import deque
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.files import read_yaml
from ..common.workspace import StrPath, Workspace
from ..download.network import Network
from . import names
from .containers import describe_layouts
from .contents import Contents
from .items import Columns, LeftOut, Limits
from .patients import Patients
from .places.in_memory import InMemory
from .places.local import FILE, FolderEntry, Local
from .places.paths import is_remote, open_location
from .recipe import Recipe, load_recipe
from .splits import shape_of_unit, usual_place
from .walk import Walk

_FILES_AT_ONCE = 10_000


def how_to_get(name: str, recipe: Recipe) -> str:
    """Return the sentences that say which layouts a dataset may have, and where to get it."""
    layouts = recipe.layouts or describe_layouts()
    if not recipe.title:
        return f"A source may be {layouts}."
    return f"For {name}, --path takes {layouts}. {recipe.get}".strip()


def choose_path(root: Path, name: str, path: StrPath | None) -> tuple[str, str]:
    """Return where to look for a source, and the words that say why there.

    It is `path`, else where ROOT/sources.yaml says, else ROOT/raw/NAME.
    """
    if path == "":
        raise DsbError("--path is empty. Give the folder that holds the images.")
    if path is not None:
        return os.fspath(path), "given by --path"
    listing = Workspace(root).paths_file
    paths = read_yaml(listing) if listing.is_file() else {}
    if name not in paths:
        default = Workspace(root).originals / name
        return str(default), f"as neither --path nor {listing} gives another place"
    listed = paths[name]
    if not isinstance(listed, str) or not listed:
        raise DsbError(f"{listing} must give one path for {name}, as in `{name}: /data/x`.")
    if not is_remote(listed):
        listed = str(root / Path(listed).expanduser())
    return listed, f"given by {listing}"


def _find(root: Path, name: str, path: StrPath | None, recipe: Recipe, network: Network) -> Local:
    where, why = choose_path(root, name, path)
    location = open_location(where, Workspace(root).our_folders(), network)
    if location is None:
        raise DsbError(
            f"Looked for the images of {name} in {where} ({why}), but it does not exist. "
            + how_to_get(name, recipe)
        )
    return location


def _refuse_the_workspace_itself(location: Local, root: Path) -> None:
    """Refuse to sample the workspace, where the user's games/ would be taken for ours."""
    if location.remote or Path(location.base).resolve() != root.resolve():
        return
    ours = {folder.name for folder in Workspace(root).our_folders()}
    if any(not key or key.partition("/")[0] in ours for key, _ in location.roots):
        raise DsbError(
            f"{root} is both the source and the workspace, so your folders cannot be told from "
            f"ours. Give the workspace a folder of its own, such as --root {root / 'dsb-data'}."
        )


def splits_above(location: Local, name: str) -> list[FolderEntry]:
    """Return a source's folders in the splits, as in train/NAME and val/NAME, or none.

    The first trains and the second validates, which is the test split's where there is no other.
    """
    if location.roots != [("", True)] or location.base.startswith("http"):
        return []
    folders: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for key, kind in location.entries(""):
        split = kind != FILE and usual_place(shape_of_unit(key, is_folder=True)).split
        if split and location.is_folder(f"{key}/{name}"):
            folders[split].append(f"{key}/{name}")
    if not folders["train"] or not (folders["val"] or folders["test"]):
        return []
    for keys in folders.values():
        if len(keys) > 1:
            raise DsbError(
                f"In {location.base}, {' and '.join(sorted(keys))} name the same split. Join "
                "them, or rename the one that is not to be used."
            )
    return [(key, True) for keys in folders.values() for key in keys]


def is_dataset(path: object) -> bool:
    """Return whether what was given for a path is an object that holds images."""
    return path is not None and not isinstance(path, str | os.PathLike)


def open_source(
    root: Path,
    name: str,
    path: StrPath | Any | None,
    table: StrPath | None,
    columns: Columns,
    limits: Limits,
    classes: bool = False,
    network: Network = Network(),
) -> Contents:
    """Find a source's files and read its tables of patients. No image is listed yet."""
    recipe = load_recipe(name, root)
    if is_dataset(path):
        if table or recipe.patients or columns.file or columns.patient:
            raise DsbError(
                f"A dataset's images have no file names, so no table can give {name} its patients. "
                "Give the folder of the files, or drop the table and use a name with no recipe."
            )
        return Contents(InMemory(path), recipe, limits, columns, classes=classes)
    location = _find(root, name, path, recipe, network)
    own_splits = [] if classes else splits_above(location, name)
    keeps_split = bool(own_splits)
    location.roots = own_splits or location.roots
    _refuse_the_workspace_itself(location, root)
    patients = None
    if table or (recipe.patients and not keeps_split):
        patients = Patients(location, recipe, os.fspath(table) if table else None, columns)
    elif columns.file or columns.patient:
        raise DsbError("--file-column and --patient-column need --table, the file that has them.")
    listings = Workspace(root).listings
    return Contents(
        location, recipe, limits, columns, patients, keeps_split, classes, listings=listings
    )


def open_all_images(
    root: Path,
    name: str,
    path: StrPath | Any | None,
    table: StrPath | None,
    columns: Columns,
    limits: Limits,
    network: Network,
) -> Contents:
    """Find a source's files, of which every image counts, or every one in a given table."""
    recipe = load_recipe(name, root)
    location = InMemory(path) if is_dataset(path) else _find(root, name, path, recipe, network)
    _refuse_the_workspace_itself(location, root)
    patients = None
    if table or columns.file or columns.patient:
        patients = open_source(root, name, path, table, columns, limits, network=network).patients
    listings = Workspace(root).listings
    contents = Contents(location, Recipe(recipe.id), limits, columns, patients, listings=listings)
    return dataclasses.replace(contents, keeps_companions=True, pools_splits=True, ungrouped=True)


def stamp_of_files(
    root: Path, name: str, place: str, classes: bool, network: Network
) -> int | None:
    """Return a number that changes with the images and shards at a place, or None if it is gone."""
    location = open_location(place, Workspace(root).our_folders(), network)
    if location is None:
        return None
    if not classes:
        location.roots = splits_above(location, name) or location.roots
    walk = Walk(location)
    stamp = 0
    listings = deque([walk.roots()])
    while listings:
        entries = (entry for entry in listings.popleft() if not isinstance(entry, LeftOut))
        while batch := list(itertools.islice(entries, _FILES_AT_ONCE)):
            listings.extend(walk.entries(key) for key, is_folder in sorted(batch) if is_folder)
            files = [key for key, is_folder in batch if not is_folder and _may_hold_images(key)]
            location.look_up(files)
            stamp += sum(zlib.crc32(os.fsencode(f"{key} {location.stamp(key)}")) for key in files)
    return stamp


def _may_hold_images(key: str) -> bool:
    """Return whether a file is of a kind that is read, or has no suffix, as DICOM often has not."""
    kind = names.kind_by_name(key)
    return kind != names.SIDECAR and (kind != names.UNKNOWN or not names.suffix_of(key))


def path_among_several(path: str | None, name: str, has_classes: bool) -> str | None:
    """Return one source's path, where one --path is given for several.

    That holds a folder for each source, either at its top or in each of its splits.
    """
    if not path:
        return path
    location = open_location(path)
    if location and splits_above(location, name):
        if has_classes:
            raise DsbError(
                f"With classes, {path} would be read whole, and not only its folders of {name}. "
                f"Write each source alone, as with --path '{path.rstrip('/')}/*/{name}'."
            )
        return path
    return f"{path.rstrip('/')}/{name}"
