"""The public Dataset."""

import copy
import functools
import operator
from collections.abc import Callable
from multiprocessing import context, reduction
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch.utils.data
from PIL import Image

from ..common.errors import DsbError, require_choice
from ..common.workspace import StrPath, resolve_root
from ..store.held_file import HeldFile
from ..store.labels import class_names
from ..store.manifest import SPLITS
from ..store.source import Source, open_sources


class Dataset(torch.utils.data.Dataset[tuple[Any, int]]):
    """One split of a written source, as a map-style dataset of `(image, label)`.

    The image is the whole stored one, as an RGB PIL image. Its checksum is verified, and damage
    raises DsbError. The label is a position in `classes`, or -1 for an image that has no class.
    In a source without classes it is 0.

    A Dataset keeps reading the version of its source that it opened, even if that is written
    again or deleted, and so do its copies and a DataLoader's workers. Unpickling elsewhere opens
    the source again, and raises DsbError if it has changed.

    Args:
        source: The name of a written source.
        root: The workspace. The default is `$DSB_ROOT`, or else `./dsb-data`.
        split: "train" or "val".
        transform: A function that is given each PIL image, and returns what takes its place.

    Attributes:
        classes: The names of the source's classes. It is empty if there are none. A file from
            FFCV's own writer has no names, so its labels' numbers stand for them.
    """

    def __init__(
        self,
        source: str,
        root: StrPath | None = None,
        split: str = "train",
        transform: Callable[[Image.Image], Any] | None = None,
    ) -> None:
        require_choice("split", split, SPLITS)
        if transform is not None and not callable(transform):
            raise DsbError(f"transform must be a function of a PIL image, not {transform!r}.")
        (opened,) = open_sources(resolve_root(root), [source])
        self._split = _OpenSplit(opened, split)
        self.classes = list(self._split.classes)
        self.transform = transform

    @property
    def keys(self) -> list[str]:
        """Each image's path within its original dataset."""
        return self._split.keys

    @property
    def samples(self) -> pa.Table:
        """The split's rows of the samples table, which describe the original files."""
        return self._split.samples

    @property
    def targets(self) -> list[int]:
        """Each image's label, for which no image is read."""
        return self._split.targets

    def __len__(self) -> int:
        return len(self._split.file)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, int]:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"Index {position} is out of range for {len(self):,} images.")
        position %= len(self)
        image = self._split.file.image(position)
        label = int(self._split.labels[position])
        return (image if self.transform is None else self.transform(image)), label

    def __repr__(self) -> str:
        split = self._split
        return f"<Dataset {split.source.name!r}, {split.name}: {len(self):,} images>"


class _OpenSplit:
    """One version of a split. Its copies, in this process or another, are of that version."""

    def __init__(self, source: Source, name: str, version: str | None = None) -> None:
        self.source = source
        self.name = name
        self.version = source.version()
        if version not in (None, self.version):
            raise DsbError(
                f"{source.folder} has changed since this Dataset was made, so its copy cannot "
                "give the same images. Make a new Dataset."
            )
        self.file = source.open(name)
        self.classes = class_names(source)
        self.labels = self.file.labels() if self.classes else np.zeros(len(self.file), np.int64)

    @functools.cached_property
    def samples(self) -> pa.Table:
        self._require_table()
        return self.source.table().filter(pc.field("split") == self.name)

    @functools.cached_property
    def keys(self) -> list[str]:
        self._require_table()
        return self.source.column(self.name, "key").tolist()

    @functools.cached_property
    def targets(self) -> list[int]:
        return self.labels.tolist()

    def _require_table(self) -> None:
        if not self.source.manifest:
            raise DsbError(
                f"{self.source.folder} has no keys and no samples table, as dsb-write did not "
                "write it. Write it from the originals."
            )

    def __deepcopy__(self, _memo: dict[int, Any]) -> "_OpenSplit":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        source: Any
        # Only a process that is being started can be given open files, and not on Windows.
        if context.get_spawning_popen() and hasattr(reduction, "DupFd"):
            source = copy.copy(self.source)
            source.files = {
                name: _Call(_inherit, reduction.DupFd(file.descriptor), file.path)
                for name, file in self.source.files.items()
            }
        else:
            source = _Call(Source.at, self.source.folder)
        return _OpenSplit, (source, self.name, self.version)


class _Call:
    """Is unpickled as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _inherit(duplicate: Any, path: Path) -> HeldFile:
    """Hold a file that the parent process had open, and that may no longer be at `path`."""
    file = HeldFile(Path(f"/dev/fd/{duplicate.detach()}"))
    file.path = path
    return file
