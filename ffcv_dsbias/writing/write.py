"""`write`: sample a source into ROOT/beton/NAME."""

import dataclasses
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..beton import layout
from ..beton.manifest import SAMPLES, SPLITS, Manifest
from ..beton.samples import SamplesWriter
from ..beton.writer import BetonWriter, sha256_of
from ..errors import DsbError, require_int
from ..host import worker_count
from ..sources.folder import Folder
from ..sources.locate import find_images, source_id
from ..workspace import StrPath, resolve_root, source_folder
from .draw import Draw, Sample
from .encode import Encoder, Storage
from .ranking import Ranking
from .staging import staged

_MOST_VALIDATION = 10_000
SYNTHETIC_MARKER = ".synthetic"
"""A file of this name in a source's folder marks its images, and results from them, as made up."""


def write(
    source: str,
    *,
    path: StrPath | None = None,
    root: StrPath | None = None,
    n: int | None = None,
    n_val: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    quality: int | str = 90,
    short_side: int = 500,
    overwrite: bool = False,
) -> Path:
    """Sample a source's images into .beton files, and return the folder that holds them.

    The arguments are those of `dsb-write`. Bad input raises DsbError and changes nothing.
    """
    workspace = resolve_root(root)
    folder = source_folder(workspace, source)
    storage = Storage.parse(quality, short_side)
    seed, workers = require_int("--seed", seed, 0), worker_count(workers)
    n = None if n is None else require_int("--n", n, 1)
    n_val = None if n_val is None else require_int("--n-val", n_val, 0)
    images = find_images(workspace, source, path)
    label = source_id(source)

    with staged(folder, overwrite) as partial, ExitStack() as stack:
        ranking = _rank(images, seed, n, n_val)
        wanted = _split_sizes(images, len(ranking), n, n_val)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"PIL\.")  # odd files are counted instead
        encoder = stack.enter_context(closing(Encoder(storage, partial)))
        pool = ThreadPoolExecutor(workers, thread_name_prefix="dsb-write")
        stack.callback(pool.shutdown, cancel_futures=True)
        draw = Draw(images, ranking, encoder, pool, window=8 * workers + 48)
        progress = stack.enter_context(tqdm(total=sum(wanted.values()), desc=source, unit="image"))

        output = _Output(partial, label, progress)
        for split in ("val", "train"):  # validation first, so that it does not depend on n
            output.store(split, draw.take(split, wanted[split]), wanted[split])
        usable = sum(output.counts[split] for split in SPLITS)
        if usable < wanted["val"] + (n or 1):
            raise _too_few(images, usable, n, wanted["val"], draw.skips)
        progress.total = usable
        progress.close()

        Manifest(
            name=source,
            label_kind="source",
            label=label,
            synthetic=(images.path / SYNTHETIC_MARKER).exists(),
            settings={**storage.settings(), "seed": seed, "n": n, "n_val": wanted["val"]},
            counts={**output.counts, "found": len(ranking)},
            skips=dict(sorted(draw.skips.items())),
            checksums=output.finish(),
        ).save(partial)
    return folder


def _rank(images: Folder, seed: int, n: int | None, n_val: int | None) -> Ranking:
    def scan() -> Iterable[str]:
        return tqdm(images.keys(), desc="listing", unit="image", delay=2, leave=False)

    # With a tenth to spare, replacing bad images seldom needs a second scan.
    return Ranking(scan, seed, None if n is None else max(n, n_val or 0) * 11 // 10 + 1000)


def _split_sizes(images: Folder, found: int, n: int | None, n_val: int | None) -> dict[str, int]:
    if n_val is None:
        n_val = min(max(n // 5 if n else found // 6, 1), _MOST_VALIDATION)
    if found < n_val + (n or 1):
        raise _too_few(images, found, n, n_val, Counter())
    return {"train": n or found - n_val, "val": n_val}


def _too_few(
    images: Folder, count: int, n: int | None, n_val: int, skips: Counter[str]
) -> DsbError:
    if not count and not skips:
        return DsbError(
            f"{images.path} has 0 images. Point --path at a folder of image files; "
            "archives and tables are not read, so unpack them first."
        )
    reasons = ", ".join(f"{number} {reason}" for reason, number in sorted(skips.items()))
    held = f"{count} usable images (skipped: {reasons})" if skips else f"{count} images"
    return DsbError(
        f"{images.path} has only {held}, and {n_val + (n or 1)} are needed: "
        f"{n or 'at least 1'} for training and {n_val} for validation. "
        "Lower --n or --n-val, or add images."
        + (" Convert unsupported files to PNG first." if skips["unsupported"] else "")
    )


class _Output:
    """The two .beton files and the samples table."""

    def __init__(self, folder: Path, label: int, progress: tqdm) -> None:
        self.counts = dict.fromkeys([*SPLITS, "stored_raw"], 0)
        self._folder, self._label, self._progress = folder, label, progress
        self._table = SamplesWriter()
        self._index_crcs: dict[str, int] = {}

    def store(self, split: str, samples: Iterable[Sample], capacity: int) -> None:
        path = self._folder / f"{split}.beton"
        with path.open("wb") as file:
            beton = BetonWriter(file, capacity)
            for sample in samples:
                self._table.add(_row(split, beton.count, sample))
                beton.add(sample.stored, self._label)
                self.counts["stored_raw"] += sample.stored.mode == layout.RAW
                self._progress.update()
            self._index_crcs[path.name] = beton.finish()
        self.counts[split] = beton.count

    def finish(self) -> dict[str, dict[str, Any]]:
        """Save the table, and return each file's checksums."""
        self._table.save(self._folder / SAMPLES)
        checksums: dict[str, dict[str, Any]] = {}
        for name in ("train.beton", "val.beton", SAMPLES):
            path = self._folder / name
            checksums[name] = {"bytes": path.stat().st_size, "sha256": sha256_of(path)}
            if name in self._index_crcs:
                checksums[name]["index_crc"] = self._index_crcs[name]
        return checksums


def _row(split: str, index: int, sample: Sample) -> dict[str, Any]:
    return {
        "split": split,
        "index": index,
        "key": os.fsencode(sample.key).decode(errors="backslashreplace"),
        "sha256": sample.sha256.hex(),
        **dataclasses.asdict(sample.original),
        "bytes": sample.original_bytes,
        "group": None,
        "crc": sample.crc,
    }
