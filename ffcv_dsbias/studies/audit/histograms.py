"""Each source's fields and grey levels, counted before and after it was prepared."""

from collections.abc import Sequence

import numpy as np

from ...common.progress import tqdm
from ...images.clean import sample_levels
from ...selection.originals import Originals
from ...store.phash import LEVEL_BINS, count_levels
from ...store.source import Source
from ...store.stored import RAW
from .result import Axis, Histogram

_BINS = 40
_MAX_DECODED = 500  # images of each source, for its grey levels


def histograms(originals: Originals, sources: Sequence[Source]) -> dict[str, Histogram]:
    """Return the histogram of each field, and of the grey levels."""
    masks = [originals.source == number for number in range(len(sources))]

    def count(values: np.ndarray, edges: np.ndarray) -> list[list[int]]:
        return [np.histogram(values[mask], edges)[0].tolist() for mask in masks]

    by_field: dict[str, Histogram] = {}
    for name, after in _as_stored(originals, sources).items():
        if name == "format":
            names = np.concatenate([originals["format"].astype(str), after])
            labels, values = np.unique(names, return_inverse=True)
            edges = np.arange(len(labels) + 1, dtype=float)
            axis = Axis(labels=labels.tolist())
        else:
            values = np.concatenate([originals.trait(name), after])
            edges = np.arange(-0.5, 101) if name == "quality" else _logarithmic_edges(values)
            values = values.clip(edges[0], edges[-1])
            axis = Axis(edges=edges.tolist())
        before, after = np.split(values, 2)
        by_field[name] = {**axis, "before": count(before, edges), "after": count(after, edges)}
    by_field["grey_levels"] = {
        "edges": np.linspace(0, 256, LEVEL_BINS + 1).tolist(),
        "before": [source.manifest.origin["grey_levels"] for source in sources if source.manifest],
        "after": [_stored_levels(source) for source in sources],
    }
    return by_field


def _as_stored(originals: Originals, sources: Sequence[Source]) -> dict[str, np.ndarray]:
    """Return the fields of the stored images, in the order of `originals`."""
    parts = [source.open(split).entries for split in ("val", "train") for source in sources]
    entries = np.concatenate(parts)
    width = entries["width"].astype(float)
    height = entries["height"].astype(float)
    is_raw = entries["mode"] == RAW
    quality = originals.trait("quality")  # which stands unless the writer was given a number
    for number, source in enumerate(sources):
        if source.manifest and isinstance(source.manifest.settings["quality"], int):
            chosen = source.manifest.settings["quality"]
            quality = np.where(originals.source == number, chosen, quality)
    return {
        "resolution": np.minimum(width, height),
        "aspect": width / height,
        "quality": np.where(is_raw, 0, quality),
        "bytes_per_pixel": entries["size"] / (width * height),
        "format": np.where(is_raw, "raw", "JPEG"),
    }


def _stored_levels(source: Source) -> list[int]:
    """Count the grey levels of a source's first training images."""
    file = source.open("train")
    indices = tqdm(range(min(len(file), _MAX_DECODED)), desc=source.name, leave=False, delay=2)
    return count_levels(b"".join(sample_levels(file.image(index)) for index in indices)).tolist()


def _logarithmic_edges(values: np.ndarray) -> np.ndarray:
    """Return bins that reach a little beyond all the values but the outliers."""
    low, high = np.quantile(values, [0.001, 0.999])
    return np.geomspace(low / 1.1, high * 1.1, _BINS + 1)
