"""Which stored images make up each class of a run. Nothing here needs torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..beton.reader import BetonFile
from ..beton.source import Source, fingerprint, open_sources, settings_mismatch
from ..errors import DsbError
from .config import Config
from .selection import selected


def open_run_sources(config: Config) -> list[Source]:
    sources = open_sources(Path(str(config.data.root)), config.data.stored)
    if not config.data.allow_mixed_settings and (mismatch := settings_mismatch(sources)):
        raise DsbError(
            f"{mismatch}\nWrite them again with the same --quality and --short-side, "
            "or pass --data.allow_mixed_settings true."
        )
    return sources


class Classes:
    """One split of a run. Each of `files` holds just the images of one class."""

    def __init__(self, sources: Sequence[Source], split: str, config: Config) -> None:
        data, self.split = config.data, split
        self._sources = dict(zip(data.classes, list(sources) * (data.pseudo or 1), strict=True))
        whole = {source.name: source.open(split) for source in sources}
        written = sum(map(len, whole.values()))
        if data.drop_duplicates or data.match:
            kept = selected(sources, split, data.drop_duplicates, data.match)
            whole = {name: whole[name].subset(own) for name, own in zip(whole, kept, strict=True)}
        self.left_out = written - sum(map(len, whole.values()))
        self.files: dict[str, BetonFile] = {}
        for number, (name, source) in enumerate(self._sources.items()):
            file = whole[source.name]
            if data.pseudo:  # a file is in random order, so any fixed deal is a random one
                file = file.subset(slice(number, None, data.pseudo))
            if split == "train" and data.n is not None:
                if len(file) < data.n:
                    raise DsbError(
                        f"data.n is {data.n:,}, but {file.path} has only {len(file):,} images"
                        f"{' that are not left out' if self.left_out else ''}"
                        f"{' for each pseudo-dataset' if data.pseudo else ''}. Lower it, or write "
                        f"{source.name} again with `dsb-write --n {data.n * (data.pseudo or 1)} "
                        "--overwrite`."
                    )
                file = file.subset(slice(data.n))
            file.require_images(name)
            self.files[name] = file

    def source_of(self, name: str) -> Source:
        return self._sources[name]

    def fingerprints(self) -> dict[str, str]:
        return {f"{name}/{self.split}": fingerprint(file) for name, file in self.files.items()}

    def column(self, column: str) -> np.ndarray:
        """Of the samples tables, class after class. It is None for a source that has no table."""
        parts = []
        for name, file in self.files.items():
            source = self._sources[name]
            known = source.column(self.split, column)[file.numbers] if source.manifest else None
            parts.append(np.full(len(file), None) if known is None else known)
        return np.concatenate(parts)

    def describe(self) -> dict[str, Any]:
        """What a comparison with the paper needs to know of the training split."""
        manifests = [source.manifest for source in self._sources.values() if source.manifest]
        return {
            "synthetic": any(manifest.synthetic for manifest in manifests),
            "train_images": {name: len(file) for name, file in self.files.items()},
            "variants": {m.name: m.origin["variant"] for m in manifests if m.origin.get("variant")},
        }
