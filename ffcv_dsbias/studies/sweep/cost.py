"""`--dry-run`: each run's hours and disk, from a few timed steps or from a rate that is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...common.errors import DsbError
from ...common.progress import tqdm
from ...common.workspace import view_name
from ...config.schedule import stages
from ...config.schema import KEYS, Config
from ...runs.metrics_file import read_metrics
from ...runs.run_folder import RunRecord
from ...slurm.schema import SlurmConfig
from ...store.source import open_sources
from ...training.distributed.world import device_of_rank
from .plan import PlannedRun
from .timing import Timing, check_and_time, model_alone

_COST_OF_SCORING = 1 / 3  # of a training pass, which also goes backwards
_BYTES_PER_PARAMETER = 16  # the weights twice and AdamW's two states, in float32


@dataclass(frozen=True)
class Cost:
    """What a run still needs. Without a rate `hours` is None, and for a CPU `gpus` is 0."""

    run: PlannedRun
    state: str
    hours: float | None = 0.0
    bytes: int = 0
    gpus: int = 0
    problem: str | None = None
    timing: Timing | None = None


def project(
    runs: Sequence[PlannedRun], assumed_rate: float | None, slurm: SlurmConfig | None
) -> list[Cost]:
    """Return each run's cost. `slurm` is None for runs on this machine."""
    if assumed_rate is not None and not 0 < assumed_rate < math.inf:
        raise DsbError("--assume-rate must be above 0. It is the images a second on one GPU.")
    timings: dict[str, Timing | DsbError] = {}
    costs = []
    for run in tqdm(runs, desc="checking", unit="run", leave=False, delay=2):
        try:
            costs.append(_cost(run, timings, assumed_rate, slurm))
        except DsbError as error:
            costs.append(Cost(run, "cannot run", problem=str(error)))
    return costs


def _cost(
    run: PlannedRun,
    timings: dict[str, Timing | DsbError],
    assumed_rate: float | None,
    slurm: SlurmConfig | None,
) -> Cost:
    config = run.config
    if run.data.problem:
        raise DsbError(run.data.problem)
    if not run.data.unwritten:
        run.home.refuse_other_work(RunRecord(config, run.data.fingerprints))
    if not run.is_due:
        return Cost(run, "done")
    gpus = config.dist.world_size or 1
    if slurm:
        gpus = slurm.nodes * slurm.gpus_per_node
    elif assumed_rate is None:
        device_of_rank(config.training.device, gpus - 1, gpus)  # which raises if they are too few
    timing = _time_once(run, timings, timed=assumed_rate is None)
    rates = timing.rates
    if assumed_rate:  # a pass costs about as much as it has pixels
        full_side = config.data.resolution
        rates = {side: assumed_rate * (full_side / side) ** 2 for _, side in stages(config)}
    elif not timing.on_gpu:
        gpus = 0
    is_trained = run.home.result.exists()
    hours = None
    if rates:
        seconds = 0 if is_trained else _seconds_left(run, rates) / max(gpus, 1)
        seconds += _images_to_test(run) * _scoring_cost(config) / rates[config.data.resolution]
        hours = seconds / 3600
    if is_trained:
        return Cost(run, "to test", hours, 0, gpus, None, timing)
    logit_bytes = 4 * run.data.validation_images * len(config.data.classes)
    size = _BYTES_PER_PARAMETER * timing.parameters + logit_bytes
    state = "started" if run.home.has_work() else "pending"
    return Cost(run, "no data" if run.data.unwritten else state, hours, size, gpus, None, timing)


def _scoring_cost(config: Config) -> float:
    """Return the time to score an image, as a multiple of the time to train on one."""
    return _COST_OF_SCORING * config.data.patches


def _images_to_test(run: PlannedRun) -> int:
    """Return the number of images that a run of a cross sweep has yet to be scored on."""
    data = run.config.data
    names = [view_name(name, data.view) for name in run.home.untested(run.tested_on)]
    return sum(len(source.open("val")) for source in open_sources(data.workspace, names))


def _time_once(run: PlannedRun, timings: dict[str, Timing | DsbError], timed: bool) -> Timing:
    """Check and time a run, unless `timings` has one that must be as fast."""
    config = run.config
    values = [value for name, value in config.experiment().items() if KEYS[name].affects_speed]
    key = repr([values, stages(config), bool(run.data.unwritten)])
    if key not in timings:
        try:
            timings[key] = (
                model_alone(config) if run.data.unwritten else check_and_time(config, timed)
            )
        except DsbError as error:
            timings[key] = DsbError(str(error))  # without the traceback, which holds the model
        torch.cuda.empty_cache()
    timing = timings[key]
    if isinstance(timing, DsbError):
        raise timing
    return timing


def _seconds_left(run: PlannedRun, rates: dict[int, float]) -> float:
    """Return the time that one process would need to finish a run."""
    config = run.config
    training = config.training
    full_rate = rates[config.data.resolution]
    if not config.objective.spec.takes_steps:  # a probe's step is little more than a forward pass
        images = sum(run.data.train_images.values()) + run.data.validation_images
        return images / full_rate
    done = 0
    if run.home.checkpoint.exists():
        done = max((record["step"] for record in read_metrics(run.home.metrics)), default=0)
    seconds = 0.0
    start = done
    for end, side in stages(config):
        seconds += max(end - start, 0) * training.batch_size / rates[side]
        start = max(start, end)
    validations = 1
    if training.eval_every:
        validations += (training.total_steps - done) // training.eval_every
    return seconds + validations * run.data.validation_images * _scoring_cost(config) / full_rate
