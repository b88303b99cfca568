"""The time that `dsb audit` and `dsb blend` take, as commands, beside a plain write to the disk.

    python benchmarks/studies.py [--classes FOLDER] [--images 100000] [--n 40000] [--work DIR]

The audit's three sources are made up, small, and of varied size and quality, with a planted copy
for every hundred. Of larger images it would decode only 500 a source. The blends take 10 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import trange

from ffcv_dsbias import write

from common import PHOTOS, print_table, require_folder, run, save


def seconds_for(*words: object) -> float:
    """Return the time that a `dsb` command takes, from the start of its process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "ffcv_dsbias", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def audit(work: Path, count: int) -> dict[str, float]:
    """Time an audit of `count` images, and count the planted copies that it finds."""
    rng = np.random.default_rng(0)
    names = "abc"
    for name in names:
        (work / "raw" / name).mkdir(parents=True)
    for number in trange(count, desc="making images"):
        if number % 100 != 1:  # which is a copy of the one before
            content = Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8))
        width, height = rng.integers(64, 96 + 16 * (number % 3), 2).tolist()
        path = work / "raw" / names[number % 3] / f"{number}.jpg"
        content.resize((width, height)).save(path, quality=int(rng.integers(70, 96)))
    for name in names:
        write(name, root=work)
    seconds = seconds_for(
        "audit", "a", "b", "c", "--model=none", "--root", work, "--out", work / "audit"
    )
    pairs = json.loads((work / "audit" / "audit.json").read_text())["duplicates"]
    numbers = [sorted(int(Path(side["key"]).stem) for side in pair) for pair in pairs]
    planted = [first for first, second in numbers if first % 100 == 0 and second == first + 1]
    return {
        "seconds": seconds,
        "copies planted": len(range(1, count, 100)),
        "found": len(planted),
        "other pairs": len(pairs) - len(planted),
    }


def blend(work: Path, classes: Path, n: int) -> dict[str, float]:
    """Time a blend set, and then a plain write of as many bytes."""
    seconds = seconds_for("blend", "--path", classes, "--n", n, "--out", work / "blend")
    beton = work / "blend" / "train.beton"
    size = beton.stat().st_size
    beton.unlink()
    block = os.urandom(1 << 20)
    start = time.perf_counter()
    with beton.open("wb") as file:
        file.writelines(block for _ in range(size >> 20))
        file.flush()
        os.fsync(file.fileno())
    return {"seconds": seconds, "GB": size / 1e9, "plain write, s": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--classes", type=Path, default=PHOTOS.parent / "imagenette")
    parser.add_argument("--images", type=int, default=100_000, help="in the audit")
    parser.add_argument("--n", type=int, default=40_000, help="blends for each of three alphas")
    parser.add_argument("--work", type=Path, help="where the temporary folder goes")
    parser.add_argument("--out", type=Path, default=Path("studies.json"))
    args = parser.parse_args()
    require_folder(args.classes, "--classes")
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        results = {
            "audit": audit(Path(work), args.images),
            "blend": blend(Path(work), args.classes, args.n),
        }
    rows = []
    for command, figures in results.items():
        rows.append([command, "; ".join(f"{name} {value:,.4g}" for name, value in figures.items())])
    print_table(["command", "figures"], rows)
    print("Targets, on 2 cores at the default sizes: an audit in 60 s, and the blends in 180 s.")
    save(args.out, results)


if __name__ == "__main__":
    run(main)
