"""Which image goes in which slot of which step.

Slots are dealt to the sources in rotation, so every group holds them in near-equal shares. Each
source goes through its images in a fresh order every time round.
"""

import numpy as np

from ...config.reference import MIXING_GROUP
from ...kernels.jit import as_int, kernel
from .rng import EPOCH_ORDER, GROUP_ORDER, below, derive, scramble, shuffle

_FEISTEL_ROUNDS = 8


@kernel
def permute(key: np.uint64, position: int, count: int) -> int:
    """Return item `position` of the shuffle of range(count) that `key` names.

    A Feistel network needs no table. It permutes a larger range, so it is applied again until the
    result lies below `count`.
    """
    bits = 4  # on fewer, the shuffles of a tiny source are visibly uneven
    while 1 << (2 * bits) < count:
        bits += 1
    mask = (1 << bits) - 1
    while True:
        left, right = position >> bits, position & mask
        for round_ in range(_FEISTEL_ROUNDS):
            noise = as_int(scramble(key + np.uint64(right * _FEISTEL_ROUNDS + round_)))
            left, right = right, left ^ (noise & mask)
        position = (left << bits) | right
        if position < count:
            return position


@kernel
def _deal(generator: np.ndarray, first_slot: int, size: int, sources: int) -> np.ndarray:
    """Return the source of each slot of one group.

    A mixing partner lies in the other half of the group. The halves are shuffled separately, so a
    partner's source says nothing about an image's; one shuffle of the whole group would make
    the same source too rare. Shuffling within rounds of one image per source keeps any run of
    slots, such as a smaller micro-batch, near-equal too.
    """
    cycle = np.empty(sources, np.int64)
    for i in range(sources):
        cycle[i] = (first_slot + i) % sources
    shuffle(generator, cycle, 0, size % sources)  # those with one image more stay in front
    shuffle(generator, cycle, size % sources, sources)
    dealt = np.empty(size, np.int64)
    for i in range(size):
        dealt[i] = cycle[i % sources]
    half = size // 2
    if size % 2:  # the middle image is never mixed, so every source must be as likely there
        chosen = below(generator, size)
        step = 1 if chosen < half else -1
        for i in range(chosen, half, step):
            dealt[i], dealt[i + step] = dealt[i + step], dealt[i]
    for start in (0, size - half):
        for at in range(start, start + half, sources):
            shuffle(generator, dealt, at, min(at + sources, start + half))
    return dealt


@kernel
def fill_group(
    plan: np.ndarray,
    seed: int,
    step: int,
    group: int,
    first_slot: int,
    stream_ids: np.ndarray,
    counts: np.ndarray,
    first_positions: np.ndarray,
) -> None:
    """Set `source`, `position` and `index` for a group that starts `first_slot` into a pass.

    The pass began at `first_positions` of the sources' streams.
    """
    sources = len(counts)
    generator = np.empty(1, np.uint64)
    generator[0] = derive(seed, GROUP_ORDER, step, group)
    dealt = _deal(generator, first_slot, len(plan), sources)
    positions = np.empty(sources, np.int64)
    for source in range(sources):
        positions[source] = first_positions[source] + (first_slot + sources - 1 - source) // sources
    for slot in range(len(plan)):
        source = dealt[slot]
        position = positions[source]
        positions[source] += 1
        epoch, place_in_epoch = divmod(position, counts[source])
        key = derive(seed, EPOCH_ORDER, stream_ids[source], epoch)
        row = plan[slot]
        row["source"] = source
        row["position"] = position
        row["index"] = permute(key, place_in_epoch, counts[source])


@kernel
def sources_of_slots(seed: int, step: int, batch_size: int, sources: int) -> np.ndarray:
    """Return the source of each slot of a step, as `fill_group` deals them."""
    generator = np.empty(1, np.uint64)
    dealt = np.empty(batch_size, np.int64)
    for start in range(0, batch_size, MIXING_GROUP):
        generator[0] = derive(seed, GROUP_ORDER, step, start // MIXING_GROUP)
        size = min(MIXING_GROUP, batch_size - start)
        group = _deal(generator, step * batch_size + start, size, sources)
        for slot in range(size):
            dealt[start + slot] = group[slot]
    return dealt
