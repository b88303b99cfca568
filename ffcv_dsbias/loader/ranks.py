"""Which images of each batch one rank makes."""

import math
import warnings
from itertools import pairwise
from typing import NamedTuple

import torch.distributed as dist
from torch.utils.data import get_worker_info

from ..common.errors import DsbError, require_int

_MAX_WORLD_SIZE = 1 << 20


def shard(count: int, rank: int, world_size: int, unit: int = 1) -> range:
    """Return a rank's run of range(count), in whole units. It is empty if they run out."""
    units = math.ceil(count / unit)

    def start_of(rank: int) -> int:
        return min(math.ceil(units * rank / world_size) * unit, count)

    return range(start_of(rank), start_of(rank + 1))


class RankShare(NamedTuple):
    """One rank's share of every batch. `batch_size` is that rank's."""

    rank: int
    world_size: int
    batch_size: int

    @property
    def whole_batch_size(self) -> int:
        """The size of a batch over all the ranks."""
        return self.batch_size * self.world_size

    def of(self, batch: range) -> range:
        """Return this rank's run of a batch. The ranks' lengths differ by at most one."""
        share = shard(len(batch), self.rank, self.world_size)
        return batch[share.start : share.stop]

    def whole_batches(self, count: int) -> list[range]:
        """Divide `count` images into batches over all the ranks.

        Where the last has too few for every rank, it takes some from the batch before.
        """
        starts = list(range(0, count, self.whole_batch_size))
        if len(starts) > 1 and self.batch_size > 1:
            starts[-1] = min(starts[-1], count - self.world_size)
        return [range(start, stop) for start, stop in pairwise([*starts, count])]


class Ranks:
    """Knows which rank a Loader serves. The first three arguments are the Loader's.

    With `follows_group`, a Loader that was given no rank takes the process group's. It asks at
    every use, since a framework such as Lightning starts the group after the Loader is made.
    """

    def __init__(
        self, rank: int | None, world_size: int | None, batch_size: int, follows_group: bool
    ) -> None:
        if (rank is None) != (world_size is None):
            raise DsbError("rank and world_size go together. Give both, or neither.")
        self._is_given = rank is not None
        self._share = RankShare(0, 1, batch_size)
        if self._is_given:
            world_size = require_int("world_size", world_size, 1, _MAX_WORLD_SIZE)
            rank = require_int("rank", rank, 0, world_size - 1)
            self._share = RankShare(rank, world_size, batch_size)
        self._follows_group = follows_group
        self._is_made_in_worker = get_worker_info() is not None
        self._last_warning: str | None = None

    def share(self) -> RankShare:
        """Return this process's share, as things stand."""
        if self._follows_group and self._is_in_unnamed_group():
            return self._share._replace(rank=dist.get_rank(), world_size=dist.get_world_size())
        return self._share

    def _is_in_unnamed_group(self) -> bool:
        return not self._is_given and dist.is_available() and dist.is_initialized()

    def warn_if_repeated(self) -> None:
        """Warn the Loader's caller, once, if other processes seem to make the same images."""
        warning = self._repetition()
        if warning and warning != self._last_warning:
            self._last_warning = warning
            warnings.warn(warning, stacklevel=3)

    def _repetition(self) -> str | None:
        if get_worker_info() is not None and not (self._is_given and self._is_made_in_worker):
            return (
                "This Loader runs in a DataLoader's worker, and every worker gets the same images. "
                "It has threads of its own, so iterate over it directly, or else make one in each "
                "worker with its own rank and world_size."
            )
        if not self._follows_group and self._is_in_unnamed_group():
            return (
                "This Loader runs in a process group, and every rank gets the same images. Pass "
                "rank=dist.get_rank() and world_size=dist.get_world_size(), or rank=0 and "
                "world_size=1 if each rank is meant to get them all."
            )
        return None
