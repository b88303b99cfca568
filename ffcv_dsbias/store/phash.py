"""What an image looks like, in a few bytes, and the search for images that look the same.

A SHA-256 misses a copy that was resized or compressed again, and this hash does not. It is taken
from a thumbnail while the writer has the image decoded, so the audit decodes nothing to find
copies. `dsb audit` took 8 s for 100,000 small made-up images, and found all 1,000 planted copies
and no other pair (one run on 2 cores of an Intel Xeon; see docs/measurements.md).
"""

import numpy as np

LEVEL_BINS = 32
NEAR = 32
"""The most of their 256 bits in which the hashes of near duplicates differ."""

_SIDE = 32  # of a thumbnail
_TERMS = 16  # the cosine terms that are kept in each direction
_BITS = _TERMS * _TERMS
_ORDERS = 48  # the ways in which the hashes are sorted
_NEIGHBOURS = 4  # the hashes that each is compared with, in each order
_KEY_BYTES = 4  # the bytes of a hash that one order sorts by
_ASKED_AT_ONCE = 2048
_MOST_UNDER_A_KEY = 32
_ANGLES = np.pi * np.arange(_TERMS)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE
# Whole numbers, so that every product is exact and no processor rounds a bit the other way.
_COSINES = np.round(1024 * np.cos(_ANGLES))


def count_levels(grey: bytes) -> np.ndarray:
    """Return the histogram of some grey levels, in LEVEL_BINS bins."""
    return np.bincount(np.frombuffer(grey, np.uint8) // (256 // LEVEL_BINS), minlength=LEVEL_BINS)


def perceptual_hashes(thumbnails: bytes) -> np.ndarray:
    """Return 32 bytes for each 32 x 32 grey image: the signs of its lowest 16 x 16 cosine terms."""
    images = np.frombuffer(thumbnails, np.uint8).reshape(-1, _SIDE, _SIDE)
    terms = _COSINES @ images @ _COSINES.T
    return np.packbits(terms.reshape(-1, _BITS) > 0, axis=1)


def _telling(hashes: np.ndarray) -> np.ndarray:
    """Return the positions of all but blank and striped images, which have too few terms."""
    ones = np.bitwise_count(hashes).sum(axis=1)
    return np.flatnonzero((ones > _BITS // 4) & (ones < 3 * _BITS // 4))


class HashIndex:
    """Some images' hashes, filed under each pair of neighbouring bytes.

    A hash is compared with those that share such a pair with it. That finds 98% of the pairs at
    the distance NEAR and nearly all closer ones, and each answer is independent of the others.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes = hashes[_telling(hashes)]
        keys = _byte_pairs(self._hashes).ravel()
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._rows = order // hashes.shape[1]

    def has_copy(self, hashes: np.ndarray) -> np.ndarray:
        """Return whether each of some other images is a near copy of one of these."""
        found = np.zeros(len(hashes), bool)
        telling = _telling(hashes)
        for start in range(0, len(telling), _ASKED_AT_ONCE):
            asked = telling[start : start + _ASKED_AT_ONCE]
            keys = _byte_pairs(hashes[asked]).ravel()
            first = np.searchsorted(self._keys, keys)
            counts = np.searchsorted(self._keys, keys, "right") - first
            counts = np.minimum(counts, _MOST_UNDER_A_KEY)
            places = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
            askers = np.repeat(np.repeat(asked, hashes.shape[1]), counts)
            differing = (hashes[askers] ^ self._hashes[self._rows[places]]).view(np.uint64)
            found[askers[np.bitwise_count(differing).sum(axis=1) <= NEAR]] = True
        return found


def _byte_pairs(hashes: np.ndarray) -> np.ndarray:
    """Return a key for each byte of each hash, made of its place, itself and the next byte."""
    wide = hashes.astype(np.uint32)
    places = np.arange(hashes.shape[1], dtype=np.uint32)
    return places << 16 | wide << 8 | np.roll(wide, -1, axis=1)


def near_pairs(hashes: np.ndarray) -> np.ndarray:
    """Return a row of (earlier, later, differing bits) for each near pair, in n log n time.

    The hashes are sorted by several random choices of their bytes, and each is compared with the
    few that follow it.
    """
    usable = _telling(hashes)
    byte_columns = hashes[usable].T.copy()
    words = hashes[usable].view(np.uint64).T.copy()
    rng = np.random.RandomState(0)  # whose stream is frozen
    pairs = np.zeros(0, np.int64)  # each is earlier * len(hashes) + later
    for _ in range(_ORDERS):
        order = _order_by(byte_columns, rng.permutation(_BITS // 8)[:_KEY_BYTES])
        ordered = words[:, order]
        parts = [pairs]
        for gap in range(1, _NEIGHBOURS + 1):
            bits = np.bitwise_count(ordered[:, gap:] ^ ordered[:, :-gap]).sum(0, dtype=np.uint16)
            near = np.flatnonzero(bits <= NEAR)
            earlier, later = np.sort([usable[order[near]], usable[order[near + gap]]], axis=0)
            parts.append(earlier * len(hashes) + later)
        pairs = np.unique(np.concatenate(parts))
    earlier, later = np.divmod(pairs, max(len(hashes), 1))
    bits = np.bitwise_count(hashes[earlier] ^ hashes[later]).sum(axis=1, dtype=np.int64)
    return np.stack([earlier, later, bits], axis=1)


def _order_by(byte_columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the order that sorts the hashes by four chosen bytes.

    A key has those bytes in its high half and the position in its low half, so a plain sort does
    the work of an argsort.
    """
    keys = np.arange(byte_columns.shape[1], dtype=np.uint64)
    for place, column in enumerate(chosen):
        keys |= byte_columns[column].astype(np.uint64) << np.uint64(56 - 8 * place)
    return np.sort(keys).astype(np.uint32)
