"""A config's loader alone, its model alone and the two together, with the trainer's own parts."""

import argparse
import dataclasses
import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import peer_writers
import torch

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.common.host import worker_count
from ffcv_dsbias.common.workspace import Workspace
from ffcv_dsbias.config.loading import load_config, to_yaml
from ffcv_dsbias.config.reference import ENGINES
from ffcv_dsbias.config.schedule import stages
from ffcv_dsbias.config.schema import Config
from ffcv_dsbias.loader.backends.select import LoaderOptions
from ffcv_dsbias.loader.engines.ffcv_library import ffcv_problem
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.training.components import RunComponents
from ffcv_dsbias.training.distributed.world import World, joined
from ffcv_dsbias.training.torch_setup import torch_setup

import peers
from common import require_folder, save
from config_report import MODEL, PAPER, TOGETHER, conclude, show
from generated import generate
from input_rates import INPUTS, loader_rate, stand_ins, stream_of
from timer import Timer

_GENERATED_IMAGES = 240
_IMAGES_FOR_PEERS = 1024
_CPU_BATCH_SIZE = 32
_AUGMENTED_BATCHES = 30, 256
_GPU_SLEEP_CYCLES = 10_000_000


def _with_data(config: Config, images: Path | None, work: Path) -> tuple[Config, Path | None]:
    """Return the config on its own sources if they are written, or on stand-ins from a folder."""
    data = config.data
    root = config.data.workspace
    if images is None and all(Workspace(root).source(name).is_dir() for name in data.sources):
        return config, None
    folder = images or generate(work / "generated", _GENERATED_IMAGES)
    require_folder(folder, "--images")
    names = stand_ins(config, folder, work)
    unset: dict[str, Any] = {"n": None, "pool": None, "stage_dir": None, "view": "plain"}
    data = dataclasses.replace(data, root=str(work), sources=names, **unset)
    return dataclasses.replace(config, data=data), folder


def _loaders(
    components: RunComponents, config: Config, timer: Timer
) -> Iterator[tuple[str, float]]:
    """Yield each usable engine with the rate of the loader alone."""
    for engine in ENGINES:
        if engine == "auto" or (engine == "ffcv" and ffcv_problem()):
            continue
        options = dataclasses.replace(components.options, engine=engine, gpu_decodes=None)
        stream = components.train_split.for_training(options, config.data.resolution)
        if stream.engine.name == engine:  # else it has said why not
            yield engine, loader_rate(stream, components.shard.micro_batch_size, timer)


def _augmentation_milliseconds(components: RunComponents, options: LoaderOptions) -> float:
    """Return the GPU's own time to augment 256 images, with the launches queued in advance."""
    from ffcv_dsbias.loader.gpu.augment import augment

    backend = components.train.selection.backend
    times = []
    count, size = _AUGMENTED_BATCHES
    for plan in itertools.islice(components.train.planner.training(0, size), count):
        shape = len(plan), backend.side, backend.side, 3
        pixels = torch.randint(256, shape, dtype=torch.uint8, device=options.device)
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(_GPU_SLEEP_CYCLES)
        start.record()
        augment(pixels, plan, len(plan), options.dtype, backend.side_stream)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 256 / len(plan))
    return statistics.median(times)


def _steps(
    components: RunComponents, config: Config, timer: Timer, rounds: int
) -> dict[int, dict[str, list[float]]]:
    """Return each round's rates by resolution, for the model alone and with its loader."""
    learner = components.learner()
    by_resolution = {}

    def steps(parts: Iterator[Any]) -> Iterator[int]:
        for step in itertools.count():
            learner.step(step % config.training.total_steps, parts)
            yield config.training.batch_size

    for side in dict.fromkeys(side for _, side in stages(config)):
        stream = components.train_at(side)
        rates: dict[str, list[float]] = {MODEL: [], TOGETHER: []}
        replayed: list[Any] = []
        with closing(stream.training(0, components.shard.micro_batch_size)) as parts:
            while sum(len(images) for images, _ in replayed) < config.training.batch_size:
                replayed.append(next(parts))
        alone = steps(itertools.cycle(replayed))
        next(alone)
        for _ in range(rounds):
            rates[MODEL].append(timer.rate(alone, skip=0))
            with closing(stream.training(0, components.shard.micro_batch_size)) as parts:
                rates[TOGETHER].append(timer.rate(steps(parts), skip=1))
        by_resolution[side] = rates
    return by_resolution


