"""From a source's name to its images and its id."""

import zlib
from pathlib import Path

from ..errors import DsbError
from ..files import read_yaml
from ..workspace import StrPath, shipped
from .folder import Folder


def source_id(name: str) -> int:
    """The id in the source's recipe, else the CRC-32 of its name."""
    recipe = shipped("writers") / f"{name}.yaml"
    return int(read_yaml(recipe)["id"]) if recipe.is_file() else zlib.crc32(name.encode())


def find_images(root: Path, name: str, path: StrPath | None) -> Folder:
    """Look at `path`, else where ROOT/sources.yaml says, else in ROOT/raw/NAME."""
    listing = root / "sources.yaml"
    if path is not None:
        if path == "":
            raise DsbError("--path is empty. Give the folder that holds the images.")
        found, origin = Path(path).expanduser(), "given by --path"
    elif listing.is_file() and name in (listed := read_yaml(listing)):
        if not isinstance(listed[name], str) or not listed[name]:
            raise DsbError(f"{listing} must give one path for {name}, as in `{name}: /data/x`.")
        found, origin = root / Path(listed[name]).expanduser(), f"given by {listing}"
    else:
        found, origin = root / "raw" / name, f"as neither --path nor {listing} gives another place"
    if not found.is_dir():
        problem = "it is not a folder" if found.exists() else "it does not exist"
        raise DsbError(
            f"Looked for the images of {name} in {found} ({origin}), but {problem}. "
            "Pass --path with a folder of image files, nested in any way."
        )
    # The workspace may lie inside the source, and these hold pictures that we made.
    return Folder(found, left_out=[root / "sheets", root / "demo"])
