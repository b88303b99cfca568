"""Does the label leak through the pipeline? Trains patches.yaml on sources that do not differ.

    python benchmarks/leaks.py [--images FOLDER] [--seeds 10] [--work DIR]

Each control deals one folder's images to two sources, anew for each seed.
"""

import argparse
import math
import random
import statistics
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from common import PHOTOS, print_table, require_folder, run, save, work_folder
from samples import linked, train_cases, write_once

CONFIG = "patches.yaml"
CONTROLS = {
    "alike": "random halves, written alike",
    "unlike": "with other containers, workers, seeds and order",
    "pseudo": "two pseudo-datasets",
    "alternate": "neighbouring files, dealt in turn",
}


def packed(files: list[Path], folder: Path, seed: int) -> Path:
    """Put some files into a tar, a zip or a parquet file, by turns of the seed."""
    folder.mkdir(parents=True, exist_ok=True)
    if seed % 3 == 0:
        with tarfile.open(folder / "images.tar", "w", dereference=True) as tar:
            for number, file in enumerate(files):
                tar.add(file, f"{number}{file.suffix}")
    elif seed % 3 == 1:
        with zipfile.ZipFile(folder / "images.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for number, file in enumerate(files):
                archive.write(file, f"{number}{file.suffix}")
    else:
        table = pa.table({"image": [file.read_bytes() for file in files]})
        pq.write_table(table, folder / "images.parquet")
    return folder


def write_control(control: str, files: list[Path], root: Path, seed: int) -> dict[str, Any]:
    """Write a control's sources, and return the keys that train on them."""
    name = f"{control}{seed}"
    raw = root / "raw"
    n_val = len(files) // 5
    if control == "pseudo":
        write_once(name, linked(files, raw / name), root, n_val=2 * n_val, seed=seed)
        return {"data.sources": [name], "data.pseudo": 2}
    if control != "alternate":
        files = random.Random(name).sample(files, len(files))
    first, second = f"{name}a", f"{name}b"
    folders = {first: linked(files[::2], raw / first)}
    options = {source: {"n_val": n_val, "seed": seed} for source in (first, second)}
    if control == "unlike":
        folders[second] = packed(files[1::2], raw / second, seed)
        options[first] |= {"workers": 1}
        options[second] |= {"workers": 3, "seed": 1000 + seed}
    else:
        folders[second] = linked(files[1::2], raw / second)
    for source in sorted(folders, reverse=control == "unlike" and seed % 2 == 1):
        write_once(source, folders[source], root, **options[source])
    return {"data.sources": [first, second]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, default=PHOTOS / "ecssd", help="of one source")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--work", type=Path, help="keep the runs here, to resume")
    parser.add_argument("--out", type=Path, default=Path("leaks.json"))
    args = parser.parse_args()
    require_folder(args.images, "--images")
    files = sorted(args.images.rglob("*.jpg"))
    seeds = range(args.seeds)
    with work_folder(args.work) as root:
        cases = {
            f"{control} {seed}": write_control(control, files, root, seed) | {"training.seed": seed}
            for control in CONTROLS
            for seed in seeds
        }
        shared = {"data.root": root, "training.steps": args.steps}
        rows = train_cases(CONFIG, shared, cases, root / "controls")
    accuracies = {name: [rows[f"{name} {seed}"]["accuracy"] for seed in seeds] for name in CONTROLS}
    reach = 1.96 * 50 / math.sqrt(2 * (len(files) // 5) * args.seeds)
    table = [
        [
            CONTROLS[name],
            f"{100 * min(values):.1f} to {100 * max(values):.1f}",
            f"{100 * statistics.mean(values):.1f}",
            f"{50 - reach:.1f} to {50 + reach:.1f}",
        ]
        for name, values in accuracies.items()
    ]
    print_table(["control", "the seeds", "mean", "95% range of chance"], table)
    save(args.out, {"images": len(files), "steps": args.steps, "accuracies": accuracies})


if __name__ == "__main__":
    run(main)
