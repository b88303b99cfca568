"""Finds the words in a source's paths that mark companions: other images' masks and thumbnails.

A word marks them if the files that have it pair up by number with files that lack it, and if their
pixels are those of a mask or of a smaller copy. Both are judged on a sample of the source.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...config.storage import Storage
from ...images.worker import Sample
from ...images.workers import Workers
from ...readers.contents import Contents
from ...readers.items import Item
from ...readers.names import IMAGE, kind_by_name, words_of
from ...readers.splits import NO_SPLIT, stated_split
from ...store.phash import NEAR, perceptual_hashes
from .namesakes import Namesakes

_MASK_WORD = re.compile("mask|seg|label|annot|truth|manual|trimap|^gt")
_WORDS_TRIED = 32
_FILES_TRIED = 8  # for each word
_PARTNERS_TRIED = 3  # for each file
_NEARLY_ALL = 0.85
_STORAGE = Storage("raw", 1024, False)
# The entropy of the grey levels, in bits. A photograph has about 7, and a map of 20 classes 3.
_MOST_BITS = 3.5
_MOST_BITS_UNNAMED = 1.5
_LEAST_CORRELATION = 0.15  # of edges. A mask has about 0.35 with its own image, and else 0.05.
_SAME_LEVEL = 8  # as a mask may be a JPEG
_STROKE = 2  # pixels to each side, beyond which a line is a region


class _Pairing(NamedTuple):
    """A file, and those of its number that it may be a companion of."""

    item: Item
    partners: list[Item]


class _Look(NamedTuple):
    """What is measured of an image's pixels."""

    width: int
    height: int
    phash: np.ndarray
    bits: float
    is_silhouette: bool
    edges: np.ndarray


def companion_words(contents: Contents, namesakes: Namesakes) -> list[str]:
    """Return the words that mark companions. Images are decoded only where names pair up."""
    groups = [[(item, words_of(item.key)) for item in group] for group in namesakes.groups()]
    found: list[str] = []
    with closing(Workers(1, _STORAGE, contents.limits.pixels)) as workers:
        looks = _Looks(contents, workers)
        candidates = {word: _pairings(groups, word, []) for word in _paired_words(groups)}
        looks.measure(pairings[0] for pairings in candidates.values() if pairings)
        for word, pairings in candidates.items():
            if not pairings or not looks.is_companion(pairings[0], word):
                continue
            pairings = _pairings(groups, word, found)
            looks.measure(pairings)
            verdicts = [looks.is_companion(pairing, word) for pairing in pairings]
            if verdicts and np.mean(verdicts) >= _NEARLY_ALL:
                found.append(word)
    return sorted(found)


_Group = list[tuple[Item, set[str]]]


def _paired_words(groups: list[_Group]) -> list[str]:
    """Return the words that some files of a number have and others lack, from the likeliest."""
    counts = Counter[str]()
    for group in groups:
        shared = set.intersection(*(words for _, words in group))
        counts.update(word for _, words in group for word in words - shared)

    def order(word: str) -> tuple[bool, bool, int, str]:
        is_suffix = kind_by_name(f".{word}") == IMAGE  # which pictures may have too
        return not _MASK_WORD.search(word), is_suffix, -counts[word], word

    words = (word for word in counts if stated_split(word) == NO_SPLIT)
    return sorted(words, key=order)[:_WORDS_TRIED]


