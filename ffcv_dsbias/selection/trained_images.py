"""Finds the images whose near copy or patient a run has trained on, which no score may count."""

import numpy as np

from ..common.errors import DsbError, listed
from ..store.phash import HashIndex
from ..store.source import Source
from .classes import Classes
from .originals import has_originals
from .patients import of_trained_patients

_INDEXED_AT_ONCE = 100_000


class TrainedImages:
    """The originals of the images that a run was fitted on.

    Attributes:
        unrecorded: The names of its sources that have no record of their originals.
    """

    def __init__(self, train: Classes) -> None:
        parts: dict[Source, list[np.ndarray]] = {}
        for name, file in [*train.files.items(), *train.held_out.items()]:
            parts.setdefault(train.source_of(name), []).append(file.numbers)
        self.unrecorded = [source.name for source in parts if not has_originals(source)]
        self._rows = {
            source: np.concatenate(rows) for source, rows in parts.items() if has_originals(source)
        }

    def have_copies(self, sha256: np.ndarray, phash: np.ndarray) -> np.ndarray:
        """Return a mask of the images, given by their digests, of which a copy was trained on."""
        seen = np.zeros(len(sha256), bool)
        for source, rows in self._rows.items():
            seen |= np.isin(
                sha256.astype("S16"), source.column("train", "sha256")[rows].astype("S16")
            )
            hashes = source.column("train", "phash")[rows]
            for start in range(0, len(hashes), _INDEXED_AT_ONCE):
                seen |= HashIndex(hashes[start : start + _INDEXED_AT_ONCE]).has_copy(phash)
        return seen

    def seen_in(self, sources: list[Source], split: str) -> list[np.ndarray]:
        """Return, for each source, the rows of a split whose copy or patient was trained on."""
        recorded = [source for source in sources if has_originals(source)]
        found = {source: np.zeros(0, int) for source in sources}
        if recorded:
            sha256 = [source.column(split, "sha256") for source in recorded]
            phash = [source.column(split, "phash") for source in recorded]
            seen = self.have_copies(np.concatenate(sha256), np.concatenate(phash))
            masks = np.split(seen, np.cumsum([len(part) for part in sha256])[:-1])
            for source, mask in zip(recorded, masks, strict=True):
                for trained, rows in self._rows.items():
                    of_patients = of_trained_patients(trained, rows, source, split)
                    mask |= False if of_patients is None else of_patients
                found[source] = np.flatnonzero(mask)
        return [found[source] for source in sources]


def leave_out_seen(val: Classes, train: Classes) -> dict[str, int]:
    """Take from a validation split the images that were seen in training, and count them by class.

    Take its fingerprints first, as they stand for the whole split.
    """
    if val.config.data.score_seen:
        return {}
    sources = list(dict.fromkeys(map(val.source_of, val.files)))
    seen = dict(zip(sources, TrainedImages(train).seen_in(sources, val.split), strict=True))
    counts = {}
    for name, file in val.files.items():
        is_seen = np.isin(file.numbers, seen[val.source_of(name)])
        if is_seen.any():
            counts[name] = int(is_seen.sum())
            val.files[name] = file.subset(np.flatnonzero(~is_seen))
    emptied = [name for name, file in val.files.items() if not len(file)]
    if emptied:
        raise DsbError(
            f"Every validation image of {listed(emptied)} has a near copy or its patient in "
            "training, so a score would measure memory. `dsb audit` shows them. Write the sources "
            "from different images, or give --data.score_seen true to count them anyway."
        )
    return counts