def _plain_jpegs(components: RunComponents, folder: Path) -> list[Path]:
    """Save some of the same images as the peers' users have them: without restart markers."""
    folder.mkdir()
    for number, file in enumerate(components.train.files):
        for index in range(min(len(file), _IMAGES_FOR_PEERS // len(components.train.files))):
            file.image(index).save(folder / f"{number}-{index}.jpg", quality=90)
    return sorted(folder.iterdir())


def _peers(
    components: RunComponents, config: Config, timer: Timer, work: Path
) -> Iterator[tuple[str, float]]:
    """Yield each peer that is installed with its rate."""
    files = _plain_jpegs(components, work / "plain")
    device = components.options.device
    side = config.data.resolution
    workers = worker_count(config.data.workers)
    size = max(config.training.micro_batch_size // 2 * 2, 2)  # timm mixes only even batches
    model = build_model(config.model.arch, 3, side).to(memory_format=torch.contiguous_format)
    model.to(device)
    with closing(peers.timm_batches(files, size, side, workers, 10**6, device)) as batches:
        passes = max(config.training.batch_size // size, 1)
        loop = peers.papers_passes(model, batches, passes, components.precision)
        # A DataLoader holds two batches for each worker, and delivers in bursts of one from each.
        yield PAPER, timer.rate(loop, skip=3 * workers, burst=workers)
    if peers.has_dali():
        batches_of_dali = (256 for _ in peers.dali_batches(files, 256, side, workers, device))
        yield "DALI alone, crop + flip + normalise", timer.rate(batches_of_dali, skip=4)
    if not ffcv_problem():  # last, since it changes the process's thread counts
        peer_writers.stock_write(files, work / "stock.beton", workers)
        stock = peers.stock_batches(work / "stock.beton", size, side, workers, 2000)
        yield "stock FFCV alone, crop + flip", timer.rate((len(b[0]) for b in stock), skip=5)


def _scaling(
    config: Config, engine: str, sizes: list[int], work: Path
) -> Iterator[tuple[str, float]]:
    """Yield each world size with the rate of a short real run at the full resolution."""
    (work / "scaling.yaml").write_text(to_yaml(config), encoding="utf-8")
    for size in sizes:
        overrides = {
            "training.steps": 4 * size + 1,
            "data.resolution_stages": "1",
            "dist.world_size": size,
            "run.dir": work / f"world-{size}",
            "data.engine": engine,  # or `auto` might choose another
        }
        yield str(size), train(work / "scaling.yaml", overrides)["images_per_second"]


def _world_sizes(text: str | None, world: World) -> list[int]:
    """Return the sizes above 1 in --world-sizes, or the powers of two up to the GPUs present."""
    if text is None:
        present = torch.cuda.device_count() if world.device.type == "cuda" else 1
        return sorted({min(2**power, present) for power in range(1, 8)} - {1})
    if not all(part.isdecimal() and int(part) > 0 for part in text.split(",")):
        raise DsbError(f"--world-sizes must be numbers, as in 2,4, not {text!r}.")
    return sorted({int(part) for part in text.split(",")} - {1})


def _with_cpu_batch(config: Config) -> Config:
    """Return the config with a batch that a CPU can time, and as many steps as before."""
    print(f"On a CPU, steps are timed with {_CPU_BATCH_SIZE} images.", file=sys.stderr)
    steps = config.training.total_steps
    training = dataclasses.replace(config.training, batch_size=_CPU_BATCH_SIZE, steps=steps)
    return dataclasses.replace(config, training=training)


def measure(args: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Time a config, print what that means, and save it.

    The JSON is saved after each timing, so that a benchmark cut short keeps what it has.
    """
    asked = load_config(args.config, {**overrides, "dist.world_size": 1, "data.score_seen": True})
    with (
        tempfile.TemporaryDirectory() as scratch,
        joined(asked) as world,
        torch_setup(world.device, 0),
    ):
        work = Path(scratch)
        sizes = _world_sizes(args.world_sizes, world)
        config, folder = _with_data(asked, args.images, work)
        if world.device.type == "cpu" and config.training.batch_size > _CPU_BATCH_SIZE:
            config = _with_cpu_batch(config)
        components = RunComponents(config, world)
        components.choose_precision()
        timer = Timer(world.device, args.seconds)
        info = {
            "config": args.config,
            "arch": config.model.arch,
            "data": str(args.images or ("generated images" if folder else "its own sources")),
            **components.describe(),
            "workers": worker_count(config.data.workers),
        }
        figures: dict[str, Any] = {"about": info, "loader": {}, "peers": {}, "scaling": {}}

        def collect(name: str, timings: Iterator[tuple[str, float]]) -> None:
            for key, value in timings:
                figures[name][key] = value
                print(f"{name}, {key}: {value:,.0f} images/s", file=sys.stderr)
                save(args.out, conclude(figures, asked), quiet=True)

        figures["steps"] = _steps(components, config, timer, args.rounds)
        if world.device.type == "cuda" and info["kernels"] == "triton":
            figures["augmentation_ms_per_256"] = _augmentation_milliseconds(
                components, components.options
            )
        collect("loader", _loaders(components, config, timer))
        if config.input_spec(training=True).is_transformed:  # which no peer makes
            if folder:
                full = stream_of(INPUTS["the full recipe"], folder, work, components.options)
                figures["peers"]["our full recipe, loader alone"] = loader_rate(full, 128, timer)
        elif not args.no_peers:
            collect("peers", _peers(components, config, timer, work))
        del components
        torch.cuda.empty_cache()
        collect("scaling", _scaling(config, info["engine"], sizes, work))
    conclusions = conclude(figures, asked)
    show(conclusions)
    save(args.out, conclusions)
