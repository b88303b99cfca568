"""Finds the images and the patients of another set that a run has trained on."""

from collections.abc import Iterator

import numpy as np

from ..common.errors import DsbError
from ..store.source import Source
from .classes import Classes
from .originals import connected, duplicate_pairs, has_originals
from .patients import overlap_with_training


class TrainedImages:
    """The originals of the images that a run was fitted on."""

    def __init__(self, train: Classes) -> None:
        """Read their digests. Raises DsbError if a source has no record of its originals."""
        parts: dict[Source, list[np.ndarray]] = {}
        for name, file in [*train.files.items(), *train.held_out.items()]:
            parts.setdefault(train.source_of(name), []).append(file.numbers)
        self._rows = {source: np.concatenate(rows) for source, rows in parts.items()}
        for source in self._rows:
            if not has_originals(source):
                raise DsbError(f"{source.name} has no record of its original images.")
        self._sha256 = self._column("sha256").astype("S16")
        self._phash = self._column("phash")

    def _column(self, name: str) -> np.ndarray:
        parts = [source.column("train", name)[rows] for source, rows in self._rows.items()]
        return np.concatenate(parts)

    def warnings_for_images(self, name: str, sha256: np.ndarray, phash: np.ndarray) -> list[str]:
        """Warn if any images, given by their digests, are copies of those that were trained on."""
        pairs = duplicate_pairs(
            np.concatenate([self._sha256, sha256.astype("S16")]),
            np.concatenate([self._phash, phash]),
        )
        n_trained = len(self._sha256)
        picture = connected(n_trained + len(sha256), pairs)
        copies = np.isin(picture[n_trained:], picture[:n_trained]).sum()
        if not copies:
            return []
        return [
            f"The run trained on {copies:,} of the {len(sha256):,} images of {name}, or on near "
            "copies of them. It may answer those from memory."
        ]

    def warnings_for_source(self, source: Source, split: str) -> Iterator[str]:
        """Warn of the images and the patients in a source's split that were trained on."""
        if not has_originals(source):
            yield (
                f"{source.name} has no record of its original images, so it is not known whether "
                "the run trained on them."
            )
            return
        digests = [source.column(split, column) for column in ("sha256", "phash")]
        yield from self.warnings_for_images(source.name, *digests)
        for trained, rows in self._rows.items():
            overlap = overlap_with_training(trained, rows, source, split)
            if overlap:
                condition = "" if overlap["certain"] else ", if both sources come from one table"
                yield (
                    f"The run trained on {overlap['patients']:,} of the patients of {source.name}, "
                    f"in {trained.name}{condition}. They have {overlap['val_images']:,} of the "
                    "scored images, which it may answer by recognising the patient."
                )
