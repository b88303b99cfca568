"""Decides what a Loader's targets stand for: each image's source, or its class."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..common.errors import DsbError
from ..readers.classes import in_order
from ..store.labels import class_names, match_names
from ..store.reader import BetonFile
from ..store.source import Source

TARGETS = ("auto", "source", "class")


def read_targets(
    target: str, sources: Sequence[Source], files: Mapping[str, BetonFile]
) -> tuple[list[str], np.ndarray | None]:
    """Return the classes, and the class of each image of the files, or None if that is its file."""
    if target == "source" or (target == "auto" and len(sources) > 1):
        return list(files), None
    own_classes = [class_names(source) for source in sources]
    if target == "auto" and not own_classes[0]:
        return list(files), None
    classes, renamings = _pooled(own_classes)
    number_of = {name: number for number, name in enumerate(classes)}
    labels = []
    for (name, file), renamed in zip(files.items(), renamings, strict=True):
        if not renamed or (own_labels := file.labels()).min(initial=0) < 0:
            raise DsbError(
                f"{name} has images without a class. Write it with `dsb-write --classes`, or pass "
                "target='source'."
            )
        labels.append(np.array([number_of[name] for name in renamed])[own_labels])
    return classes, np.concatenate(labels)


def _pooled(own_classes: Sequence[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Return the classes of all the sources, and what each source's own are called among them."""
    pooled: set[str] = set()
    renamings = []
    for names in own_classes:
        matches = match_names(names, pooled)
        renamings.append([matches.get(name, name) for name in names])
        pooled.update(renamings[-1])
    first = own_classes[0]
    return (first if len(pooled) == len(first) else in_order(pooled)), renamings
