"""Does the fast path learn what the plain one does, and nothing that it should not?

    python benchmarks/learning.py [--photos FOLDER] [--sources a,b,c] [--work DIR]

Trains small_cpu.yaml on the same samples stored in five ways, and a plain timm and Pillow loop on
the original files. As a control it trains on two disjoint halves of one source. With --work, a
second call goes on where the first stopped.
"""

import argparse
import json
import math
import random
import statistics
from pathlib import Path

import numpy as np

from ffcv_dsbias import train
from ffcv_dsbias.config.loading import load_config

from common import PHOTOS, print_table, require_folder, run, save, work_folder
from plain_training import labelled_files, train_plain
from samples import files_of, linked, write_once

CONFIG = "small_cpu.yaml"
PLAIN = "plain timm and Pillow"
QUALITIES = ("raw", "keep", "95", "90", "75")
N_TRAIN = 200
N_VAL = 100


def train_ours(root: Path, sources: list[str], seed: int, steps: int) -> float:
    """Train with this package, and return the accuracy."""
    overrides = {
        "data.root": root,
        "data.sources": sources,
        "run.dir": root / f"{steps}-{seed}",
        "training.seed": seed,
        "training.steps": steps,
    }
    return train(CONFIG, overrides)["accuracy"]


def train_on_halves(files: list[Path], root: Path, seed: int, steps: int) -> float:
    """Return the accuracy of telling two random halves of the files apart."""
    shuffled = random.Random(seed).sample(files, len(files))
    for name, half in (("first", shuffled[::2]), ("second", shuffled[1::2])):
        write_once(name, linked(half, root / "raw" / name), root, n=N_TRAIN // 2, n_val=N_VAL // 2)
    return train_ours(root, ["first", "second"], seed, steps)


def measure(args: argparse.Namespace, work: Path) -> tuple[dict[str, list[float]], list[float]]:
    """Return each pipeline's accuracies by seed, and those of the control."""
    names = args.sources.split(",")
    seeds = range(args.seeds)
    accuracies: dict[str, list[float]] = {}
    for quality in QUALITIES:
        root = work / quality
        for name in names:
            write_once(name, args.photos / name, root, n=N_TRAIN, n_val=N_VAL, quality=quality)
        accuracies[f"ours, {quality}"] = [
            train_ours(root, names, seed, args.steps) for seed in seeds
        ]

    accuracies[PLAIN] = []
    for seed in seeds:
        record = work / f"plain-{args.steps}-{seed}.json"
        if not record.exists():
            config = load_config(CONFIG, {"training.seed": seed, "training.steps": args.steps})
            training = labelled_files(work / "raw", names, args.photos, "train")
            validation = labelled_files(work / "raw", names, args.photos, "val")
            accuracy = train_plain(config, training, validation)
            record.write_text(json.dumps(accuracy))
        accuracies[PLAIN].append(json.loads(record.read_text()))
    first = files_of(work / "raw" / "beton" / names[0], args.photos / names[0])
    control = [train_on_halves(first, work / f"halves-{seed}", seed, args.steps) for seed in seeds]
    return accuracies, control


def report(accuracies: dict[str, list[float]], control: list[float]) -> None:
    """Print each pipeline against the plain one, and the control against chance."""

    def summary(values: list[float]) -> list[str]:
        return [", ".join(f"{100 * value:.1f}" for value in values), f"{100 * np.mean(values):.1f}"]

    reference = accuracies[PLAIN]
    rows = []
    for name, values in accuracies.items():
        gap = statistics.mean(values) - statistics.mean(reference)
        error = math.sqrt(sum(statistics.variance(v) / len(v) for v in (values, reference)))
        against = "" if name == PLAIN else f"{100 * gap:+.1f} ± {100 * error:.1f}"
        rows.append([name, *summary(values), against])
    print_table(["pipeline", "accuracy by seed", "mean", "against plain, ± standard error"], rows)
    chance_std = math.sqrt(0.5 * 0.5 / (N_VAL * len(control)))
    reach = 100 * 1.96 * chance_std
    print_table(
        ["control", "accuracy by seed", "mean", "95% range of chance"],
        [["two halves of one source", *summary(control), f"{50 - reach:.1f} to {50 + reach:.1f}"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=Path, default=PHOTOS, help="a folder for each source")
    parser.add_argument("--sources", default="caltech101,bsds500,osie")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("learning.json"))
    args = parser.parse_args()
    require_folder(args.photos, "--photos")
    if args.seeds < 2:
        parser.error("--seeds must be at least 2, to give a standard error")
    with work_folder(args.work) as work:
        accuracies, control = measure(args, work / args.sources)
    report(accuracies, control)
    settings = {"sources": args.sources, "steps": args.steps, "config": CONFIG}
    save(args.out, {"settings": settings, "accuracies": accuracies, "halves": control})


if __name__ == "__main__":
    run(main)
