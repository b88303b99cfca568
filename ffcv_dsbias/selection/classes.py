"""Which stored images make up each class of a run."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..common.errors import DsbError, did_you_mean, say_once
from ..config.loading import changed
from ..config.schema import Config
from ..runs.backbone_runs import backbone_fingerprint
from ..runs.identity import changed_data
from ..runs.result import TrainingData
from ..runs.run_folder import RunRecord
from ..store.reader import BetonFile
from ..store.source import Source, fingerprint, open_sources, settings_mismatch
from .subsets import selected

_MOST_FITTED = 30_000  # so that a probe on extracted features takes minutes, unless data.n is set
_MOST_HELD_OUT = 20_000
_HELD_OUT_ONE_IN = 5


def open_run_sources(config: Config) -> list[Source]:
    """Open the sources of `data.stored`, and refuse them if they were stored differently."""
    sources = open_sources(config.data.workspace, config.data.stored)
    mismatch = None if config.data.allow_mixed_settings else settings_mismatch(sources)
    if mismatch:
        raise DsbError(
            f"{mismatch}\nWrite them again with the same --quality and --short-side, "
            "or pass --data.allow_mixed_settings true."
        )
    return sources


class Classes:
    """One split of a run. A class is a source, a random part of one, or a label within one.

    Attributes:
        split: "train" or "val".
        files: For each class, a subset of a file that holds just its images.
        held_out: For a probe's training split, the images on which its head is chosen.
        left_out: The number of images that data.drop_duplicates and data.match took away.
    """

    def __init__(self, sources: Sequence[Source], split: str, config: Config) -> None:
        """Choose the images. `sources` are those of `data.stored`."""
        data = config.data
        self.split = split
        self.config = config
        self._backbone = backbone_fingerprint(config) if split == "train" else {}
        files = [source.open(split) for source in sources]
        written = sum(map(len, files))
        if data.drop_duplicates or data.match:
            kept = selected(sources, split, data.drop_duplicates, data.match)
            files = [file.subset(rows) for file, rows in zip(files, kept, strict=True)]
        self.left_out = written - sum(map(len, files))

        validates_pool = split == "val" and bool(data.pool)
        names: Sequence[str] = data.classes
        if validates_pool:
            names = list(dict.fromkeys([*data.sources, *(data.pool or ())]))
        owners = sources if len(sources) > 1 else list(sources) * len(names)
        self._sources = dict(zip(names, owners, strict=False))
        self.files = self._files_by_class(names, files)
        self.held_out: dict[str, BetonFile] = {}
        if split == "train" and config.objective.spec.frozen_backbone:
            self._hold_out()
        for name, file in self.files.items():
            file.require_images(name)
        if validates_pool:
            self.files = {name: self.files[name] for name in data.pool or ()}

    def source_of(self, name: str) -> Source:
        """Return the source that a class's images come from."""
        return self._sources[name]

    def fingerprints(self) -> dict[str, str]:
        """Return a fingerprint for each class's images, and with training for the backbone."""
        images = {f"{name}/{self.split}": fingerprint(file) for name, file in self.files.items()}
        return images | self._backbone

    def column(self, column: str) -> np.ndarray:
        """Return a column of the samples tables, class after class, with None where none is."""
        read = functools.cache(lambda source: source.column(self.split, column))
        parts = []
        for name, file in self.files.items():
            source = self._sources[name]
            if source.manifest:
                parts.append(read(source)[file.numbers])
            else:
                parts.append(np.full(len(file), None))
        return np.concatenate(parts)

    def describe(self) -> TrainingData:
        """Return what a comparison with the paper needs to know of the training split."""
        manifests = [source.manifest for source in self._sources.values() if source.manifest]
        return {
            "synthetic": any(manifest.synthetic for manifest in manifests),
            "train_images": {
                name: len(file) + len(self.held_out.get(name, ()))
                for name, file in self.files.items()
            },
            "variants": {
                manifest.name: variant
                for manifest in manifests
                if (variant := manifest.origin.get("variant"))
            },
            "caveats": {
                manifest.name: caveats
                for manifest in manifests
                if (caveats := manifest.origin.get("caveats"))
            },
        }

    def _files_by_class(self, names: Sequence[str], files: list[BetonFile]) -> dict[str, BetonFile]:
        data = self.config.data
        wanted = self._wanted_of_each(files)
        if data.labels:
            source = self._sources[names[0]]
            file = self._first(files[0], source, wanted or self._most_fitted(files[:1]))
            return dict(zip(names, _split_by_label(file, source, names), strict=True))
        if data.pseudo:  # a file is in random order, so any fixed deal is a random one
            files = [files[0].subset(slice(i, None, data.pseudo)) for i in range(data.pseudo)]
        most = self._most_fitted(files) if wanted is None else None
        return {
            name: self._first(file, self._sources[name], wanted).subset(slice(most))
            for name, file in zip(names, files, strict=False)
        }

    def _wanted_of_each(self, files: Sequence[BetonFile]) -> int | None:
        """Return how many images each class must have, or None to take all."""
        data = self.config.data
        if self.split != "train":
            return None
        if data.pool:  # as many images in all, whether from one source or from several
            return (data.n or min(map(len, files))) // len(data.sources)
        return data.n

    def _most_fitted(self, files: Sequence[BetonFile]) -> int | None:
        """Return the limit on each file for an objective that holds all its features at once."""
        most = _MOST_FITTED // len(files)
        is_limited = self.split == "train" and not self.config.objective.spec.takes_steps
        if not is_limited or max(map(len, files)) <= most:
            return None
        say_once(f"The probe is fitted on the first {most:,} images of a source. data.n sets that.")
        return most

    def _first(self, file: BetonFile, source: Source, n: int | None) -> BetonFile:
        """Return a file's first `n` images, which it must have, or with None all of them."""
        if n is None or len(file) >= n:
            return file.subset(slice(n))
        pseudo = self.config.data.pseudo
        remaining = " that are not left out" if self.left_out else ""
        for_each = " for each pseudo-dataset" if pseudo else ""
        raise DsbError(
            f"data.n is {n:,}, but {file.path} has only {len(file):,} images{remaining}{for_each}. "
            f"Lower it, or write {source.name} again with "
            f"`dsb-write --n {n * (pseudo or 1)} --overwrite`."
        )

    def _hold_out(self) -> None:
        most = _MOST_HELD_OUT // len(self.files)
        for name, file in self.files.items():
            count = max(min(len(file) // _HELD_OUT_ONE_IN, most), 1)
            self.held_out[name] = file.subset(slice(-count, None))
            self.files[name] = file.subset(slice(-count))


def reopened(record: RunRecord, split: str, root: Path | None) -> Classes:
    """Return a split of an earlier run, or raise DsbError if its images are gone or have changed.

    `root` is the workspace, if it has moved since the run.
    """
    config = changed(record.config, {"data.root": str(root or record.config.data.root)})
    data = config.data
    sources = [Source(data.workspace, name) for name in data.stored]
    if not all(source.has_split(split) for source in sources):
        raise DsbError(f"The run's sources are not in {data.root}. Give --root.")
    classes = Classes(sources, split, config)
    changes = changed_data(record.fingerprints, classes.fingerprints())
    if changes:
        raise DsbError(
            f"Since this run, {' and '.join(changes)}. Give the --root that it was trained on, or "
            "write the sources as they were."
        )
    return classes


def _split_by_label(file: BetonFile, source: Source, names: Sequence[str]) -> list[BetonFile]:
    known = source.manifest.classes if source.manifest else []
    numbers = {name: number for number, name in enumerate(known)}
    for name in names:
        if name not in numbers:
            raise DsbError(
                f"{source.name} has no class {name!r}.{did_you_mean(name, known)} Unset "
                "data.labels, or write it with `dsb-write --classes`."
            )
    labels = file.labels()
    return [file.subset(np.flatnonzero(labels == numbers[name])) for name in names]
