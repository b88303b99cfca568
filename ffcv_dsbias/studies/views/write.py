"""`dsb views`: one pass over a source and its masks writes all four views."""

import dataclasses
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from tqdm import tqdm

from ...beton.derived import DerivedSource, Made, fill
from ...beton.manifest import MANIFEST, SAMPLES, SPLITS, Manifest
from ...beton.reader import BetonFile
from ...beton.samples import save_samples
from ...beton.source import Source, open_sources
from ...errors import DsbError
from ...host import in_threads
from ...report.anatomy import ANATOMY
from ...version import VERSION
from ...workspace import VIEWS, source_folder, view_name
from ...writing.encode import Storage, encode
from ...writing.space import require_space
from ...writing.staging import staged
from . import draw

_MAPS = ("semantic", "contours")


class Segmenter(Protocol):
    name: str

    def identity(self, source: Source) -> str: ...

    def masks(self, source: Source, split: str) -> Iterator[np.ndarray | None]:
        """For each image in turn, or None if it has none."""


@dataclass(frozen=True)
class Views:
    root: Path
    segmenter: Segmenter
    map_side: int
    corner_patch: int
    workers: int
    overwrite: bool

    def write(self, names: Sequence[str], out: Path) -> None:
        """Sources whose views are already as asked are passed over."""
        manifests = {source.name: self._of(source) for source in open_sources(self.root, names)}
        out.mkdir(parents=True, exist_ok=True)
        found = {
            "masks": self.segmenter.name,
            "synthetic": [name for name, manifest in manifests.items() if manifest.synthetic],
            "images": {name: m.origin["view_images"] for name, m in manifests.items()},
            "shares": {name: manifest.origin["anatomy"] for name, manifest in manifests.items()},
        }
        ANATOMY.save(out, found)

    def _storage(self, plain: Manifest, view: str) -> Storage:
        if view in _MAPS:
            return Storage("raw", self.map_side, True)
        quality = plain.settings["quality"]
        side = min(plain.settings["short_side"], 1024)
        return Storage(quality if isinstance(quality, int) else "raw", side, True)

    def _of(self, source: Source) -> Manifest:
        if not (plain := source.manifest):
            raise DsbError(f"{source.folder} has no manifest. Write it with dsb-write.")
        made_from = f"{plain.checksums[SAMPLES]['sha256']} {self.segmenter.identity(source)}"
        folders, settings = {}, {}
        for view in VIEWS:
            folders[view] = source_folder(self.root, view_name(source.name, view))
            patches = f", corner patches of {self.corner_patch}" * (view == "cropped")
            settings[view] = plain.settings | self._storage(plain, view).settings()
            settings[view] |= {"view": f"{view} by {self.segmenter.name}{patches}"}
            settings[view] |= {"made_from": made_from}
        written = {v: Manifest.load(f) for v, f in folders.items() if (f / MANIFEST).exists()}
        stale = [view for view in written if written[view].settings != settings[view]]
        if stale and not self.overwrite:
            raise DsbError(
                f"{folders[stale[0]]} was made from other images, masks or settings. Pass "
                "--overwrite to replace it."
            )
        if len(written) == len(VIEWS) and not self.overwrite:
            print(f"The views of {source.name} are already written.", file=sys.stderr)
            return written[VIEWS[0]]
        with ExitStack() as stack:
            outputs = {
                view: DerivedSource(stack.enter_context(staged(folder, True))[1])
                for view, folder in folders.items()
            }
            self._fill(source, plain, outputs, settings)
        return Manifest.load(folders[VIEWS[0]])

    def _make(self, source: Source, plain: Manifest, split: str, first: int) -> Iterator[Made]:
        file = source.open(split)
        items = zip(
            range(len(file)), file.labels(), self.segmenter.masks(source, split), strict=True
        )
        jobs = itertools.islice(items, first, None)
        return in_threads(functools.partial(self._draw, plain, file), jobs, self.workers)

    def _draw(
        self, plain: Manifest, file: BetonFile, index: int, label: int, masks: np.ndarray | None
    ) -> Made:
        """The note is the classes' shares, or the reason to skip the image."""
        if masks is None:
            return Made([], label, "no_mask")
        image, side = file.image(index).convert("L"), self._storage(plain, "cropped").short_side
        if not (draw.resized(masks, *image.size) & draw.LUNGS).any():
            return Made([], label, "no_lung")
        views: dict[str, Image.Image] = {
            "cropped": draw.cropped(image, masks, side, self.corner_patch),
            "semantic": draw.semantic(masks, self.map_side),
            "contours": draw.contours(masks, self.map_side),
            "lung_heart": draw.lung_heart(image, masks, side),
        }
        stored = [encode(views[v].convert("RGB"), self._storage(plain, v).quality) for v in VIEWS]
        return Made(stored, label, draw.shares(masks).tolist())

    def _fill(
        self,
        source: Source,
        plain: Manifest,
        outputs: dict[str, DerivedSource],
        settings: dict[str, dict[str, Any]],
    ) -> None:
        files = {split: source.open(split) for split in SPLITS}
        total, skips, shares = sum(map(len, files.values())), Counter[str](), []
        size = 2 * sum(file.size for file in files.values()) + total * 6 * self.map_side**2
        targets, identity, kept = list(outputs.values()), f"{VERSION} {settings}", []
        require_space(source.folder.parent, size, "lower --map-side", [t.folder for t in targets])
        with tqdm(total=total, desc=f"views of {source.name}", unit="image", mininterval=1) as bar:
            for split, file in files.items():
                make = functools.partial(self._make, source, plain, split)
                for note in fill(targets, split, len(file), identity, make):
                    bar.update()
                    kept.append(not isinstance(note, str))
                    if kept[-1]:
                        shares.append(note)
                    else:
                        skips[note] += 1
        if not shares:
            raise DsbError(
                f"No lung was found in any image of {source.name}. Check that they are frontal "
                "chest X-rays, and that the masks are of the lungs."
            )
        counts = {"kept": len(shares), "skipped": skips.total()}
        origin = plain.origin | {"anatomy": _statistics(np.array(shares)), "view_images": counts}
        table = pq.read_table(source.folder / SAMPLES).filter(kept)
        rows = {name: table[name] for name in table.column_names}
        for view, output in outputs.items():
            crcs = output.crcs.values()
            own = {"index": [i for c in crcs for i in range(len(c))], "crc": sum(crcs, [])}  # noqa: RUF017
            manifest = dataclasses.replace(
                plain,
                name=view_name(source.name, view),
                settings=settings[view],
                skips=plain.skips | skips,
                origin=origin,
            )
            output.finish(manifest, save_samples(output.folder / SAMPLES, [rows | own]))


def _statistics(shares: np.ndarray) -> dict[str, dict[str, float]]:
    """Of the classes that any mask has."""
    low, median, high = np.quantile(shares, [0.25, 0.5, 0.75], axis=0)
    columns = {"mean": shares.mean(0), "deviation": shares.std(0), "median": median}
    columns["iqr"] = high - low
    return {
        name: {key: float(values[number]) for key, values in columns.items()}
        for number, name in enumerate(("background", *draw.CLASSES))
        if shares[:, number].any()
    }
