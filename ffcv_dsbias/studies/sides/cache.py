"""ROOT/features: what has been computed of stored images, kept so that it is computed once."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from ...common.feature_cache import cached_features
from ...common.host import allowed_cores, in_threads
from ...common.progress import tqdm
from ...common.workspace import Workspace
from ...store.reader import BetonFile
from ...store.source import fingerprint
from .inputs import Side

FORMAT_VERSION = 2
"""Raise it whenever the code computes another value for any feature."""
_PART_SIZE = 256  # the slowest model takes under a minute for these on two cores
Extract = Callable[[BetonFile, tqdm, range], np.ndarray]
"""Returns a row for each of some of a file's images, and advances the progress bar."""


def cache_name(kind: str, *settings: Any) -> str:
    """Return a file name that changes with anything that the features depend on."""
    digest = hashlib.sha256(ascii([FORMAT_VERSION, *settings]).encode())
    return f"{kind}-{digest.hexdigest()[:16]}"


def features_of(
    sides: Sequence[Side], root: Path, kind: str, settings: Any, extract: Extract
) -> np.ndarray:
    """Return a row for each image of all the sides, and call `extract` for those not yet kept.

    Features are kept under the images' fingerprint, so a source that is written again with
    other images never gets the old ones. `kind` and `settings` tell them from other features.
    """
    name = cache_name(kind, settings)
    parts = []
    with tqdm(total=sum(map(len, sides)), desc=kind, unit="image", leave=False, delay=2) as bar:
        for side in sides:
            for file in side.files.values():
                folder = Workspace(root).features / fingerprint(file)[:24]
                of_file = functools.partial(extract, file, bar)
                parts.append(cached_features(folder, name, len(file), of_file, bar, _PART_SIZE))
    return np.concatenate(parts)


def of_each_image(
    sides: Sequence[Side],
    root: Path,
    kind: str,
    settings: Any,
    measure: Callable[[Image.Image], np.ndarray],
) -> np.ndarray:
    """Return `features_of` the sides, where `measure` makes a row of one RGB image."""

    def row_of(file: BetonFile, position: int) -> np.ndarray:
        return measure(file.image(position))

    def extract(file: BetonFile, bar: tqdm, positions: range) -> np.ndarray:
        rows = []
        for row in in_threads(row_of, ((file, at) for at in positions), allowed_cores()):
            rows.append(row)
            bar.update()
        return np.stack(rows)

    with threadpool_limits(1):  # each of our threads has a core
        return features_of(sides, root, kind, settings, extract)
