"""Divides training into epochs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..common.errors import DsbError
from ..config.reference import MIXING_GROUP
from .plan.planner import Step
from .ranks import RankShare


def epoch_batches(counts: Sequence[int], share: RankShare, drop_last: bool) -> list[range]:
    """Return the slots of each batch of an epoch, over all ranks. Every rank has some of each.

    One source fills a slot with each image. Several have equal shares of whole batches, enough for
    every image of the largest and for one mixing group.
    """
    size = share.whole_batch_size
    is_alone = len(counts) == 1
    slots = counts[0] if is_alone else max(len(counts) * max(counts), MIXING_GROUP)
    if drop_last:
        if slots < size:
            raise DsbError(
                f"An epoch has {slots:,} images, so drop_last leaves no batch of {size:,}. Lower "
                "batch_size, or unset drop_last."
            )
        slots -= slots % size
    elif not is_alone:
        slots += -slots % size
    *batches, last = share.whole_batches(slots)
    return [*batches, range(last.start, max(last.stop, last.start + share.world_size))]


def epoch_steps(counts: Sequence[int], batches: Sequence[range], epoch: int) -> Iterator[Step]:
    """Yield an epoch's steps. It starts every source on a new order of its images."""
    of_each_source = math.ceil(batches[-1].stop / len(counts))
    positions = [math.ceil(of_each_source / count) * count for count in counts]
    first_positions = epoch * np.array(positions, np.int64)
    for number, slots in enumerate(batches, epoch * len(batches)):
        yield Step(number, slots, first_positions)
