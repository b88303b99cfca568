"""How fast a model trains on this CPU in each precision.

Instructions for bf16 do not make it the faster one: that depends on the processor and the model.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch._inductor.runtime.cache_dir_utils import cache_dir

from ...common.files import write_text
from ...config.schema import KEYS, Config
from ...models.numerics.precision import Precision
from ...models.undisturbed import undisturbed
from ..trainable import Trainable
from .trial import time_pass

_PIXELS = 64**3  # in a timed pass
_FEWEST_IMAGES = 8
_SECONDS = 2.0  # for all the timing, if a few passes take less
_FEWEST_ROUNDS = 2
_MOST_ROUNDS = 20


def timed_batch_size(config: Config) -> int:
    """Return a number of images that is enough to time on a CPU."""
    return max(_PIXELS // config.data.resolution**2, _FEWEST_IMAGES, len(config.data.classes))


def seconds_per_image(objective: Trainable, precisions: Sequence[str]) -> dict[str, float]:
    """Return the time of a pass in each precision. Every rank calls this, and gets the same.

    A machine times a model once. Its later runs then choose alike, even where the times are close.
    """
    world = objective.world
    path = _record_path(objective, precisions)
    seconds = world.broadcast(json.loads(path.read_text()) if path.exists() else None)
    if seconds is None:
        seconds = world.broadcast(_measure(objective, precisions))
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            write_text(path, json.dumps(seconds))
    return seconds


def _record_path(objective: Trainable, precisions: Sequence[str]) -> Path:
    """Return a file beside torch's own records of what is fastest on this machine."""
    config = objective.config
    work = [value for name, value in config.experiment().items() if KEYS[name].affects_speed]
    machine = dict(torch.cpu.get_capabilities()), torch.get_num_threads(), torch.__version__
    digest = hashlib.sha256(ascii([work, machine, precisions]).encode()).hexdigest()
    return Path(cache_dir(), "dsb-timings", f"{digest[:24]}.json")


def _measure(objective: Trainable, precisions: Sequence[str]) -> dict[str, float]:
    """Time the precisions in turn, and keep each one's best, so that a busy moment does no harm."""
    config = objective.config
    size = min(timed_batch_size(config), config.training.micro_batch_size)
    original = objective.precision

    def one_round() -> list[float]:
        times = []
        for name in precisions:
            objective.precision = Precision(name, original.device)
            times.append(time_pass(objective, size))
        return times

    with undisturbed(objective.model):
        rounds = [one_round(), one_round()]  # the first also prepares the kernels
        wanted = min(max(int(_SECONDS / sum(rounds[1])), _FEWEST_ROUNDS), _MOST_ROUNDS)
        rounds += [one_round() for _ in range(objective.world.broadcast(wanted) - 1)]
    objective.precision = original
    best = [min(times) / size for times in zip(*rounds, strict=True)]
    return dict(zip(precisions, best, strict=True))
