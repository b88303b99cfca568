"""How a step's images are divided among the ranks, and into micro-batches."""

import gc
import math
from dataclasses import dataclass

import numpy as np
import torch

from ...common.errors import DsbError, say_once
from ...config.schema import TrainingConfig
from ...loader.device import first_line, is_out_of_memory
from ...loader.plan.order import sources_of_slots
from ..distributed.batch_norm import batch_norms
from ..trainable import Trainable
from .trial import trial_pass

_LARGEST = {"cuda": 512, "cpu": 128}  # where `auto` starts its search
_LOADER_BYTES = 2 << 30
_COPIES_OF_THE_WEIGHTS = 4  # AdamW's two states, the last pass's gradients and DDP's buckets
_TRIAL_STEPS = 256


@dataclass(frozen=True)
class RankShard:
    """A rank's slots of every step. DDP needs a pass even of an idle rank, which then counts 0.

    `label_leak` is set if BatchNorm would now and then get a micro-batch that lacks a source. It
    is the message with which a new run is refused.
    """

    slots: range
    micro_batch_size: int
    idle: bool = False
    label_leak: str | None = None

    def passes(self, count: int) -> int:
        """Return the number of micro-batches that `count` images make."""
        return math.ceil(count / self.micro_batch_size)


def in_micro_batches(objective: Trainable) -> RankShard:
    """Return this rank's shard for a loss that is a sum over the images."""
    config = objective.config
    training = config.training
    world = objective.world
    has_batch_norm = bool(batch_norms(objective.model))
    size = training.micro_batch_size
    label_leak = None
    if has_batch_norm:
        _check_all_sources_fit(training, 2 if config.data.labels else len(config.data.classes))
        if not config.data.labels:  # those are drawn as they come, and not dealt
            label_leak = _label_leak(training, len(config.data.classes))
    # BatchNorm must see the same images together on any hardware, so its passes are never split.
    unit = size if has_batch_norm else 1
    units = math.ceil(training.batch_size / unit)
    if world.is_main and units < world.size:
        say_once(
            f"Only {units} of the {world.size} processes have work, as a step has {units} "
            f"micro-batches of {unit}. Start fewer, or raise training.batch_size."
        )
    slots = world.shard(training.batch_size, unit)
    if not slots:
        return RankShard(range(unit), size, idle=True, label_leak=label_leak)
    if training.micro_batch == "auto" and not has_batch_norm:
        size = largest_that_fits(objective, min(_LARGEST[world.device.type], len(slots)))
    return RankShard(slots, size, label_leak=label_leak)


def _check_all_sources_fit(training: TrainingConfig, classes: int) -> None:
    """Refuse a micro-batch too small for the sources, with which BatchNorm would leak the label."""
    size = training.micro_batch_size
    smallest = training.batch_size % size or size
    if smallest < classes:
        raise DsbError(
            f"A micro-batch of {smallest} cannot hold all {classes} sources, so BatchNorm would "
            f"leak the label. Make training.batch_size ({training.batch_size}) a multiple of "
            f"training.micro_batch ({size}), and both at least {classes}."
        )


def _label_leak(training: TrainingConfig, sources: int) -> str | None:
    """Describe the fault and its remedy if some micro-batches are dealt without a source."""
    batch_size = training.batch_size
    size = training.micro_batch_size
    if _holds_every_source(batch_size, size, sources):
        return None
    divisors = (n for n in range(size + 1, batch_size + 1) if batch_size % n == 0)
    enough = next((n for n in divisors if _holds_every_source(batch_size, n, sources)), batch_size)
    return (
        f"With training.batch_size {batch_size} and training.micro_batch {size}, some "
        f"micro-batches lack one of the {sources} sources, so BatchNorm would leak the label. "
        f"Set training.micro_batch to {enough}."
    )


def _holds_every_source(batch_size: int, size: int, sources: int) -> bool:
    """Deal some steps, and say whether each of their micro-batches of `size` has every source.

    That depends on where the micro-batches fall among the rounds of the deal. The steps and the
    seed are fixed, so that a config is accepted or refused whatever its own are.
    """
    micro_batch_of_slot = np.arange(batch_size) // size
    for step in range(_TRIAL_STEPS):
        is_held = np.zeros((math.ceil(batch_size / size), sources), bool)
        is_held[micro_batch_of_slot, sources_of_slots(0, step, batch_size, sources)] = True
        if not is_held.all():
            return False
    return True


def largest_that_fits(objective: Trainable, most: int) -> int:
    """Return `most` if a pass of that size fits, or else the largest power of two that does."""
    size = most
    while failure := _lack_of_memory(objective, size):
        if size == 1:
            raise DsbError(
                f"Not even one image fits in the GPU's memory ({failure}). Lower data.resolution, "
                "choose a smaller model.arch, or end the other programs that use the GPU."
            )
        size = 2 ** (math.ceil(math.log2(size)) - 1)
    return size


def _lack_of_memory(objective: Trainable, size: int) -> str | None:
    """Try a pass while memory is held back for the rest of a run, and return why it failed."""
    device = objective.world.device
    reserve = _COPIES_OF_THE_WEIGHTS * sum(w.nbytes for w in objective.model.parameters())
    if device.type == "cuda":
        reserve += min(_LOADER_BYTES, torch.cuda.mem_get_info(device)[0] // 4)
    held_back = []
    try:
        held_back.append(torch.empty(reserve, dtype=torch.uint8, device=device))
        trial_pass(objective, size)
        return None
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return first_line(error) or "out of memory"
    finally:
        held_back.clear()
        objective.model.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()
