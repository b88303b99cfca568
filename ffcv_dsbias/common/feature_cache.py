"""Keeps features on the disk in parts, so that an extraction goes on where it stopped.

Nothing here imports torch, so features that are already there are read in a moment.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .files import atomic_path, in_turn
from .progress import tqdm


def cached_features(
    folder: Path,
    name: str,
    count: int,
    extract: Callable[[range], np.ndarray],
    bar: tqdm,
    part_size: int = 1024,
) -> np.ndarray:
    """Return a row of features for each of `count` images.

    Args:
        folder: Holds the parts, as NAME-FIRST.npz. The caller sees to it that they are of
            the same images and the same model.
        name: Tells these features from others in the folder.
        count: The number of images.
        extract: Takes the positions of a part that is missing, returns its rows, and advances
            the progress bar as it goes.
        bar: The progress bar, which is advanced here for the parts that are found.
        part_size: The images in a part, which must be the same whenever `name` is.
    """
    parts = []
    with in_turn(folder / f".{name}.lock"):
        for first in range(0, count, part_size):
            path = folder / f"{name}-{first}.npz"
            part = _kept(path)
            if part is None:
                part = extract(range(first, min(first + part_size, count)))
                with atomic_path(path) as partial, partial.open("wb") as file:
                    np.savez(file, rows=part)
            else:
                bar.update(len(part))
            parts.append(part)
    return np.concatenate(parts)


def _kept(path: Path) -> np.ndarray | None:
    """Return a part, or None if it is missing or fails its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            return np.load(io.BytesIO(archive.read("rows.npy")))
    except (OSError, KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
        return None
