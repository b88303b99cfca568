"""Muon against AdamW, and stages of resolution against one, under the paper's recipe.

    python benchmarks/optimizers.py --pacs FOLDER [--seeds 2] [--work DIR]

A small ConvNeXt names three of PACS's styles. Each optimiser's learning rate is chosen from the
same ones, on a part of the training images that is held out for that.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from ffcv_dsbias.config.loading import load_config

from common import print_table, require_folder, run, save, work_folder
from samples import PACS, PACS_SIZES, SMALL_CONVNEXT, files_of, linked, train_cases, write_once

CONFIG = "convnext_ycd.yaml"
OPTIMIZERS = ("adamw", "muon")
RATES = (1e-3, 3e-3, 1e-2)
SCALE: dict[str, Any] = {
    "model.arch": SMALL_CONVNEXT,
    "data.resolution": 96,
    "training.steps": 400,
    "training.batch_size": 64,
    "training.micro_batch": 64,
    "training.eval_every": 0,
}


def tune(root: Path) -> dict[str, dict[float, float]]:
    """Return each optimiser's accuracy at each learning rate."""
    cases = {
        f"{name} {rate}": {"training.optimizer": name, "training.learning_rate": rate}
        for name in OPTIMIZERS
        for rate in RATES
    }
    shared = SCALE | {"data.root": root, "data.sources": [f"tuning_{name}" for name in PACS]}
    rows = train_cases(CONFIG, shared, cases, root / "tuning")
    return {name: {r: rows[f"{name} {r}"]["accuracy"] for r in RATES} for name in OPTIMIZERS}


def compare(root: Path, rates: dict[str, float], seeds: int) -> dict[str, list[dict[str, Any]]]:
    """Return the rows of each seed, for each optimiser with and without the stages."""
    stages = list(load_config("convnext_ycd_fast.yaml", {}).data.resolution_stages)
    settings: dict[str, dict[str, Any]] = {}
    for name, rate in rates.items():
        settings[name] = {"training.optimizer": name, "training.learning_rate": rate}
        settings[f"{name} in stages"] = settings[name] | {"data.resolution_stages": stages}
    cases = {
        f"{name} {seed}": values | {"training.seed": seed}
        for seed in range(seeds)
        for name, values in settings.items()
    }
    rows = train_cases(
        CONFIG, SCALE | {"data.root": root, "data.sources": PACS}, cases, root / "all"
    )
    return {name: [rows[f"{name} {seed}"] for seed in range(seeds)] for name in settings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pacs", type=Path, required=True, help="a folder for each style")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("optimizers.json"))
    args = parser.parse_args()
    require_folder(args.pacs, "--pacs")
    with work_folder(args.work) as root:
        for name in PACS:
            source = write_once(name, args.pacs / name, root, **PACS_SIZES)
            training = linked(files_of(source, args.pacs / name, "train"), root / "raw" / name)
            write_once(f"tuning_{name}", training, root, n_val=PACS_SIZES["n_val"])
        tuned = tune(root)
        rates = {name: max(by_rate, key=by_rate.__getitem__) for name, by_rate in tuned.items()}
        compared = compare(root, rates, args.seeds)
    print_table(
        ["learning rate", *map(str, RATES)],
        [[name, *(f"{100 * a:.1f}" for a in by_rate.values())] for name, by_rate in tuned.items()],
    )
    images = SCALE["training.steps"] * SCALE["training.batch_size"]
    table = []
    for name, rows in compared.items():
        percents = [100 * row["accuracy"] for row in rows]
        seconds = statistics.median(images / row["images_per_second"] for row in rows)
        by_seed = ", ".join(f"{percent:.1f}" for percent in percents)
        table.append([name, by_seed, f"{statistics.mean(percents):.1f}", f"{seconds:.0f}"])
    print_table(["training", "accuracy by seed", "mean", "seconds of steps"], table)
    save(args.out, {"tuning": tuned, "rates": rates, "runs": compared})


if __name__ == "__main__":
    run(main)
