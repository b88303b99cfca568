"""Which images of each batch one rank makes."""

import math
import warnings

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


class RankShare:
    """One rank's share of every batch. The arguments are the Loader's."""

    def __init__(self, rank: int | None, world_size: int | None, batch_size: int) -> None:
        if (rank is None) != (world_size is None):
            raise DsbError("rank and world_size go together. Give both, or neither.")
        self._is_given = rank is not None
        self._rank = 0
        self._world_size = 1
        if self._is_given:
            self._world_size = require_int("world_size", world_size, 1, _MAX_WORLD_SIZE)
            self._rank = require_int("rank", rank, 0, self._world_size - 1)
        self._is_made_in_worker = get_worker_info() is not None
        self._last_warning: str | None = None
        self.batch_size = batch_size
        self.whole_batch_size = batch_size * self._world_size
        self.slots = self._of(range(self.whole_batch_size))

    def _of(self, batch: range) -> range:
        """Return this rank's run of a batch. The ranks' lengths differ by at most one."""
        share = shard(len(batch), self._rank, self._world_size)
        return batch[share.start : share.stop]

    def of_each_batch(self, count: int) -> list[range]:
        """Return this rank's positions in each batch of `count` images, where it has any."""
        images = range(count)
        size = self.whole_batch_size
        shares = (self._of(images[at : at + size]) for at in range(0, count, size))
        return [share for share in shares if share]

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
        if not self._is_given and dist.is_available() and dist.is_initialized():
            return (
                "This Loader runs in a process group, and every rank gets the same images. Pass "
                "rank=dist.get_rank() and world_size=dist.get_world_size(), or rank=0 and "
                "world_size=1 if each rank is meant to get them all."
            )
        return None
