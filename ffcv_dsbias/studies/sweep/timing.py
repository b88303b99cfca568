"""For a dry run: passes a config through the checks that start a run, and times a few steps."""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import torch

from ...common.errors import DsbError
from ...common.host import allowed_cores, loader_threads
from ...config.loading import changed
from ...config.schedule import stages
from ...config.schema import Config
from ...loader.runtime.batches import MAX_BATCHES_AHEAD
from ...loader.stream import Stream
from ...models.numerics.precision import Precision
from ...runs.run_folder import RunFolder
from ...training.components import RunComponents
from ...training.distributed.world import World, joined
from ...training.learner import Learner
from ...training.objectives.load import load_objective
from ...training.torch_setup import torch_setup
from ...training.tuning.cpu_speed import timed_batch_size

_SECONDS = 1.0  # the least that a timing lasts
_GPU_BATCH = 1024


@dataclass(frozen=True)
class Timing:
    """A config on this machine. Rates are images a second in one process, and may be missing.

    Attributes:
        parameters: The size of its model.
        machine: The device, the precision and the engine, in words.
        on_gpu: Whether that device is a GPU.
        rates: Those of training, at each of its resolutions.
        loader_rate: That of the loader alone, at the full resolution.
    """

    parameters: int
    machine: str = ""
    on_gpu: bool = False
    rates: dict[int, float] = field(default_factory=dict)
    loader_rate: float = 0.0


def model_alone(config: Config) -> Timing:
    """Return what is known of a config whose sources are not written."""
    cpu = torch.device("cpu")
    with torch_setup(cpu, 0):
        objective = load_objective(config, World(cpu), Precision("fp32", cpu))
        objective.load_initial_weights()
    return Timing(sum(weight.numel() for weight in objective.model.parameters()))


def check_and_time(config: Config, timed: bool) -> Timing:
    """Build all that a run needs, as one of its processes would, or raise DsbError."""
    processes = config.dist.world_size or 1
    workers = config.data.workers or loader_threads(max(allowed_cores() // processes, 1))
    config = changed(config, {"dist.world_size": 1, "data.workers": workers})
    with joined(config) as world, torch_setup(world.device, 0):
        components = RunComponents(config, world, will_run=False)
        if components.shard.label_leak and not RunFolder(config.run.folder).has_work():
            raise DsbError(components.shard.label_leak)
        if not RunFolder(config.run.folder).checkpoint.exists():
            components.objective.load_initial_weights()
        on_gpu = world.device.type == "cuda"
        rates = {}
        loader_rate = 0.0
        if timed:
            components.choose_precision()
            most = timed_batch_size(config)
            if on_gpu:
                most = min(_GPU_BATCH, max(config.training.batch_size // processes, most))
            components = _with_batch_of_at_most(components, most)
            learner = components.learner()
            for _, side in stages(config):
                rates[side] = _training_rate(learner, components.train_at(side))
            loader_rate = _loader_rate(components.train, learner.shard.micro_batch_size)
        info = components.describe()
    machine = f"{info['device_name']} in {info['precision']}, with the {info['engine']} engine"
    return Timing(info["parameters"], machine, on_gpu, rates, loader_rate)


def _with_batch_of_at_most(components: RunComponents, most: int) -> RunComponents:
    config = components.config
    micro_batch = components.shard.micro_batch_size
    if config.training.batch_size <= most:
        return components
    smaller = {
        "training.batch_size": most - most % micro_batch or most,
        "training.steps": config.training.total_steps,
        "training.precision": components.precision.name,
    }
    return RunComponents(changed(config, smaller), components.world, will_run=False)


def _training_rate(learner: Learner, stream: Stream) -> float:
    def steps() -> Iterator[int]:
        while True:
            learner.step(0, parts).item()
            yield stream.batch_size

    with closing(stream.training(0, learner.shard.micro_batch_size)) as parts:
        return _rate(steps(), skip=2)  # those compile, and use up what was loaded meanwhile


def _loader_rate(stream: Stream, micro_batch: int) -> float:
    with closing(stream.training(0, micro_batch)) as parts:
        return _rate((len(images) for images, _ in parts), skip=MAX_BATCHES_AHEAD)


def _rate(counts: Iterator[int], skip: int) -> float:
    sum(itertools.islice(counts, skip))
    start = time.perf_counter()
    images = next(counts)
    while time.perf_counter() - start < _SECONDS:
        images += next(counts)
    return images / (time.perf_counter() - start)
