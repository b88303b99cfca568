"""Finds the pairs of images that show one scene: features propose them, and alignment confirms."""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...common.progress import tqdm
from ...stats.neighbours import nearest, standardised, unit_rows
from ...store.groups import duplicate_pairs
from ..sides.sample import Sample
from .align import SIDE, Fits, align, thumbnail

# These were chosen on other images than the manual's figures are from. Evidence is Fisher's z of
# a correlation times the root of the pixels behind it, so a sparse drawing needs a closer fit.
_COPY_EVIDENCE = 70
_SCENE_EVIDENCE = 50
_MOST_DETAIL = 6000
_LEAST_OVERLAP = 0.25
_LEAST_FIT_WITH_HASH = 0.6
_NEIGHBOURS = 2  # of each image, in its own source and in the others
_LEAST_COSINE = 0.5
_COSINE_FOR_RETRIES = 0.65
_RETRIES = ((True, 0), (False, 9), (False, -9))  # whether the images change places, and a turn
_PAIRS_AT_ONCE = 32
_THUMBNAILS_KEPT = 20_000


class Pairs(NamedTuple):
    """Pairs of images that show one scene, with a value of each field for each pair.

    Attributes:
        rows: The two images' rows, the earlier first.
        is_copy: Whether they are one picture, and not only frames of one scene.
        correlation: That of their fine detail once aligned.
        overlap: The share of the larger frame that they have in common.
        mirrored: Whether one is the other's mirror image.
    """

    rows: np.ndarray
    is_copy: np.ndarray
    correlation: np.ndarray
    overlap: np.ndarray
    mirrored: np.ndarray

    def only(self, chosen: np.ndarray) -> "Pairs":
        """Return some of the pairs."""
        return Pairs(*(field[chosen] for field in self))


def colours(image: Image.Image) -> np.ndarray:
    """Return features that need no model, and that a mirror or a slight shift hardly changes."""
    small = np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR))
    shares = np.bincount((small // 64 @ [16, 4, 1]).ravel(), minlength=64) / 32**2
    bands = small.reshape(8, -1, 3) / 255
    return np.concatenate([np.sqrt(shares), *bands.mean(axis=1), *bands.std(axis=1)])


def find_pairs(sample: Sample, features: np.ndarray) -> Pairs:
    """Return the pairs of a sample's images that show one scene. `features` has a row for each."""
    units = unit_rows(standardised(features))
    hashed = duplicate_pairs(sample["sha256"], sample["phash"])
    proposed = np.concatenate([hashed, _neighbours(units, sample.labels)])
    rows, first_places = np.unique(proposed, axis=0, return_index=True)
    has_hash = first_places < len(hashed)
    digests = sample["sha256"]
    is_equal = digests[rows[:, 0]] == digests[rows[:, 1]]
    shorter_sides = np.minimum(sample["width"], sample["height"])[rows].min(axis=1)
    real_detail = np.minimum(shorter_sides / SIDE, 1)  # enlarging adds none

    def evidence_of(fits: Fits, chosen: np.ndarray) -> np.ndarray:
        pixels = np.minimum(fits.detail, _MOST_DETAIL) * real_detail[chosen]
        fisher = np.arctanh(fits.correlation.clip(0, 0.9999))
        return fisher * np.sqrt(pixels) * (fits.overlap >= _LEAST_OVERLAP)

    aligner = _Aligner(sample)
    correlation, overlap, evidence = np.ones(len(rows)), np.ones(len(rows)), np.zeros(len(rows))
    mirrored = np.zeros(len(rows), bool)
    is_likely = np.einsum("ij,ij->i", *units[rows.T]) >= _COSINE_FOR_RETRIES
    due = np.flatnonzero(~is_equal)
    evidence[due] = -1
    for swapped, degrees in ((False, 0), *_RETRIES):
        if not len(due):
            break
        fits = aligner.fit(rows[due, ::-1] if swapped else rows[due], degrees)
        found = evidence_of(fits, due)
        is_better = found > evidence[due]
        better = due[is_better]
        evidence[better] = found[is_better]
        correlation[better] = fits.correlation[is_better]
        overlap[better] = fits.overlap[is_better]
        mirrored[better] = fits.mirrored[is_better]
        due = due[is_likely[due] & (evidence[due] < _COPY_EVIDENCE)]
    is_copy = (evidence >= _COPY_EVIDENCE) | (has_hash & (correlation >= _LEAST_FIT_WITH_HASH))
    pairs = Pairs(rows, is_copy, correlation, overlap, mirrored)
    return pairs.only(is_copy | has_hash | (evidence >= _SCENE_EVIDENCE))


def _neighbours(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each image with its nearest in its own source, and with those in the others."""
    pairs = []
    for label in np.unique(labels):
        own, others = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        for among, among_units in ((own, None), (others, units[others])):
            positions, cosines = nearest(units[own], _NEIGHBOURS, among_units)
            asker, place = np.nonzero(cosines >= _LEAST_COSINE)
            pairs.append(np.column_stack([own[asker], among[positions[asker, place]]]))
    return np.sort(np.concatenate(pairs), axis=1)


class _Aligner:
    """Aligns pairs of a sample's images."""

    def __init__(self, sample: Sample) -> None:
        self._thumbnail = functools.lru_cache(_THUMBNAILS_KEPT)(
            lambda row: thumbnail(sample.image(row))
        )

    def fit(self, pairs: np.ndarray, degrees: float) -> Fits:
        """Return the fits of some pairs, with each second image first turned by `degrees`."""
        parts = []
        with tqdm(total=len(pairs), desc="aligning", unit="pair", leave=False, delay=2) as bar:
            for start in range(0, len(pairs), _PAIRS_AT_ONCE):
                batch = pairs[start : start + _PAIRS_AT_ONCE].T.tolist()
                first, second = (np.stack([*map(self._thumbnail, rows)]) for rows in batch)
                parts.append(align(first, second, degrees))
                bar.update(len(first))
        return Fits(*map(np.concatenate, zip(*parts, strict=True)))