def _pairings(groups: list[_Group], word: str, found: list[str]) -> list[_Pairing]:
    """Return a few files with a word and none of `found`, or none unless nearly all pair up."""
    pairings = []
    for group in groups:
        left = [(item, words) for item, words in group if words.isdisjoint(found)]
        others = [(item, words) for item, words in left if word not in words]
        for item, words in left:
            if word in words:
                nearest = sorted(others, key=lambda other: len(other[1] ^ words))
                pairings.append(_Pairing(item, [other for other, _ in nearest[:_PARTNERS_TRIED]]))
    paired = [pairing for pairing in pairings if pairing.partners]
    if len(paired) < _NEARLY_ALL * len(pairings):
        return []
    return paired[:: max(len(paired) // _FILES_TRIED, 1)][:_FILES_TRIED]


class _Looks:
    """The measurements of the images that have been decoded. One that cannot be has none."""

    def __init__(self, contents: Contents, workers: Workers) -> None:
        self._contents = contents
        self._workers = workers
        self._looks: dict[Item, _Look | None] = {}

    def measure(self, pairings: Iterable[_Pairing]) -> None:
        """Decode some files and their partners, in one pass over each shard."""
        items = {item for pairing in pairings for item in (pairing.item, *pairing.partners)}
        due = sorted(items - self._looks.keys(), key=lambda item: (item.file, item.place))
        for _, run in itertools.groupby(due, lambda item: item.file):
            of_file = list(run)
            for item, data in zip(of_file, self._contents.read(of_file), strict=True):
                (outcome,) = self._workers.prepare([data]) if isinstance(data, bytes) else [""]
                self._looks[item] = _look_of(outcome) if isinstance(outcome, Sample) else None

    def is_companion(self, pairing: _Pairing, word: str) -> bool:
        """Return whether a measured file is a mask or a smaller copy of one of its partners."""
        look = self._looks[pairing.item]
        pictures = filter(None, (self._looks[partner] for partner in pairing.partners))
        return look is not None and any(_accompanies(look, other, word) for other in pictures)


def _accompanies(look: _Look, picture: _Look, word: str) -> bool:
    is_smaller = look.width < picture.width
    if is_smaller and np.bitwise_count(look.phash ^ picture.phash).sum() <= NEAR:
        return True
    has_its_shape = abs(look.width * picture.height / (look.height * picture.width) - 1) < 0.02
    if not has_its_shape or look.bits >= min(picture.bits / 2, _MOST_BITS):
        return False
    if _MASK_WORD.search(word):  # only the name tells a mask of thin lines from a drawing
        return True
    return look.is_silhouette and look.edges @ picture.edges > _LEAST_CORRELATION


def _look_of(sample: Sample) -> _Look:
    stored = sample.stored
    colours = np.frombuffer(stored.data, np.uint8).reshape(stored.height, stored.width, 3)
    grey = colours.sum(axis=2, dtype=np.int16) // 3
    original = sample.original
    (phash,) = perceptual_hashes(original.thumbnail)
    is_silhouette = _bits(grey // _SAME_LEVEL) < _MOST_BITS_UNNAMED and _has_regions(grey)
    return _Look(original.width, original.height, phash, _bits(grey), is_silhouette, _edges(grey))


def _edges(grey: np.ndarray) -> np.ndarray:
    """Return the edges' strengths on a grid, scaled so that a dot product is their correlation."""
    small = Image.fromarray(grey.astype(np.float32)).resize((64, 64), Image.Resampling.BOX)
    strengths = np.hypot(*np.gradient(np.asarray(small))).ravel()
    strengths -= strengths.mean()
    return strengths / max(np.linalg.norm(strengths), 1e-6)


def _bits(levels: np.ndarray) -> float:
    counts = np.bincount(levels.ravel())
    shares = counts[counts > 0] / levels.size
    return float(-(shares * np.log2(shares)).sum())


def _has_regions(grey: np.ndarray) -> bool:
    """Return whether most of what is not background lies within areas of one level."""
    background = int(np.bincount(grey.ravel()).argmax())
    inner = np.ones(grey.shape, bool)
    for axis, shift in itertools.product((0, 1), (-_STROKE, _STROKE)):
        inner &= np.abs(grey - np.roll(grey, shift, axis)) <= _SAME_LEVEL
    is_marked = np.abs(grey - background) > _SAME_LEVEL
    return bool(2 * (inner & is_marked).sum() >= is_marked.sum())
