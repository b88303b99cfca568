"""What a dry run prints, for one run or for a sweep. It writes nothing."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...common.errors import DsbError, printable
from ...readers.recipe import recipe_names
from ...report.terminal.text import align
from ...slurm.cluster import batch_script
from ...slurm.schema import SlurmConfig
from ...store.source import open_sources
from .cost import Cost, project
from .plan import PlannedRun
from .slurm import RunJob
from .survey import PapersSample, papers_sample, planned_sample

_LINE_WIDTH = 100
_FAR_SMALLER = 0.1  # of the paper's sample
_WORTH_CACHING = 2e9  # bytes of images. Any job has the memory for fewer.
_GB_FOR_A_PROCESS = 8  # a guess at what it needs beside the cache
_LOADER_MARGIN = 1.15  # a loader that is no further ahead than this holds the training back


class DryRun(NamedTuple):
    """The text to print, and why the runs could not start, if they could not."""

    text: str
    problem: str | None


def dry_run(
    runs: Sequence[PlannedRun], assumed_rate: float | None, slurm: SlurmConfig | None, logs: Path
) -> DryRun:
    """Check and project some runs. `slurm` is None for this machine, and `logs` is for Slurm."""
    costs = project(runs, assumed_rate, slurm)
    notes = [*_on_hours(costs, assumed_rate, slurm), *_on_limits(costs)]
    notes += [*_on_memory(costs, slurm), *_on_small_sources(runs)]
    blocks = [_table(costs), *(textwrap.fill(note, _LINE_WIDTH) for note in notes)]
    problems = {cost.problem: cost.run.name for cost in costs if cost.problem}
    lines = [f"{name}: {problem}" for problem, name in problems.items()]

    unwritten = list(dict.fromkeys(name for run in runs for name in run.data.unwritten))
    workspace = runs[0].config.data.workspace
    is_planned = {name.partition(".")[0] for name in unwritten} <= set(recipe_names(workspace))
    sample = max(planned_sample(run.config) for run in runs)
    try:
        open_sources(workspace, unwritten, sample.train if is_planned else None)
    except DsbError as error:  # it has the commands that write them
        blocks.append(textwrap.fill(_on_unwritten(len(unwritten), sample), _LINE_WIDTH))
        (blocks if is_planned else lines).append(str(error))  # another name may be mistyped

    due = [cost.run for cost in costs if cost.timing]
    if slurm and due:
        script = batch_script(RunJob(due[0]), slurm, logs)
        blocks.append(f"The batch script for {due[0].name}:\n\n{script}")
    return DryRun(printable("\n\n".join(blocks)), "\n".join(lines) or None)


def _table(costs: Sequence[Cost]) -> str:
    is_timed = all(cost.hours is not None for cost in costs)
    total_hours = sum(cost.hours or 0 for cost in costs)
    decimals = 3 if total_hours < 1 else 1

    def row(name: str, state: str, steps: int, hours: float | None, size: int) -> list[str]:
        hours_text = "?" if hours is None else f"{hours:,.{decimals}f}"
        return [name, state, f"{steps:,}", hours_text, f"{size / 1e6:,.1f}"]

    steps = [cost.run.config.training.total_steps for cost in costs]
    table = [["run", "state", "steps", "hours", "MB"]]
    for cost, count in zip(costs, steps, strict=True):
        table.append(row(cost.run.name, cost.state, count, cost.hours, cost.bytes))
    if len(costs) > 1:
        size = sum(cost.bytes for cost in costs)
        table.append(
            row(f"all {len(costs)}", "", sum(steps), total_hours if is_timed else None, size)
        )
    return align(table)


def _on_hours(
    costs: Sequence[Cost], assumed_rate: float | None, slurm: SlurmConfig | None
) -> Iterator[str]:
    remedy = "Give --assume-rate, the images a second on one GPU, to project them for GPUs."
    if any(cost.hours is None for cost in costs):
        yield f"A run cannot be timed without its data, so some hours are unknown. {remedy}"
    known = [cost for cost in costs if cost.timing and cost.hours is not None]
    if not known:
        return
    timing = known[0].timing
    assert timing
    text = "The hours and the disk are what is still needed. "
    if assumed_rate:
        text += f"The hours assume {assumed_rate:,g} images a second on each GPU."
    else:
        text += f"The hours are from a few timed steps on {timing.machine}."
    gpus = known[0].gpus
    if gpus:
        gpu_hours = sum(cost.gpus * (cost.hours or 0) for cost in known)
        text += f" A run has {gpus} GPU{'s' * (gpus > 1)}, and all need {gpu_hours:,.1f} GPU-hours."
        if gpus > 1:
            text += " The time that GPUs lose in waiting for each other is not counted."
        if len(known) > 1:
            text += " Runs that train side by side divide the total."
    elif (slurm and slurm.gpus_per_node) or known[0].run.config.training.device != "cpu":
        text += f" They are for one process on this CPU. {remedy}"
    yield text


def _on_limits(costs: Sequence[Cost]) -> Iterator[str]:
    """Say what limits the run whose loader has the least to spare."""
    rates = [
        (cost.timing.loader_rate, cost.timing.rates[cost.run.config.data.resolution], cost.run.name)
        for cost in costs
        if cost.timing and cost.timing.rates
    ]
    if not rates:
        return
    loader, training, name = min(rates, key=lambda rate: rate[0] / rate[1])
    figures = (
        f"{name} trains on {training:,.1f} images a second, and its loader can make {loader:,.0f}."
    )
    if loader > _LOADER_MARGIN * training:
        yield f"The model limits the speed: {figures}"
    else:
        yield f"The loader limits the speed: {figures} Give each process more cores."


def _on_memory(costs: Sequence[Cost], slurm: SlurmConfig | None) -> Iterator[str]:
    """Say what the run with the most data reads, unless its job has the memory to keep it all."""
    due = [cost.run for cost in costs if cost.timing]
    run = max(due, key=lambda run: run.data.train_bytes, default=None)
    if run is None or run.data.train_bytes < _WORTH_CACHING:
        return
    gigabytes = run.data.train_bytes / 1e9
    training = run.config.training
    passes = training.total_steps * training.batch_size / sum(run.data.train_images.values())
    text = (
        f"A run reads {gigabytes:,.0f} GB of images at random, {max(passes, 1):,.0f} times over. "
    )
    if run.config.data.stage_dir:
        text += f"It copies the sources to {run.config.data.stage_dir}, which must have the room."
    elif slurm:
        needed = math.ceil(gigabytes) + _GB_FOR_A_PROCESS * RunJob(run).processes_per_node(slurm)
        if slurm.memory and slurm.memory >= needed:
            return
        given = "unset" if slurm.memory is None else slurm.memory
        text += (
            f"Slurm counts cached files as the job's memory, and slurm.memory is {given}. With "
            f"under {needed:,} GB on a node, the job keeps reading from the shared disk. Set "
            f"slurm.memory to {needed}, or data.stage_dir to a folder on the node's own disk."
        )
    else:
        text += (
            "What the memory cannot hold comes from the disk each time. Keep the workspace on a "
            "local SSD, or set data.stage_dir to a folder on one."
        )
    yield text


def _on_small_sources(runs: Sequence[PlannedRun]) -> Iterator[str]:
    for run in runs:
        config = run.config
        counts = run.data.train_images
        if not counts or config.data.n or config.data.classes != config.data.sources:
            continue
        name = min(counts, key=counts.__getitem__)
        wanted = papers_sample(config).train
        if counts[name] < _FAR_SMALLER * wanted and config.objective.spec.takes_steps:
            seen = config.training.total_steps * config.training.batch_size / len(counts)
            yield (
                f"The sources are far smaller than the paper's: {name} has {counts[name]:,} "
                f"training images, where the paper has {wanted:,}. Each would be seen about "
                f"{seen / counts[name]:,.0f} times, and the accuracy cannot be compared with the "
                "paper's."
            )
            return


def _on_unwritten(count: int, sample: PapersSample) -> str:
    return (
        f"The sources that are not written will take about {count * sample.bytes / 1e9:,.0f} GB "
        f"more, with {sample.train:,} training images each and the default quality. "
        "docs/table-2.md says where to get the paper's six."
    )
