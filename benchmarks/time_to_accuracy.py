"""Accuracy against seconds on real images, for whole commands from their start to their exit.

    python benchmarks/time_to_accuracy.py [--photos FOLDER] [--whole FOLDER] [--cifake FOLDER]

curves   the paper's code path, our recipe, finetune_cpu.yaml and patches.yaml, on --photos
sweeps   all the triples of --photos, with patches.yaml and with small_cpu.yaml
whole    patches.yaml on --whole, which holds train/NAME and val/NAME for the same sources
cifake   thumbnails.yaml on --cifake, which holds train/REAL, test/FAKE and so on

With --work, a second call goes on where the first stopped.
"""

import argparse
import csv
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import LogLocator

from ffcv_dsbias import DsbError
from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.report.parts.drawing import (
    GREY,
    add_legend,
    line_style,
    new_figure,
    plain_log_axis,
    styled,
    to_plot,
)

from common import PHOTOS, print_table, require_folder, run, save, work_folder
from samples import CIFAKE, SIX, write_once

PLAIN = "the paper's code path"
CONFIGS = ("small_cpu.yaml", "finetune_cpu.yaml", "patches.yaml")
SIZES = {"n": 200, "n_val": 100}
_POINTS = 5  # on a curve
_DSB = (sys.executable, "-m", "ffcv_dsbias")

Curve = list[tuple[float, float]]
"""Seconds and an accuracy, for each validation."""


def timed_lines(command: Sequence[object], log: Path) -> tuple[list[dict[str, Any]], float]:
    """Run a command. Return its log's lines, each with the time it came, and its seconds."""
    lines: list[dict[str, Any]] = []
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while True:
        has_ended = process.poll() is not None
        seconds = time.perf_counter() - start
        written = log.read_text().split("\n")[:-1] if log.exists() else []
        lines += [json.loads(line) | {"seconds": seconds} for line in written[len(lines) :]]
        if has_ended:
            break
        time.sleep(0.05)
    if process.returncode:
        raise DsbError(f"A command exited with {process.returncode}. See its message above.")
    return lines, seconds


def curve_of(lines: list[dict[str, Any]], seconds: float) -> Curve:
    """Return a run's curve. A point's time has its own validation, and none of the earlier ones."""
    curve = []
    validating = 0.0
    for before, line in itertools.pairwise(lines):
        if line["split"] == "val":
            end = seconds if line is lines[-1] else line["seconds"]
            curve.append((end - validating, line["accuracy"]))
            validating += line["seconds"] - before["seconds"]
    return curve


def remembered(folder: Path, measure: Callable[[], Any]) -> Any:
    """Return a measurement that works in `folder`. One that was cut short starts again."""
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record.write_text(json.dumps(measure()))
    return json.loads(record.read_text())


def train_curve(config: str, root: Path, sources: Sequence[str], seed: int, points: int) -> Curve:
    """Time `dsb-train`, with so many validations."""
    folder = root / "timed" / f"{config}-{seed}"
    flags = {
        "config": config,
        "data.root": root,
        "data.sources": ",".join(sources),
        "training.seed": seed,
        "training.eval_every": load_config(config, {}).training.total_steps // points,
        "run.dir": folder,
    }
    command = [*_DSB, "train", *(f"--{name}={value}" for name, value in flags.items())]
    return remembered(folder, lambda: curve_of(*timed_lines(command, folder / "metrics.jsonl")))


def plain_curve(photos: Path, root: Path, sources: Sequence[str], seed: int) -> Curve:
    """Time the paper's code path, with the numbers of small_cpu.yaml."""
    folder = root / "timed" / f"plain-{seed}"
    log = folder / "metrics.jsonl"
    every = load_config(CONFIGS[0], {}).training.total_steps // _POINTS
    script = Path(__file__).with_name("plain_training.py")
    command = [sys.executable, script, photos, root, ",".join(sources), seed, every, log]
    return remembered(folder, lambda: curve_of(*timed_lines(command, log)))


def timed_sweep(config: str, root: Path, sources: Sequence[str]) -> dict[str, Any]:
    """Time `dsb sweep` on all the triples, with its report, and with a run for each core."""
    folder = root / "timed" / f"{config}-triples"
    flags = {
        "config": config,
        "data.root": root,
        "data.sources": ",".join(sources),
        "sweep.combinations": 3,
        "sweep.parallel": allowed_cores(),
        "run.dir": folder,
    }
    command = [*_DSB, "sweep", *(f"--{name}={value}" for name, value in flags.items())]

    def measure() -> dict[str, Any]:
        _, seconds = timed_lines(command, folder / "no log")
        rows = csv.DictReader((folder / "results.csv").read_text("utf-8-sig").splitlines())
        return {
            "seconds": seconds,
            "rows": {row["sources"]: float(row["accuracy"]) for row in rows},
        }

    return remembered(folder, measure)


