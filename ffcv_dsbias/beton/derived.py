"""Writes a source whose images are made from other ones, so that nothing has to be sampled."""

import dataclasses
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .digest import checksums_of
from .manifest import SAMPLES, SPLITS, Manifest
from .stored import RAW, StoredImage
from .writer import BetonWriter


class DerivedSource:
    """Each split is written in turn, then the samples table, and then the manifest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.crcs: dict[str, list[int]] = {split: [] for split in SPLITS}
        self._checksums: dict[str, dict[str, Any]] = {}
        self._raw = 0

    @contextmanager
    def split(self, name: str, capacity: int) -> Iterator[None]:
        path, self._split = self.folder / f"{name}.beton", name
        with path.open("wb") as file:
            self._writer = BetonWriter(file, capacity)
            yield
            index_crc = self._writer.finish()
        self._checksums[path.name] = {**checksums_of(path), "index_crc": index_crc}

    def add(self, image: StoredImage, label: int) -> None:
        self._writer.add(image, label)
        self.crcs[self._split].append(zlib.crc32(image.data))
        self._raw += image.mode == RAW

    def finish(self, manifest: Manifest, table_checksums: dict[str, Any]) -> None:
        """The manifest gets its counts and checksums here."""
        counts = {split: len(crcs) for split, crcs in self.crcs.items()}
        dataclasses.replace(
            manifest,
            counts={**manifest.counts, **counts, "stored_raw": self._raw},
            checksums={**self._checksums, SAMPLES: table_checksums},
        ).save(self.folder)
