"""`dsb views`: one pass over a source and its masks writes all four views."""

import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from ...common.errors import DsbError
from ...common.host import in_threads
from ...common.stable_names import WORK_FORMAT
from ...common.workspace import VIEWS, Workspace, view_name
from ...config.storage import Storage
from ...images.encode import encode
from ...store.manifest import (
    MANIFEST,
    SAMPLES,
    SPLITS,
    ClassShare,
    ImageCounts,
    Manifest,
    Origin,
    Settings,
)
from ...store.reader import BetonFile
from ...store.source import Source, open_sources
from ...writer.derived.files import Made
from ...writer.derived.job import deriving, manifest_of
from . import draw
from .section import ANATOMY_FILE, Anatomy

_MAPS = ("semantic", "contours")
_MAX_SIDE = 1024  # of the views that are not maps


class Segmenter(Protocol):
    """What gives the masks of a source's images. Its `name` is shown in reports."""

    name: str

    def identity(self, source: Source) -> str:
        """Return text that changes when the source's masks would."""

    def masks(self, source: Source, split: str) -> Iterator[np.ndarray | None]:
        """Yield each image's masks in turn, or None where it has none."""


@dataclass(frozen=True)
class Views:
    """The settings of `dsb views`, and the writing of the views.

    In its methods, `plain` is the manifest of the source that the views are made from.
    """

    root: Path
    segmenter: Segmenter
    map_side: int
    corner_patch: int
    workers: int
    overwrite: bool

    def write(self, names: Sequence[str], out: Path) -> None:
        """Write the sources' views, and anatomy.json in `out`. Views already as asked are kept."""
        sources = open_sources(self.root, names)
        manifests = {source.name: self._write_source(source) for source in sources}
        out.mkdir(parents=True, exist_ok=True)
        content: Anatomy = {
            "masks": self.segmenter.name,
            "synthetic": [name for name, manifest in manifests.items() if manifest.synthetic],
            "images": {
                name: manifest.origin["view_images"] for name, manifest in manifests.items()
            },
            "shares": {name: manifest.origin["anatomy"] for name, manifest in manifests.items()},
        }
        ANATOMY_FILE.save(out, content)

    def _storage(self, plain: Manifest, view: str) -> Storage:
        if view in _MAPS:
            return Storage("raw", self.map_side, True)
        quality = plain.settings["quality"]
        side = min(plain.settings["short_side"], _MAX_SIDE)
        return Storage(quality if isinstance(quality, int) else "raw", side, True)

    def _settings(self, plain: Manifest, view: str, made_from: str) -> Settings:
        """Return the settings for a view's manifest, by which a later call knows it."""
        description = f"{view} by {self.segmenter.name}"
        if view == "cropped":
            description += f", corner patches of {self.corner_patch}"
        storage = self._storage(plain, view).settings()
        return {**plain.settings, **storage, "view": description, "made_from": made_from}

    def _write_source(self, source: Source) -> Manifest:
        """Write one source's views unless they are up to date, and return the first's manifest."""
        plain = manifest_of(source)
        made_from = f"{plain.checksums[SAMPLES]['sha256']} {self.segmenter.identity(source)}"
        settings = {view: self._settings(plain, view, made_from) for view in VIEWS}
        workspace = Workspace(self.root)
        folders = {view: workspace.source(view_name(source.name, view)) for view in VIEWS}
        written = {
            view: Manifest.load(folder)
            for view, folder in folders.items()
            if (folder / MANIFEST).exists()
        }
        stale = [view for view in written if written[view].settings != settings[view]]
        if stale and not self.overwrite:
            raise DsbError(
                f"{folders[stale[0]]} was made from other images, masks or settings. Pass "
                "--overwrite to replace it."
            )
        if len(written) == len(VIEWS) and not self.overwrite:
            print(f"The views of {source.name} are already written.", file=sys.stderr)
            return written[VIEWS[0]]
        names = {view: view_name(source.name, view) for view in VIEWS}
        with deriving(source, {names[view]: folders[view] for view in VIEWS}, True) as job:
            job.require_space(self._estimated_bytes(source), "lower --map-side")
            make = functools.partial(self._make, source, plain)
            identity = f"{WORK_FORMAT} {settings}"
            notes = job.write_images(f"views of {source.name}", identity, make)
            by_name = {names[view]: settings[view] for view in VIEWS}
            job.finish(notes, by_name, _origin(source, notes))
        return Manifest.load(folders[VIEWS[0]])

    def _estimated_bytes(self, source: Source) -> int:
        """Return the size of all of a source's views."""
        files = [source.open(split) for split in SPLITS]
        image_bytes = (len(VIEWS) - len(_MAPS)) * sum(file.size for file in files)
        map_bytes = len(_MAPS) * sum(map(len, files)) * 3 * self.map_side**2
        return image_bytes + map_bytes

    def _make(self, source: Source, plain: Manifest, split: str, first: int) -> Iterator[Made]:
        """Yield the views of a split's images, from number `first` on."""
        file = source.open(split)
        masks = self.segmenter.masks(source, split)
        tasks = zip(range(len(file)), file.labels(), masks, strict=True)
        remaining = itertools.islice(tasks, first, None)
        return in_threads(functools.partial(self._draw, plain, file), remaining, self.workers)

    def _draw(
        self, plain: Manifest, file: BetonFile, index: int, label: int, masks: np.ndarray | None
    ) -> Made:
        """Draw one image's views. The note is its classes' shares, or the reason to skip it."""
        if masks is None:
            return Made([], label, "no_mask")
        image = file.image(index).convert("L")
        if not (draw.resized(masks, *image.size) & draw.LUNGS).any():
            return Made([], label, "no_lung")
        side = self._storage(plain, "cropped").short_side
        drawn: dict[str, Image.Image] = {
            "cropped": draw.cropped(image, masks, side, self.corner_patch),
            "semantic": draw.semantic(masks, self.map_side),
            "contours": draw.contours(masks, self.map_side),
            "lung_heart": draw.lung_heart(image, masks, side),
        }
        stored = [
            encode(drawn[view].convert("RGB"), self._storage(plain, view).quality) for view in VIEWS
        ]
        return Made(stored, label, draw.shares(masks).tolist())


def _origin(source: Source, notes: list[list[float] | str]) -> Origin:
    """Return what the views' manifests add to the origin, from the notes that `_draw` made."""
    shares = [note for note in notes if not isinstance(note, str)]
    if not shares:
        raise DsbError(
            f"No lung was found in any image of {source.name}. Check that they are frontal "
            "chest X-rays, and that the masks are of the lungs."
        )
    return {
        "anatomy": _statistics(np.array(shares)),
        "view_images": ImageCounts(kept=len(shares), skipped=len(notes) - len(shares)),
    }


def _statistics(shares: np.ndarray) -> dict[str, ClassShare]:
    """Summarise, over the images, the shares of each class that any mask has."""
    low, median, high = np.quantile(shares, [0.25, 0.5, 0.75], axis=0)
    mean, deviation = shares.mean(axis=0), shares.std(axis=0)
    return {
        name: {
            "mean": float(mean[number]),
            "deviation": float(deviation[number]),
            "median": float(median[number]),
            "iqr": float(high[number] - low[number]),
        }
        for number, name in enumerate(("background", *draw.CLASSES))
        if shares[:, number].any()
    }
