"""The source whose sample is to be written again."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import DsbError
from ...readers.items import Limits
from ...store.manifest import MANIFEST, SAMPLES, SPLITS, Kind, Manifest
from ...store.samples import damaged_table
from ...store.source import Source
from ..assemble.table import LABEL


class Template:
    """A source's manifest and samples table. Its .beton files need not be there.

    Attributes:
        folder: Where it lies.
        manifest: Its manifest.
        samples: Its samples table, with the training split's rows first.
    """

    def __init__(self, folder: Path) -> None:
        for name in (MANIFEST, SAMPLES):
            if not (folder / name).is_file():
                raise DsbError(
                    f"{folder} has no {name}. --like takes a folder that holds a written source's "
                    f"{MANIFEST} and {SAMPLES}."
                )
        self.folder = folder
        self._source = Source.at(folder)
        assert self._source.manifest
        self.manifest: Manifest = self._source.manifest
        if self.manifest.kind is not Kind.SAMPLED or not self.manifest.origin:
            raise DsbError(
                f"{folder} was made from another source, and not from image files. Write that "
                "one with --like, and then make this one from it again."
            )
        if self._source.files[SAMPLES].sha256() != self.manifest.checksums[SAMPLES]["sha256"]:
            raise damaged_table(folder / SAMPLES, f"it is not the one that {MANIFEST} describes")
        self.samples: pa.Table = self._source.table()

    @property
    def identity(self) -> str:
        """A digest of the sample and its settings."""
        return self._source.version()

    @property
    def guesses_labels(self) -> bool:
        """Whether nothing but the keys says which class each image is of."""
        is_recorded = LABEL.name in self.samples.column_names
        has_files = all(map(self._source.has_split, SPLITS))
        return bool(self.manifest.classes) and not is_recorded and not has_files

    def widened(self, limits: Limits) -> Limits:
        """Return limits that all of its originals are within."""
        samples = self.samples
        pixels = samples["width"].to_numpy().astype(np.int64) * samples["height"].to_numpy()
        most_bytes = max(limits.bytes, int(samples["bytes"].to_numpy().max()))
        return Limits(most_bytes, max(limits.pixels, int(pixels.max())))

    def by_split(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Divide an array with a value for each row."""
        n_train = self.manifest.counts["train"]
        return {"train": values[:n_train], "val": values[n_train:]}

    def labels(self) -> np.ndarray:
        """Return each row's label, as the .beton files hold it."""
        classes = self.manifest.classes
        if not classes:
            return np.full(len(self.samples), self.manifest.label)
        if self.guesses_labels:
            return self._labels_in_keys()
        if LABEL.name in self.samples.column_names:
            return pc.index_in(self.samples[LABEL.name], pa.array(classes)).to_numpy()
        return np.concatenate([self._source.open(split).labels() for split in SPLITS])

    def _labels_in_keys(self) -> np.ndarray:
        """Read the labels from the images' folders, for a table that the first release wrote."""
        numbers = {name: number for number, name in enumerate(self.manifest.classes)}
        labels = []
        for key in self.samples["key"].to_pylist():
            folders = reversed(key.split("/")[:-1])
            names = (name for folder in folders for name in (folder, folder.partition(".")[0]))
            label = next((numbers[name] for name in names if name in numbers), None)
            if label is None:
                raise self.lacks_labels()
            labels.append(label)
        return np.array(labels)

    def lacks_labels(self) -> DsbError:
        """Return the error for a table from which the images' classes cannot be told."""
        return DsbError(
            f"{self.folder / SAMPLES} does not record its images' classes, and their keys do not "
            "give them. Ask its owner to run `dsb-write --like` beside its .beton files, which "
            "writes a table that does."
        )
