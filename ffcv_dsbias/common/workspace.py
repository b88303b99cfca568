"""Where things lie: the user's workspace, and the YAML files that ship with the package."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .errors import DsbError

PACKAGE_FOLDER = Path(sys.modules["ffcv_dsbias"].__path__[0])
StrPath = str | os.PathLike[str]
OUTPUT_MARKER = ".dsb-output"
"""A file of this name marks a folder of pictures that we drew, which is never sampled."""
VIEWS = ("cropped", "semantic", "contours", "lung_heart")


def resolve_root(root: StrPath | None) -> Path:
    """Return the workspace's absolute path: `root`, else $DSB_ROOT, else ./dsb-data."""
    return Path(root or os.environ.get("DSB_ROOT") or "dsb-data").expanduser().absolute()


@dataclass(frozen=True)
class _Place:
    """A row of the workspace's table. On a workspace it reads as a path."""

    name: str
    is_ours: bool = True

    def __get__(self, workspace: "Workspace | None", _: type) -> Path:
        return workspace.root / self.name if workspace else Path(self.name)


@dataclass(frozen=True)
class Workspace:
    """The folder that holds written sources and results, with the one table of what lies in it."""

    root: Path

    # What the user puts there.
    originals = _Place("raw", is_ours=False)
    recipes = _Place("writers", is_ours=False)
    paths_file = _Place("sources.yaml", is_ours=False)
    # What we write.
    sources = _Place("beton")
    runs = _Place("runs")
    comparisons = _Place("comparisons")
    audits = _Place("audits")
    repairs = _Place("repairs")
    anatomy = _Place("anatomy")
    games = _Place("games")
    reports = _Place("reports")
    sheets = _Place("sheets")
    demo = _Place("demo")
    slurm_logs = _Place("slurm")
    # Our caches.
    listings = _Place("listings")
    features = _Place("features")
    masks = _Place("masks")

    def our_folders(self) -> list[Path]:
        """Return the folders that we write. They are never sampled, even inside a source."""
        places = [place for place in vars(Workspace).values() if isinstance(place, _Place)]
        return [self.root / place.name for place in places if place.is_ours]

    def source(self, name: str) -> Path:
        """Return the folder that holds a written source."""
        return self.sources / check_name(name)

    def written_sources(self) -> set[str]:
        """Return the names of the sources that are written."""
        return {path.parent.name for path in self.sources.glob("[!.]*/*.beton")}


def view_name(source: str, view: str) -> str:
    """Return the name of the source that holds an X-ray view. The plain view is `source`."""
    return f"{source}.{view}" if view in VIEWS else source


def check_name(name: str) -> str:
    """Return `name` if it can be a folder's name and an item of a comma-separated list."""
    if not isinstance(name, str) or not re.fullmatch(r"\w([\w.+-]{0,98}[\w+-])?", name):
        raise DsbError(
            f"{name!r} cannot name a source. Use up to 100 letters, digits and _ . + -, "
            "starting with a letter or digit; separate several names with commas."
        )
    return name


def source_names(sources: str | Iterable[str]) -> tuple[str, ...]:
    """Return the checked names in a list, or in a string such as "a,b,c"."""
    if isinstance(sources, str):
        sources = [name.strip() for name in sources.strip("[] ").split(",") if name.strip()]
    names = tuple(check_name(name) for name in sources)
    if not names:
        raise DsbError("No sources are given. Name some, as in yfcc,cc,datacomp.")
    for name in names:
        if names.count(name) > 1:
            raise DsbError(f"The source {name} is listed twice. List each source once.")
    return names


def shipped(folder: str) -> Path:
    """Return the folder of shipped YAML files that is called `writers` or `train`.

    It is inside the package when that is installed, and beside it in a checkout.
    """
    installed = PACKAGE_FOLDER / f"shipped_{folder}"
    return installed if installed.is_dir() else PACKAGE_FOLDER.parent / folder
