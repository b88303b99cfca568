"""Liu and He's Figures 2 and 3 and Tables 4, 5 and 6, with a small ConvNeXt on real images.

    python benchmarks/paper_experiments.py --cifake FOLDER --pacs FOLDER [--work DIR]

Each is its shipped sweep, with the paper's augmentation, optimiser and schedule. The sources, the
network, the resolution, the batch and the number of steps are smaller.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ffcv_dsbias import sweep
from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.report.parts.drawing import GREY, Plot, line_style, plain_log_axis, styled

from common import print_table, require_folder, run, save, work_folder
from samples import CIFAKE, PACS, PACS_SIZES, SMALL_CONVNEXT, finished, write_once

MODELS = [
    "convnext_w4-6-8-16_d1-1-2-1",
    "convnext_w8-16-32-64_d1-1-1-1",
    SMALL_CONVNEXT,
    "convnext_w32-64-128-256_d2-2-6-2",
]
SIZES = [48, 480, 4800, 48_000]
LEVELS = ["none", "crop", "randaug", "full"]
PSEUDO_SIZES = [100, 1000, 10_000]
# The paper's lengths, which are for 224 px, are scaled to 64 px.
CORRUPTIONS = ["none", "jitter:1", "jitter:2", "noise:0.2", "noise:0.3"]
CORRUPTIONS += ["blur:0.86", "blur:1.43", "low_res:18", "low_res:9"]
ON_CIFAKE = {"data.sources": CIFAKE, "data.resolution": 32, "training.steps": 1500}
ON_PACS = {"data.sources": PACS, "data.resolution": 64, "training.steps": 800}
SHARED = {"training.batch_size": 128, "training.micro_batch": 128, "training.eval_every": 0}

SWEEPS: dict[str, dict[str, Any]] = {
    "model_size.yaml": ON_CIFAKE | {"data.n": SIZES[-1], "sweep.grid.model.arch": MODELS},
    "training_size.yaml": ON_CIFAKE | {"model.arch": SMALL_CONVNEXT, "sweep.grid.data.n": SIZES},
    "augmentation.yaml": ON_CIFAKE | {"model.arch": SMALL_CONVNEXT, "sweep.grid.data.n": SIZES[1:]},
    "corruptions.yaml": ON_PACS
    | {"model.arch": SMALL_CONVNEXT, "sweep.grid.data.corruption": CORRUPTIONS},
    "pseudo.yaml": ON_CIFAKE | {"model.arch": SMALL_CONVNEXT, "sweep.grid.data.n": PSEUDO_SIZES},
}

Rows = list[dict[str, Any]]


def draw_line(axes: Any, xs: list[int], rows: Rows, number: int = 0, label: str = "") -> None:
    """Draw some rows' accuracies, with their intervals."""
    percents, low, high = (
        100 * np.array([row[key] for row in rows]) for key in ("accuracy", "ci_low", "ci_high")
    )
    errors = percents - low, high - percents
    axes.errorbar(xs, percents, errors, marker=".", label=label, **line_style(number))


def draw(results: dict[str, Rows], path: Path) -> None:
    """Draw a panel for each experiment."""
    with styled():
        figure = Figure(figsize=(7.5, 4.6), layout="constrained")
        panels = figure.subplot_mosaic("aabbcc;dddeee")
        models, sizes, levels, corruptions, pseudo = panels.values()
        rows = results["model_size.yaml"]
        draw_line(models, [row["parameters"] for row in rows], rows)
        models.set(title="Figure 2, on CIFAKE", xlabel="parameters", ylabel="accuracy, %")
        draw_line(sizes, SIZES, results["training_size.yaml"])
        sizes.set(title="Figure 3, on CIFAKE", xlabel="training images a source")
        count = len(SIZES) - 1
        for number, level in enumerate(LEVELS):
            rows = results["augmentation.yaml"][number * count : (number + 1) * count]
            draw_line(levels, SIZES[1:], rows, number, level)
        levels.set(title="Table 4, on CIFAKE", xlabel="training images a source")
        levels.legend()

        rows = results["corruptions.yaml"]
        percents = np.array([100 * row["accuracy"] for row in rows])
        errors = np.abs(
            [[100 * row[end] for row in rows] for end in ("ci_low", "ci_high")] - percents
        )
        corruptions.errorbar(percents, CORRUPTIONS, xerr=errors, fmt="o")
        corruptions.axvline(100 / len(PACS), color=GREY, linestyle=":")
        corruptions.set(title="Table 5, on PACS", xlabel="accuracy, %, with chance dotted")
        corruptions.set(xlim=(30, 100), ylim=(len(CORRUPTIONS) - 0.5, -0.5))

        for number, level in ((0, "none"), (3, "full")):
            rows = results["pseudo.yaml"][level == "full" :: 2]
            style = {"marker": ".", "color": line_style(number)["color"]}
            for key, split, dashes in (
                ("train_accuracy", "training", "-"),
                ("accuracy", "validation", "--"),
            ):
                percents = np.array([100 * row[key] for row in rows])
                pseudo.plot(PSEUDO_SIZES, percents, dashes, label=f"{level}, {split}", **style)
        pseudo.set(title="Table 6, on CIFAKE's photographs", ylabel="accuracy, %")
        pseudo.set(xlabel="images a pseudo-dataset")
        pseudo.legend()
        for axes in (models, sizes, levels, pseudo):
            plain_log_axis(axes)
            axes.xaxis.set_major_formatter("{x:,.0f}")
        for axes in panels.values():
            axes.grid(True)
        path.write_bytes(Plot(path.stem, "", figure).render("png"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cifake", type=Path, required=True, help="holds train/ and test/")
    parser.add_argument("--pacs", type=Path, required=True, help="a folder for each style")
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("paper-experiments.json"))
    args = parser.parse_args()
    require_folder(args.cifake, "--cifake")
    require_folder(args.pacs, "--pacs")
    with work_folder(args.work) as root:
        for name in CIFAKE:
            write_once(name, args.cifake, root)
        for name in PACS:
            write_once(name, args.pacs / name, root, **PACS_SIZES)
        shared = SHARED | {"data.root": root, "sweep.parallel": allowed_cores()}
        results = {name: finished(sweep(name, shared | values)) for name, values in SWEEPS.items()}

    def percent(share: float | None) -> str:
        return "" if share is None else f"{100 * share:.1f}"

    table = [
        [name, row["name"], percent(row["accuracy"]), percent(row["train_accuracy"])]
        for name, rows in results.items()
        for row in rows
    ]
    print_table(["sweep", "run", "accuracy", "on the training images"], table)
    draw(results, args.out.with_suffix(".png"))
    save(args.out, {"sweeps": results})


if __name__ == "__main__":
    run(main)
