"""manifest.json: how a source was written, and the checksums of its files."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.errors import DamagedFileError
from ..common.files import read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SAMPLES = "samples.parquet"
SPLITS = ("train", "val")
FILES = ("train.beton", "val.beton", SAMPLES, MANIFEST)
PIXEL_SETTINGS = ("quality", "short_side", "subsampling")
"""The settings that leave a trace in the pixels, and so must agree between a run's sources."""


@dataclass(frozen=True)
class Manifest:
    """The content of a source's manifest.json. docs/formats.md describes the fields."""

    name: str
    label_kind: str
    label: int
    synthetic: bool
    settings: dict[str, Any]
    counts: dict[str, int]
    skips: dict[str, int]
    checksums: dict[str, dict[str, Any]]
    origin: dict[str, Any] = dataclasses.field(default_factory=dict)
    classes: list[str] = dataclasses.field(default_factory=list)

    @property
    def view(self) -> str:
        """How the images were derived from another source's, or "" if they are originals."""
        return self.settings.get("view") or ""

    def save(self, folder: Path) -> None:
        """Write the manifest into a source's folder."""
        write_json(
            folder / MANIFEST, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        )

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        """Read the manifest in a source's folder. A missing entry raises DamagedFileError."""
        path = folder / MANIFEST
        content = read_json(path, FORMAT_VERSION)
        content = {"origin": {}, "classes": [], **content}
        required: list[tuple[str, ...]] = [(field.name,) for field in dataclasses.fields(cls)]
        required += [("settings", key) for key in PIXEL_SETTINGS]
        required += [("counts", split) for split in SPLITS]
        required += [("checksums", f"{split}.beton", "index_crc") for split in SPLITS]
        required += [("checksums", name, "sha256") for name in FILES if name != MANIFEST]
        for keys in required:
            node: Any = content
            for key in keys:
                if not isinstance(node, dict) or key not in node:
                    raise DamagedFileError(
                        f"{path} lacks {'/'.join(keys)}. Restore it from a copy, "
                        "or write the source again with `dsb-write --overwrite`."
                    )
                node = node[key]
        return cls(**{field.name: content[field.name] for field in dataclasses.fields(cls)})
