"""What is known of a dataset: writers/NAME.yaml, in the workspace or shipped with the package."""

# ruff: noqa: RUF009 (the calls return dataclass fields)

import re
import zlib
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.files import read_yaml
from ..common.stable_names import spelled_as
from ..common.workspace import Workspace, shipped
from ..config.checkers import Bool, Int
from ..config.keys import Key, keys_in
from .recipe_checkers import Block, Blocks, FilterTexts, Pattern, Split, Words

_VARIANT = {
    "name": Key(MISSING, Words(), "The manifest calls the variant this."),
    "pattern": Key(MISSING, Pattern(), "The images' keys are searched for this."),
    "more_than": Key(0, Int(0), "The variant has more than this many distinct matches."),
}
_LISTS = {
    "train": Key(MISSING, Words(), "This file names the training images."),
    "val": Key(MISSING, Words(), "This file names the validation images."),
}
_OFFICIAL = {
    "table": Key(MISSING, Words(), "The table's name matches this glob."),
    "file": Key(MISSING, Words(), "This column names the images."),
    "filter": Key(MISSING, FilterTexts(), "An image's row must meet these conditions."),
}
_PATIENTS = {
    "table": Key(None, Words(), "The name of the dataset's table matches this glob."),
    "file": Key(None, Words(), "This column names the images."),
    "patient": Key(None, Words(), "This column gives the patients."),
    "filter": Key(None, FilterTexts(), "An image's row must meet these conditions."),
    "match": Key(None, Pattern(), "Only this part of a path is compared with the table."),
    "in_path": Key(None, Pattern("the patient"), "Its first group finds the patient in a path."),
    "lists": Key(None, Block(_LISTS), "These files give the dataset's split, if they are there."),
    "official": Key(None, Block(_OFFICIAL), "This second table must also keep the image."),
}


@spelled_as(
    "Recipe",
    "id title layouts get split paper variants grey_square leave_out needs_contact patients",
)
@dataclass(frozen=True)
class Recipe:
    """What a recipe's file says."""

    id: int = Key(
        None,
        Int(0, 10**18 - 1),
        "The .beton's label field holds this number. Unset, it is the name's CRC-32.",
    ).field()
    title: str = Key("", Words(), "`dsb-write --list` shows this title.").field()
    layouts: str = Key("", Words(), "Messages say that --path takes these layouts.").field()
    get: str = Key("", Words(), "Messages end with this sentence on where to get it.").field()
    split: str | None = Key(
        None, Split(), "Only this split of the dataset is used. Unset, all are."
    ).field()
    paper: str = Key("", Words(), "The paper used this variant of the dataset.").field()
    variants: list[dict[str, Any]] = Key(
        [], Blocks(_VARIANT), "The manifest records the first of these that the images fit."
    ).field()
    grey_square: bool = Key(False, Bool(), "Grey squares are stored, as for X-rays.").field()
    leave_out: str = Key("", Pattern(), "Paths that match this are left out.").field()
    needs_contact: bool = Key(
        False, Bool(), "Downloads from Wikimedia stop unless --user-agent gives a contact."
    ).field()
    patients: dict[str, Any] = Key(
        {}, Block(_PATIENTS), "The images are split by patient, by these rules."
    ).field()
    paper_variant: str = Key(
        "", Words(), "The paper's is the entry of `variants` with this name. Unset, it is `paper`."
    ).field(repr=False)

    def variant_of(self, keys: Sequence[str]) -> str | None:
        """Return the name of the first variant of the dataset that some images' keys fit."""
        for variant in self.variants:
            pattern = re.compile(variant["pattern"], re.IGNORECASE)
            distinct = {match[0] for match in map(pattern.search, keys) if match}
            if len(distinct) > variant.get("more_than", 0):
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
            content |= _values_in(file)
    return Recipe(**content)


def _values_in(file: Path) -> dict[str, Any]:
    content = read_yaml(file)
    try:
        return Block(keys_in(Recipe)).check(content)
    except DsbError as error:
        raise DsbError(f"In {file}, {error}") from None
