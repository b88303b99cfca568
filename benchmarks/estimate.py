"""How far `dsb sweep --estimate` lies from the real runs, beside how far two seeds lie apart.

    python benchmarks/estimate.py [--photos FOLDER] [--work DIR]

All triples of the sources in FOLDER, with small_cpu.yaml, two seeds each way. With --work, a second
call goes on where the first stopped.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from ffcv_dsbias import DsbError, sweep, write

from common import PHOTOS, print_table, require_folder, run, save, work_folder

SEEDS = (0, 1)


def measure(args: argparse.Namespace, work: Path) -> dict[str, list[list[float]]]:
    """Return the accuracies by method, then seed, then triple."""
    names = sorted(path.name for path in args.photos.iterdir() if path.is_dir())
    for name in names:
        if not (work / "beton" / name).exists():
            write(name, path=args.photos / name, root=work, n=args.n, n_val=args.n // 2)
    overrides = {
        "data.root": work,
        "data.sources": names,
        "sweep.combinations": 3,
        "sweep.seeds": SEEDS,
        "training.steps": args.steps,
        "sweep.parallel": args.parallel,
    }
    accuracies = {}
    for method in ("trained", "estimate"):
        rows = sweep("small_cpu.yaml", overrides, estimate=method == "estimate")
        for row in rows:
            if row["error"]:
                raise DsbError(row["error"])
        accuracies[method] = [
            [row["accuracy"] for row in rows[seed :: len(SEEDS)]] for seed in SEEDS
        ]
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=Path, default=PHOTOS, help="a folder for each source")
    parser.add_argument("--n", type=int, default=200, help="training images; half as many validate")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--parallel", type=int, default=2, help="runs at once")
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("estimate.json"))
    args = parser.parse_args()
    require_folder(args.photos, "--photos")
    with work_folder(args.work) as work:
        accuracies = measure(args, work)

    real = 100 * np.array(accuracies["trained"])
    estimated = 100 * np.array(accuracies["estimate"])
    comparisons = {
        "an estimate and a real run": list(itertools.product(estimated, real)),
        "real runs with two seeds": [(real[1], real[0])],
        "estimates with two seeds": [(estimated[1], estimated[0])],
    }
    rows = []
    for name, pairs in comparisons.items():
        gaps = np.array([first - second for first, second in pairs])
        correlation = np.mean([spearmanr(*pair).statistic for pair in pairs])
        sizes = f"{np.abs(gaps).mean():.1f}", f"{np.abs(gaps).max():.1f}", f"{gaps.mean():+.1f}"
        rows.append([name, *sizes, f"{correlation:.2f}"])
    print_table(["between", "mean gap", "largest gap", "mean signed gap", "rank correlation"], rows)
    print(f"In points. The real runs go from {real.min():.1f}% to {real.max():.1f}%.")
    save(args.out, {"settings": {"steps": args.steps, "n": args.n}, "accuracies": accuracies})


if __name__ == "__main__":
    run(main)
