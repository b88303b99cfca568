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

MODELS = [  # from the slowest, so that the others train beside it
    "convnext_w32-64-128-256_d2-2-6-2",
    SMALL_CONVNEXT,
    "convnext_w8-16-32-64_d1-1-1-1",
    "convnext_w4-6-8-16_d1-1-2-1",
]
SIZES = {"PACS": [13, 130, 1300], "CIFAKE": [48, 480, 4800, 48_000]}
LEVELS = ["none", "crop", "randaug", "full"]
PSEUDO_SIZES = [100, 1000, 10_000]
# The paper's lengths, which are for 224 px, are scaled to 64 px.
CORRUPTIONS = ["none", "jitter:1", "jitter:2", "noise:0.2", "noise:0.3"]
CORRUPTIONS += ["blur:0.86", "blur:1.43", "low_res:18", "low_res:9"]

SHARED = {"training.batch_size": 128, "training.micro_batch": 128, "training.eval_every": 0}
DATA: dict[str, dict[str, Any]] = {
    "PACS": {"data.sources": PACS, "data.resolution": 64, "training.steps": 800},
    "CIFAKE": {"data.sources": CIFAKE, "data.resolution": 32, "training.steps": 1500},
}
SMALL = {"model.arch": SMALL_CONVNEXT}
SWEEPS: dict[tuple[str, str], dict[str, Any]] = {
    ("model_size", "PACS"): {"sweep.grid.model.arch": MODELS},
    ("model_size", "CIFAKE"): {"sweep.grid.model.arch": MODELS, "data.n": SIZES["CIFAKE"][-1]},
    ("training_size", "PACS"): SMALL | {"sweep.grid.data.n": SIZES["PACS"]},
    ("training_size", "CIFAKE"): SMALL | {"sweep.grid.data.n": SIZES["CIFAKE"]},
    ("augmentation", "PACS"): SMALL | {"sweep.grid.data.n": SIZES["PACS"][1:]},
    ("corruptions", "PACS"): SMALL | {"sweep.grid.data.corruption": CORRUPTIONS},
    ("pseudo", "CIFAKE"): SMALL | {"sweep.grid.data.n": PSEUDO_SIZES},
}

Rows = list[dict[str, Any]]
Results = dict[tuple[str, str], Rows]


def percents(rows: Rows, key: str = "accuracy") -> np.ndarray:
    """Return one of the rows' shares in percent."""
    return 100 * np.array([row[key] for row in rows])


def errors(rows: Rows) -> np.ndarray:
    """Return the distances from the rows' accuracies to the ends of their intervals."""
    return np.abs([percents(rows, end) - percents(rows) for end in ("ci_low", "ci_high")])


def draw_line(axes: Any, xs: list[Any], rows: Rows, number: int, label: str) -> None:
    """Draw some rows' accuracies, with their intervals."""
    axes.errorbar(xs, percents(rows), errors(rows), marker=".", label=label, **line_style(number))


def draw(results: Results, path: Path) -> None:
    """Draw a panel for each experiment."""
    with styled():
        figure = Figure(figsize=(7.5, 4.8), layout="constrained")
        panels: Any = figure.subplot_mosaic("aabbcc;dddeee")
        models, sizes, levels, corruptions, pseudo = panels.values()
        for number, name in enumerate(DATA):
            rows = results["model_size", name]
            draw_line(models, [row["parameters"] for row in rows], rows, number, name)
            draw_line(sizes, SIZES[name], results["training_size", name], number, name)
        models.set(title="Figure 2", xlabel="parameters", ylabel="accuracy, %")
        sizes.set(title="Figure 3", ylim=(58, None), xlabel="training images a source")

        for number, size in enumerate(SIZES["PACS"][1:]):
            rows = results["augmentation", "PACS"][number::2]
            draw_line(levels, LEVELS, rows, number + 2, f"{size:,} a source")
        levels.set(title="Table 4, on PACS", xlabel="augmentation")

        rows = results["corruptions", "PACS"]
        corruptions.errorbar(percents(rows), CORRUPTIONS, xerr=errors(rows), fmt="o", label="ours")
        corruptions.axvline(100 / len(PACS), color=GREY, linestyle=":", label="chance")
        corruptions.set(title="Table 5, on PACS", xlabel="accuracy, %")
        corruptions.set(xlim=(30, 100), ylim=(len(CORRUPTIONS) - 0.5, -0.5))

        for number, level in enumerate(("none", "full")):
            rows = results["pseudo", "CIFAKE"][number::2]
            style = {"marker": ".", "color": line_style(number + 4)["color"]}
            trained = percents(rows, "train_accuracy")
            pseudo.plot(PSEUDO_SIZES, trained, label=f"{level}, training", **style)
            pseudo.plot(PSEUDO_SIZES, percents(rows), "--", label=f"{level}, validation", **style)
        pseudo.set(title="Table 6, on CIFAKE's photographs", ylabel="accuracy, %")
        pseudo.set(xlabel="images a pseudo-dataset")

        for axes in (models, sizes, pseudo):
            plain_log_axis(axes)
            axes.xaxis.set_major_formatter("{x:,.0f}")
        for axes in panels.values():
            axes.grid(True)
            axes.legend(loc="center left" if axes is pseudo else "lower right")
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
    results: Results = {}
    with work_folder(args.work) as root:
        for name in CIFAKE:
            write_once(name, args.cifake, root)
        for name in PACS:
            write_once(name, args.pacs / name, root, **PACS_SIZES)
        shared = SHARED | {"data.root": root, "sweep.parallel": allowed_cores()}
        for (config, name), values in SWEEPS.items():
            folder = {"run.dir": root / "runs" / f"{config}-{name}"}
            results[config, name] = finished(sweep(config, shared | DATA[name] | values | folder))

    def percent(share: float | None) -> str:
        return "" if share is None else f"{100 * share:.1f}"

    table = [
        [*case, row["name"], percent(row["accuracy"]), percent(row["train_accuracy"])]
        for case, rows in results.items()
        for row in rows
    ]
    print_table(["sweep", "on", "run", "accuracy", "on the training images"], table)
    draw(results, args.out.with_suffix(".png"))
    save(args.out, {"sweeps": {" on ".join(case): rows for case, rows in results.items()}})


if __name__ == "__main__":
    run(main)
