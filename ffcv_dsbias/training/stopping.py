"""Lets a stop request end a long step or a validation early, on every rank alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor

from ..common.signals import Dropped, StopRequest
from .distributed.world import World
from .learner import Learner

T = TypeVar("T")
Parts = Iterator[tuple[Tensor, Tensor]]
_LONG_STEP_SECONDS = 2.0
_LONG = 1  # the vote of a rank that has had no signal, but whose step was long


class StepStopper:
    """Answers a stop request after a short step, and between the passes of a long one.

    A step is expected to be as long as the last. Only a long one pays for the ranks' votes between
    its passes, and for a copy of the buffers, which are all that an unfinished step has changed.
    """

    def __init__(self, stop: StopRequest, learner: Learner) -> None:
        self._stop = stop
        self._learner = learner
        self._world = learner.world
        passes = learner.shard.passes(len(learner.shard.slots))
        self._votes = min(self._world.gather(passes)) - 1  # in a step, and the same on every rank
        self._is_first = True
        self._was_long = True
        self.is_asked = False  # as all the ranks have agreed

    @contextmanager
    def step(self, parts: Parts) -> Iterator[Parts]:
        """Wrap a step that trains on what this yields. It raises Dropped if the step is undone.

        Afterwards `is_asked` says whether any rank has had a signal.
        """
        start = time.perf_counter()
        buffers = list(self._learner.model.buffers()) if self._was_long and self._votes else None
        before = [buffer.clone() for buffer in buffers or ()]
        # The first step may compile for minutes, and all that came before it is saved.
        is_free = self._is_first and self._world.size == 1
        try:
            with self._stop.at_once() if is_free else nullcontext():
                yield parts if buffers is None else self._with_votes(parts)
        except Dropped:
            if buffers:
                torch._foreach_copy_(buffers, before)
            raise
        self._is_first = False
        self._was_long = self._vote(time.perf_counter() - start > _LONG_STEP_SECONDS)

    def drop_if_asked(self) -> None:
        """Raise Dropped if any rank has had a signal. Every rank calls this."""
        if self._vote(was_long=False):
            raise Dropped

    def _with_votes(self, parts: Parts) -> Parts:
        size = self._learner.shard.micro_batch_size
        passes = 0
        for images, targets in parts:
            for micro_batch in zip(images.split(size), targets.split(size), strict=True):
                if 0 < passes <= self._votes:
                    self.drop_if_asked()
                passes += 1
                yield micro_batch

    def _vote(self, was_long: bool) -> bool:
        """Share any rank's signal. Returns whether there is one, or any rank's step was long."""
        largest = self._world.all_reduce_max(self._stop.signal or _LONG * was_long)
        self.is_asked = largest > _LONG
        if self.is_asked:
            self._stop.signal = largest
        return largest > 0


def until_stopped(batches: Iterator[T], world: World) -> Iterator[T]:
    """Yield a validation's batches. If a rank is asked to stop, raise Dropped on all of them."""
    stop = StopRequest.innermost
    for batch in batches:
        if stop and stop.signal:
            break
        yield batch
    if stop and (signal := world.all_reduce_max(stop.signal or 0)):
        stop.signal = signal
        raise Dropped
