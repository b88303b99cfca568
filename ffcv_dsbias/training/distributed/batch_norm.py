"""Keeps BatchNorm's running statistics the same for any number of processes.

Each pass multiplies a statistic by d = 1 - momentum and adds a term of its own. So a rank that
starts from zero ends with just its own terms, and one process's result is the sum of the ranks',
each multiplied by d once for every pass that comes after its last. DDP's own way keeps the first
rank's statistics alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ...common.errors import DsbError
from .world import World


def batch_norms(model: nn.Module) -> list[Any]:
    """Return a model's BatchNorm layers, of any dimension."""
    return [part for part in model.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)]


class RunningStatistics:
    """In a step this rank makes `passes` of the passes, and `later_passes` follow on others."""

    def __init__(self, model: nn.Module, world: World, passes: int, later_passes: int) -> None:
        self._world = world
        self._passes = passes
        self._later_passes = later_passes
        # A frozen layer stays in evaluation mode, and needs its statistics on every rank.
        layers = [
            layer for layer in batch_norms(model) if layer.track_running_stats and layer.training
        ]
        if world.size == 1:
            layers = []
        if any(layer.momentum is None for layer in layers):
            raise DsbError(
                "BatchNorm with momentum=None cannot be shared among processes. Give it a "
                "momentum, or train in one process."
            )
        self._counters = [layer.num_batches_tracked for layer in layers]
        self._values = [v for layer in layers for v in (layer.running_mean, layer.running_var)]
        widths = torch.tensor([2 * layer.num_features for layer in layers], dtype=torch.long)
        self._layer_of_value = torch.arange(len(layers)).repeat_interleave(widths).to(world.device)
        self._decays = torch.tensor([1 - layer.momentum for layer in layers], device=world.device)

    @contextmanager
    def merged(self) -> Iterator[None]:
        """Wrap one step's passes, and leave every rank with the statistics of them all."""
        if not self._values:
            yield
            return
        counts_before = torch.stack(self._counters)
        if not self._world.is_main:
            torch._foreach_zero_(self._values)
        yield
        # Counted, since a pass may use a layer twice.
        calls = (torch.stack(self._counters) - counts_before).float()
        later_calls = calls * self._later_passes / max(self._passes, 1)
        weights = (self._decays**later_calls)[self._layer_of_value]
        terms = torch.cat([torch.cat(self._values) * weights, calls])
        if self._passes == 0:  # an idle rank's pass does not count
            terms.zero_()
        totals = self._world.all_reduce_sum(terms)
        *values, all_calls = totals.split([*map(len, self._values), len(self._counters)])
        torch._foreach_copy_(self._values, values)
        torch._foreach_copy_(self._counters, (counts_before + all_calls.long()).unbind())
