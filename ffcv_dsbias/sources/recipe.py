"""What is known of a dataset: writers/NAME.yaml."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..files import read_yaml
from ..workspace import shipped

GENERAL_LAYOUTS = (
    "a folder tree of images; tar, tar.gz and zip shards; parquet with image bytes; .beton files; "
    "or a list of URLs (TSV, CSV, parquet or SQLite)"
)


@dataclass(frozen=True)
class Recipe:
    """docs/datasets.md describes the keys. A name with no file gets the defaults."""

    id: int
    title: str = ""
    layouts: str = GENERAL_LAYOUTS
    get: str = ""
    split: str | None = None
    paper: str = ""
    variants: list[dict[str, str]] = field(default_factory=list)
    grey_square: bool = False
    patients: dict[str, Any] = field(default_factory=dict)

    def variant_of(self, keys: Sequence[str]) -> str | None:
        for variant in self.variants:
            pattern = re.compile(variant["pattern"], re.IGNORECASE)
            distinct = {found[0] for found in map(pattern.search, keys) if found}
            if len(distinct) > int(variant.get("more_than", 0)):
                return variant["name"]
        return None


def recipe_names() -> list[str]:
    names = (path.stem for path in shipped("writers").glob("*.yaml"))
    return sorted(names, key=lambda name: load_recipe(name).id)


def load_recipe(name: str) -> Recipe:
    if name not in {path.stem for path in shipped("writers").glob("*.yaml")}:
        return Recipe(zlib.crc32(name.encode()))
    content = read_yaml(shipped("writers") / f"{name}.yaml")
    typed = {"id": int(content["id"]), "grey_square": content.get("grey_square") == "true"}
    return Recipe(**{**content, **typed})
