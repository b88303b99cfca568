"""manifest.json: how a source was written, and the checksums of its files."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ..common.errors import DamagedFileError
from ..common.files import read_json, write_json
from .caveats import describe_caveats

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DICOM_HEADERS = "DICOM"  # the `patient_table` of patients who are named by their files
SAMPLES = "samples.parquet"
SPLITS = ("train", "val")
FILES = ("train.beton", "val.beton", SAMPLES, MANIFEST)
PIXEL_SETTINGS = ("quality", "short_side", "subsampling")
"""The settings that leave a trace in the pixels, and that every manifest has."""


class Settings(TypedDict, total=False):
    """How a source's images were stored and drawn."""

    quality: int | str
    short_side: int
    grey_square: bool
    subsampling: str | None
    restart_interval: int | None
    as_encoded: bool  # which holds for a manifest that lacks this
    processing: dict[str, Any]  # any further options that changed the pixels
    seed: int
    classes: bool
    n: int | None
    n_val: int
    # Of a view or a derived source.
    view: str
    made_from: str
    function: str
    # Of a blend set.
    alphas: tuple[float, ...]
    normalise: bool
    sources: list[str]


class FileChecksums(TypedDict):
    """What a file is verified by."""

    bytes: int
    sha256: str
    index_crc: NotRequired[int]  # of a .beton


class ShardsUsed(TypedDict):
    """How many of the shards were read."""

    used: int
    of: int


class HostLoss(TypedDict):
    """What a download lost on one host."""

    host: str
    tried: int
    written: int
    reasons: dict[str, int]


class Repeat(TypedDict):
    """A stored image of which copies were skipped."""

    key: str
    sha256: str
    copies_skipped: int


class Likeness(TypedDict):
    """How the images of another source's sample were found again."""

    name: str
    found_by: dict[str, int]
    stored_otherwise: int


class ClassShare(TypedDict):
    """The share of an image that one anatomical class covers, over a source's images."""

    mean: float
    deviation: float
    median: float
    iqr: float


class ImageCounts(TypedDict):
    """How many of a source's images have views, and how many have no mask or no lung."""

    kept: int
    skipped: int


class Origin(TypedDict, total=False):
    """What was found among a source's originals. A blend set has none, nor have the oldest."""

    layouts: list[str]
    variant: str | None
    split_by: str
    shards: ShardsUsed | None
    left_out: dict[str, int]
    rows_without_file: int
    passed_over: dict[str, int]
    examples: dict[str, list[str]]
    hosts: list[HostLoss]
    patient_table: str | None
    patient_span: int  # the `id_span` of the patients' own ids
    top_repeats: list[Repeat]
    grey_levels: list[int]
    caveats: dict[str, int]  # the images of each kind in `caveats.py`
    warnings: list[str]
    like: Likeness
    # Of a view or a derived source.
    anatomy: dict[str, ClassShare]
    view_images: ImageCounts
    derived_from: list[dict[str, str]]


class Kind(enum.Flag):
    """How a source was made. It keeps the kinds of a source that it was made from."""

    SAMPLED = 0
    """From image files, and in none of the other ways."""
    BLEND = enum.auto()
    VIEW = enum.auto()
    DERIVED = enum.auto()


def view_of(settings: Mapping[str, Any]) -> str:
    """Return how images were made from another source's, or "" if they are originals."""
    return settings.get("view") or ""


def pixel_marks(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return all the settings that leave a trace in the pixels, and so must agree in a run."""
    return {
        **{name: settings.get(name) for name in (*PIXEL_SETTINGS, "grey_square")},
        **settings.get("processing", {}),
        "view": view_of(settings) or None,
    }


@dataclass(frozen=True)
class Manifest:
    """The content of a source's manifest.json. docs/formats.md describes the fields."""

    name: str
    label_kind: str
    label: int
    synthetic: bool
    settings: Settings
    counts: dict[str, int]  # by split, and `found`, `not_drawn` and `stored_raw`
    skips: dict[str, int]  # by reason
    checksums: dict[str, FileChecksums]  # by file
    origin: Origin = dataclasses.field(default_factory=lambda: Origin())
    classes: list[str] = dataclasses.field(default_factory=list)

    @property
    def view(self) -> str:
        """How the images were derived from another source's, or "" if they are originals."""
        return view_of(self.settings)

    @property
    def caveats(self) -> list[str]:
        """The sentences that any result on this source comes with."""
        return describe_caveats(self.name, self.origin.get("caveats", {}))

    @functools.cached_property
    def kind(self) -> Kind:
        """How the source was made. No entry states this, so it is told here, and only here."""
        kind = Kind.BLEND if "alphas" in self.settings else Kind.SAMPLED
        if "function" in self.settings:
            return kind | Kind.DERIVED
        return kind | Kind.VIEW if self.view else kind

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
