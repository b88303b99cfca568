"""What is known of a dataset: writers/NAME.yaml, in the workspace or shipped with the package."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.files import read_yaml
from ..common.stable_names import spelled_as
from ..common.workspace import Workspace, shipped
from .recipe_keys import checked_recipe

GENERAL_LAYOUTS = (
    "a folder tree of images; tar, tar.gz and zip shards; parquet with image bytes; .beton files; "
    "or a list of URLs (TSV, CSV, parquet or SQLite)"
)


@spelled_as(
    "Recipe",
    "id title layouts get split paper variants grey_square leave_out needs_contact patients",
)
@dataclass(frozen=True)
class Recipe:
    """What a recipe's file says, in the keys that docs/datasets.md describes."""

    id: int
    title: str = ""
    layouts: str = GENERAL_LAYOUTS
    get: str = ""
    split: str | None = None
    paper: str = ""
    variants: list[dict[str, str]] = field(default_factory=list)
    grey_square: bool = False
    leave_out: str = ""
    needs_contact: bool = False
    patients: dict[str, Any] = field(default_factory=dict)

    def variant_of(self, keys: Sequence[str]) -> str | None:
        """Return the name of the first variant of the dataset that some images' keys fit."""
        for variant in self.variants:
            pattern = re.compile(variant["pattern"], re.IGNORECASE)
            distinct = {match[0] for match in map(pattern.search, keys) if match}
            if len(distinct) > int(variant.get("more_than", 0)):
                return variant["name"]
        return None


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("[!.]*.y*ml"))}


def recipe_names(root: Path | None = None) -> list[str]:
    """Return the names of the shipped recipes by their ids, and then a workspace's."""
    ours = _files(shipped("writers"))
    by_id = sorted(ours, key=lambda name: str(read_yaml(ours[name]).get("id")).zfill(10))
    return list(dict.fromkeys([*by_id, *(_files(Workspace(root).recipes) if root else ())]))


def load_recipe(name: str, root: Path | None = None) -> Recipe:
    """Return a name's recipe. A workspace's file replaces the shipped one's keys that it has.

    A name with no file gets the defaults, and its CRC-32 as its id.
    """
    content: dict[str, Any] = {"id": zlib.crc32(name.encode())}
    for folder in (shipped("writers"), *([Workspace(root).recipes] if root else [])):
        file = _files(folder).get(name)
        if file:
            content |= checked_recipe(read_yaml(file), file)
    return Recipe(**content)
