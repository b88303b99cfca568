"""Datasets, arrays and lists of files, which a study samples anew at each call."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import DsbError
from ...common.workspace import Workspace
from ...config.storage import Storage
from ...readers.places.in_memory import InMemory
from ...store.source import Source
from ...writer.for_studies import write_up_to

_NAME = "images"


def sample_of(given: Any, root: Path, n: int | None, storage: Storage) -> tuple[Source, list[str]]:
    """Store up to `n` of an object's images. Also return what to call the image of each key.

    That is its file's path if the object lists files, and else its index.
    """
    from torch.utils.data import Subset

    dataset = given
    if isinstance(given, Iterator | Set):  # as a glob is, whose order is a matter of chance
        dataset = sorted(given, key=str)
    elif getattr(given, "ndim", 0) == 1:
        dataset = list(given)
    files = _files_of(dataset)
    if files is not None:
        dataset = [(file, Path(file).parent.name) for file in files]
    InMemory(dataset)  # which refuses what cannot be indexed
    indices = sorted(np.random.default_rng(0).permutation(len(dataset))[:n].tolist())
    chosen = (
        dataset.select(indices) if hasattr(dataset, "cast_column") else Subset(dataset, indices)
    )
    Workspace(root).features.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=Workspace(root).features, ignore_cleanup_errors=True
    ) as at:
        try:
            write_up_to(_NAME, chosen, Path(at), None, storage)
        except DsbError:  # its labels may be no classes, and any other fault comes again
            write_up_to(_NAME, chosen, Path(at), None, storage, classes=False)
        source = Source(Path(at), _NAME)  # which holds its files open
    if files is None:
        return source, list(map(str, indices))
    return source, [files[index] for index in indices]


def _files_of(dataset: Any) -> list[str] | None:
    """Return the whole paths that a list holds, or None if it is no list of paths."""
    items: Iterable[Any] = dataset if isinstance(dataset, list | tuple) else [None]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return list(dict.fromkeys(str(Path(item).expanduser().absolute()) for item in items))
