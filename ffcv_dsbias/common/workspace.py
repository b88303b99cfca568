"""Where things lie: the user's workspace, and the YAML files that ship with the package."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from .errors import DsbError

PACKAGE_FOLDER = Path(sys.modules["ffcv_dsbias"].__path__[0])
StrPath = str | os.PathLike[str]
VIEWS = ("cropped", "semantic", "contours", "lung_heart")


def resolve_root(root: StrPath | None) -> Path:
    """Return the workspace's absolute path: `root`, else $DSB_ROOT, else ./dsb-data."""
    return Path(root or os.environ.get("DSB_ROOT") or "dsb-data").expanduser().absolute()


def source_folder(root: Path, name: str) -> Path:
    """Return the folder that holds a written source."""
    return root / "beton" / check_name(name)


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
