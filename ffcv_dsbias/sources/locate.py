"""From a source's name to its files."""

import os
from pathlib import Path

from ..errors import DsbError
from ..files import read_yaml
from ..workspace import StrPath
from .contents import Contents
from .items import Columns, Limits
from .location import Local, is_remote, open_location
from .patients import Patients
from .recipe import Recipe, load_recipe


def how_to_get(name: str, recipe: Recipe) -> str:
    return f"For {name}, --path takes {recipe.layouts}. {recipe.get}".strip()


def _find(root: Path, name: str, path: StrPath | None, recipe: Recipe) -> Local:
    """Look at `path`, else where ROOT/sources.yaml says, else in ROOT/raw/NAME."""
    listing = root / "sources.yaml"
    if path is not None:
        if path == "":
            raise DsbError("--path is empty. Give the folder that holds the images.")
        found, origin = os.fspath(path), "given by --path"
    elif listing.is_file() and name in (listed := read_yaml(listing)):
        if not isinstance(found := listed[name], str) or not found:
            raise DsbError(f"{listing} must give one path for {name}, as in `{name}: /data/x`.")
        found = found if is_remote(found) else str(root / Path(found).expanduser())
        origin = f"given by {listing}"
    else:
        found = str(root / "raw" / name)
        origin = f"as neither --path nor {listing} gives another place"
    # The workspace may lie inside the source, and these hold pictures that we made.
    location = open_location(
        found, [root / made for made in ("beton", "sheets", "demo", "runs", "audits", "anatomy")]
    )
    if location is None:
        raise DsbError(
            f"Looked for the images of {name} in {found} ({origin}), but it does not exist. "
            + how_to_get(name, recipe)
        )
    return location


def has_papers_layout(location: Local, name: str) -> bool:
    whole = location.roots == [("", True)] and not location.base.startswith("http")
    return whole and all(location.is_folder(f"{split}/{name}") for split in ("train", "val"))


def open_source(
    root: Path,
    name: str,
    path: StrPath | None,
    table: StrPath | None,
    columns: Columns,
    limits: Limits,
    classes: bool = False,
) -> Contents:
    recipe = load_recipe(name)
    location = _find(root, name, path, recipe)
    if keeps_split := not classes and has_papers_layout(location, name):
        location.roots = [(f"train/{name}", True), (f"val/{name}", True)]
    patients = None
    if table or (recipe.patients and not keeps_split):
        patients = Patients(location, recipe, os.fspath(table) if table else None, columns)
    elif columns.file or columns.patient:
        raise DsbError("--file-column and --patient-column need --table, the file that has them.")
    return Contents(location, recipe, limits, columns, patients, keeps_split, classes)


def path_among_several(path: str | None, name: str) -> str | None:
    """One --path for several sources holds the paper's layout, or a folder for each."""
    location = None if path is None else open_location(path)
    if location is None or has_papers_layout(location, name):
        return path
    return f"{str(path).rstrip('/')}/{name}"