def draw(curves: dict[str, list[Curve]], chance: float, path: Path) -> None:
    """Plot each seed's curve."""
    with styled():
        figure = new_figure(2.3)
        axes = figure.subplots()
        for number, (name, seeds) in enumerate(curves.items()):
            for curve in seeds:
                seconds, accuracies = zip(*curve, strict=True)
                percents = [100 * accuracy for accuracy in accuracies]
                label = name if curve is seeds[0] else None
                axes.plot(seconds, percents, ".-", label=label, **line_style(number))
        axes.axhline(100 * chance, color=GREY, linestyle=":", label="chance")
        axes.set(ylim=(0, 100), xlabel="seconds from the command's start", ylabel="accuracy, %")
        axes.grid(True)
        plain_log_axis(axes)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        add_legend(figure, *axes.get_legend_handles_labels())
        path.write_bytes(to_plot(figure, path.stem, "").render("png"))


def show(figures: dict[str, Any]) -> None:
    """Print where each curve ends, and each sweep's range."""
    rows = []
    for case in ("curves", "whole", "cifake"):
        for name, seeds in figures.get(case, {}).items():
            seconds, accuracies = zip(*(curve[-1] for curve in seeds), strict=True)
            by_seed = ", ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
            mean = f"{100 * statistics.mean(accuracies):.1f}"
            rows.append([case, name, by_seed, mean, f"{statistics.median(seconds):.0f}"])
    for name, sweep in figures.get("sweeps", {}).items():
        percents = [100 * accuracy for accuracy in sweep["rows"].values()]
        span = f"{min(percents):.1f} to {max(percents):.1f}"
        mean = f"{statistics.mean(percents):.1f}"
        rows.append(["sweeps", name, span, mean, f"{sweep['seconds']:.0f}"])
    print_table(["case", "training", "accuracies", "mean", "seconds"], rows)


def measure(args: argparse.Namespace, work: Path) -> dict[str, Any]:
    """Run the cases. The contestants take turns within each seed."""
    names = args.sources.split(",")
    figures: dict[str, Any] = {}
    root = work / "photos"
    if {"curves", "sweeps"} & set(args.cases):
        require_folder(args.photos, "--photos")
        for name in names:
            write_once(name, args.photos / name, root, **SIZES)
    if "curves" in args.cases:
        figures["curves"] = {name: [] for name in (PLAIN, *CONFIGS)}
        for seed in range(args.seeds):
            figures["curves"][PLAIN].append(plain_curve(args.photos, root, names, seed))
            for config in CONFIGS:
                figures["curves"][config].append(train_curve(config, root, names, seed, _POINTS))
        draw(figures["curves"], 1 / len(names), args.out.with_suffix(".png"))
    if "sweeps" in args.cases:
        configs = CONFIGS[-1], CONFIGS[0]
        figures["sweeps"] = {config: timed_sweep(config, root, names) for config in configs}
    for case, config, sources, seeds in (
        ("whole", "patches.yaml", names, args.seeds),
        ("cifake", "thumbnails.yaml", CIFAKE, 1),
    ):
        if case in args.cases:
            images = getattr(args, case)
            require_folder(images, f"--{case}")
            for name in sources:
                write_once(name, images, work / case)
            curves = [train_curve(config, work / case, sources, seed, 1) for seed in range(seeds)]
            figures[case] = {config: curves}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cases = ["curves", "sweeps", "whole", "cifake"]
    parser.add_argument("--cases", nargs="+", choices=cases, help="default: all that have images")
    parser.add_argument("--photos", type=Path, default=PHOTOS, help="a folder for each source")
    parser.add_argument("--sources", default=",".join(SIX))
    parser.add_argument("--whole", type=Path, metavar="FOLDER")
    parser.add_argument("--cifake", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("time-to-accuracy.json"))
    args = parser.parse_args()
    lacking = [case for case in ("whole", "cifake") if not getattr(args, case)]
    for case in set(args.cases or ()) & set(lacking):
        parser.error(f"the case {case} needs --{case}")
    args.cases = args.cases or [case for case in cases if case not in lacking]
    with work_folder(args.work) as work:
        figures = measure(args, work)
    show(figures)
    save(args.out, figures)


if __name__ == "__main__":
    run(main)
