"""The loader alone on each shipped input, as a share of the full recipe's rate in the same run."""

import argparse
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from ffcv_dsbias import write
from ffcv_dsbias.common.workspace import Workspace
from ffcv_dsbias.config.input_spec import CUES
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.config.schema import Config
from ffcv_dsbias.loader.backends.select import LoaderOptions
from ffcv_dsbias.loader.runtime.batches import MAX_BATCHES_AHEAD
from ffcv_dsbias.loader.stream import Stream
from ffcv_dsbias.selection.classes import open_run_sources
from ffcv_dsbias.training.data.split import Split

from common import PHOTOS, median_ratio, print_table, require_folder, verdict
from timer import Timer

FULL_RECIPE = "rn50_ycd.yaml"
_CPU = torch.device("cpu")


class Input(NamedTuple):
    """A shipped config with some other values, and the shares that it must and should reach."""

    config: str
    values: dict[str, Any]
    must_reach: float
    aim: float


INPUTS = {
    "the full recipe": Input(FULL_RECIPE, {}, 1, 1),
    "xray.yaml": Input("xray.yaml", {}, 1, 1.5),
    "with augment.intensity": Input("xray.yaml", {"augment.intensity": 0.5}, 0.25, 0.5),
    **{
        cue: Input(FULL_RECIPE, {"data.cue": cue}, *((0.25, 0.5) if cue == "edges" else (0.5, 0.8)))
        for cue in CUES
        if cue != "none"
    },
    "MoCo's two views": Input("moco_ycd.yaml", {}, 0.15, 0.3),
    "patches.yaml": Input("patches.yaml", {}, 5, 10),
}


def stand_ins(config: Config, images: Path, root: Path) -> tuple[str, ...]:
    """Write a folder once for each of a config's sources, and return the names."""
    is_x_ray = config.data.channels == 1
    names = tuple(f"{'film' if is_x_ray else 'photo'}{n}" for n in range(len(config.data.sources)))
    for seed, name in enumerate(names):
        if not Workspace(root).source(name).exists():
            write(name, path=images, root=root, n_val=1, seed=seed, grey_square=is_x_ray)
    return names


def stream_of(row: Input, images: Path, root: Path, options: LoaderOptions) -> Stream:
    """Return an input's training stream, on stand-ins for its sources."""
    values = {**row.values, "data.root": root}
    sources = stand_ins(load_config(row.config, values), images, root)
    config = load_config(row.config, {**values, "data.sources": sources})
    split = Split(open_run_sources(config), "train", config)
    return split.for_training(options, config.data.resolution)


def loader_rate(stream: Stream, micro_batch: int, timer: Timer) -> float:
    """Return the images a second that a stream makes, once its queue has been emptied."""
    with closing(stream.training(0, micro_batch)) as parts:
        return timer.rate((len(images) for images, _ in parts), skip=MAX_BATCHES_AHEAD + 1)


def measure(args: argparse.Namespace) -> dict[str, Any]:
    """Time each input between two timings of the full recipe, and print the table."""
    photos = args.images or PHOTOS / "imagenet"
    x_rays = args.xrays or photos
    require_folder(photos, "--images")
    require_folder(x_rays, "--xrays")
    timer = Timer(_CPU, args.seconds)
    options = LoaderOptions(_CPU, workers=args.workers)
    with tempfile.TemporaryDirectory() as work:
        streams = {
            name: stream_of(
                row, x_rays if row.config == "xray.yaml" else photos, Path(work), options
            )
            for name, row in INPUTS.items()
        }
        full_recipe = streams.pop("the full recipe")
        rates: dict[str, list[float]] = {name: [] for name in streams}
        references: dict[str, list[float]] = {name: [] for name in streams}
        before = loader_rate(full_recipe, 128, timer)
        for name in tqdm([*streams] * args.rounds, desc="timing"):
            rates[name].append(loader_rate(streams[name], 128, timer))
            after = loader_rate(full_recipe, 128, timer)
            references[name].append((before + after) / 2)
            before = after

    full_rate = statistics.median(rate for rounds in references.values() for rate in rounds)
    shares = {name: median_ratio(rates[name], references[name]) for name in rates}
    rows = [["the full recipe", f"{full_rate:,.0f}", "", "", "", ""]]
    for name, share in shares.items():
        _, _, must_reach, aim = INPUTS[name]
        figures = f"{statistics.median(rates[name]):,.0f}", f"{share:.2f}"
        rows.append([name, *figures, str(must_reach), str(aim), verdict(share, must_reach, aim)])
    print_table(["input", "images/s", "share", "must reach", "aim", ""], rows)
    return {"full_recipe": full_rate, "shares": shares, "rounds": rates}
