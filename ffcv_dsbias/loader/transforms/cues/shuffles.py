"""Cues that destroy an image's layout, by shuffling its patches or its pixels."""

import functools

import numpy as np

from ....kernels.jit import kernel
from ..planes import copy

# Each round takes its offset from a third of a sample seed's 63 bits.
_ROUNDS = 3
_OFFSET_BITS = 21


def shuffle_patches(image: np.ndarray, sample_seed: int, size: int) -> np.ndarray:
    """Return the image with its patches of `size` pixels a side in a random order."""
    order = _random_order(_fixed_shuffles((len(image) // size) ** 2), sample_seed)
    return _gather_pixels(image, order) if size == 1 else _gather_patches(image, order, size)


def shuffle_pixels(image: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return the image with its pixels in a random order."""
    return shuffle_patches(image, sample_seed, size=1)


@functools.cache
def _fixed_shuffles(count: int) -> np.ndarray:
    """Return a permutation for each round, in the narrowest type, so that all stay in the cache."""
    generator = np.random.RandomState(0)  # NumPy promises never to change this generator's stream
    shuffles = [generator.permutation(count) for _ in range(_ROUNDS)]
    return np.array(shuffles, np.uint16 if count <= 1 << 16 else np.uint32)


@kernel
def _random_order(shuffles: np.ndarray, sample_seed: int) -> np.ndarray:
    """Return a permutation that is made of fixed shuffles, with a random rotation before each."""
    count = shuffles.shape[1]
    order = np.arange(count).astype(shuffles.dtype)
    rotated = np.empty(count, shuffles.dtype)
    for number in range(len(shuffles)):
        shuffle = shuffles[number]
        offset = ((sample_seed >> (_OFFSET_BITS * number)) & ((1 << _OFFSET_BITS) - 1)) % count
        copy(shuffle[offset:], rotated[: count - offset])
        copy(shuffle, rotated[count - offset :])
        for i in range(count):
            order[i] = rotated[order[i]]
    return order


@kernel
def _gather_pixels(image: np.ndarray, order: np.ndarray) -> np.ndarray:
    levels = image.reshape(-1)
    moved = np.empty_like(levels)
    if image.shape[2] == 1:
        for i in range(len(order)):
            moved[i] = levels[order[i]]
    else:
        for i in range(len(order)):
            for channel in range(3):
                moved[3 * i + channel] = levels[np.uint64(3 * order[i] + channel)]
    return moved.reshape(image.shape)


@kernel
def _gather_patches(image: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    across = len(image) // size
    length = size * image.shape[2]
    rows = image.reshape(len(image), -1)
    moved = np.empty_like(rows)
    for place in range(len(order)):
        to_row, to_column = divmod(place, across)
        from_row, from_column = divmod(np.int64(order[place]), across)
        for y in range(size):
            source = rows[from_row * size + y, from_column * length :]
            target = moved[to_row * size + y, to_column * length : (to_column + 1) * length]
            copy(source, target)
    return moved.reshape(image.shape)
