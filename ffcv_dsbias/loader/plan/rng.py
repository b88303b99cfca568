"""Random numbers as a pure function of a key (SplitMix64), so that no state is ever saved.

A generator is a one-element uint64 array that starts as `derive(...)` of whatever names it.
"""

import numpy as np

from ...kernels.jit import as_int, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# What a stream is for, so that no two purposes share numbers.
EPOCH_ORDER, GROUP_ORDER, IMAGE_PLAN, MIXING, CORRUPTION, SAMPLE_SEED, PATCH = range(7)


@kernel
def scramble(x: np.uint64) -> np.uint64:
    """Return SplitMix64's hash of `x`."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def derive(seed: int, purpose: int, first: int, second: int) -> np.uint64:
    """Return a generator's first state, from a seed, a purpose and two numbers that name it."""
    key = np.uint64(0)
    for part in (seed, as_int(purpose), first, second):
        key = scramble(key + _GOLDEN + scramble(np.uint64(part)))
    return key


@kernel
def random_bits(generator: np.ndarray) -> np.uint64:
    """Draw 64 bits."""
    generator[0] += _GOLDEN
    return scramble(generator[0])


@kernel
def uniform(generator: np.ndarray) -> float:
    """Draw a float in [0, 1)."""
    return float(random_bits(generator) >> np.uint64(11)) * 2.0**-53


@kernel
def below(generator: np.ndarray, limit: int) -> int:
    """Draw an integer in range(limit)."""
    return int(uniform(generator) * limit)


@kernel
def normal(generator: np.ndarray) -> float:
    """Draw from the standard normal distribution, by the Box-Muller method."""
    radius = np.sqrt(-2.0 * np.log(1.0 - uniform(generator)))
    return radius * np.cos(2.0 * np.pi * uniform(generator))


@kernel
def beta(generator: np.ndarray, alpha: float) -> float:
    """Draw from Beta(alpha, alpha) by Jöhnk's rejection method, which suits alpha up to about 1."""
    while True:
        x = uniform(generator) ** (1.0 / alpha)
        y = uniform(generator) ** (1.0 / alpha)
        if 0.0 < x + y <= 1.0:
            return x / (x + y)


@kernel
def shuffle(generator: np.ndarray, items: np.ndarray, start: int, stop: int) -> None:
    """Shuffle `items[start:stop]` in place."""
    for i in range(stop - 1, start, -1):
        j = start + below(generator, i - start + 1)
        items[i], items[j] = items[j], items[i]
