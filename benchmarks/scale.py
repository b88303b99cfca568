"""Start-up time and memory of the loader with a million entries in each of three files.

    python benchmarks/scale.py [--images FOLDER] [--entries 1000000]

The files' indexes and samples tables are full size, but their entries point to the same few
hundred images, so that they need megabytes of disk and not 200 GB. One entry in 50 is a 500x20000
image. Each measurement is a new process, and the first of each kind only warms the caches.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from ffcv_dsbias import write
from ffcv_dsbias.store.reader import BetonFile
from ffcv_dsbias.store.source import Source

from common import PHOTOS, print_table, require_folder, run, save
from large_files import inflate

SOURCES = ("a", "b", "c")
_TALL_EVERY = 50
_FAST_BATCHES = 20
_SLOW_BATCHES = 6


def with_many_tall(folder: Path, entries: int) -> np.ndarray:
    """Return that many image numbers, with the tallest image at regular intervals."""
    heights = BetonFile(folder / "train.beton").entries["height"]
    chosen = np.resize(np.delete(np.arange(len(heights)), heights.argmax()), entries)
    chosen[::_TALL_EVERY] = heights.argmax()
    return chosen


def memory() -> int:
    """Return the resident bytes, without mapped files, which include shared libraries."""
    info = psutil.Process().memory_info()
    return info.rss - getattr(info, "shared", 0)


def child(root: str, engine: str) -> None:
    """Make one measurement in this process, and print it as JSON."""
    started = time.perf_counter()
    from ffcv_dsbias import Loader

    imported = time.perf_counter()
    readings = [memory()]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            readings.append(memory())

    threading.Thread(target=watch, daemon=True).start()
    first_batch = 0.0
    loader = Loader(SOURCES, root, batch_size=256, engine=engine, endless=True)
    for step, _batch in enumerate(islice(loader, _FAST_BATCHES + _SLOW_BATCHES)):
        if step == 0:
            first_batch = time.perf_counter() - imported
        if step >= _FAST_BATCHES:  # then a slow consumer, so that the queue fills
            time.sleep(0.5)
    done.set()
    opening = time.perf_counter()
    Source(Path(root), SOURCES[0]).open("train")
    figures = {
        "opening a file, s": time.perf_counter() - opening,
        "imports, s": imported - started,
        "first batch, s": first_batch,
        "loader's peak, MB": (max(readings) - readings[0]) / 1e6,
        "with the imports, MB": max(readings) / 1e6,
    }
    print(json.dumps(figures))


def measure(root: Path, engine: str, repeats: int) -> dict[str, float]:
    """Return the medians over new processes, without the first, which warms the caches."""
    command = [sys.executable, __file__, "--child", str(root), engine]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats + 1)][1:]
    return {name: statistics.median(figures[name] for figures in runs) for name in runs[0]}


def format_figure(value: float) -> str:
    return f"{value:,.2f}" if value < 20 else f"{value:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", help="a folder")
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--engines", default="ffcv,portable")
    parser.add_argument("--qualities", default="90,keep", help="with keep, images decode whole")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("scale.json"))
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        child(*args.child)
        return

    require_folder(args.images, "--images")
    results = {}
    with tempfile.TemporaryDirectory() as work:
        images = Path(work, "images")
        images.mkdir()
        (images / "photos").symlink_to(args.images.resolve())
        Image.effect_noise((500, 20_000), 20).convert("RGB").save(images / "tall.jpg")
        for quality in args.qualities.split(","):
            root = Path(work, quality)
            for name in SOURCES:
                folder = write(name, path=images, root=root, n_val=0, quality=quality)
                inflate(folder, with_many_tall(folder, args.entries), share_bytes=True)
            for engine in args.engines.split(","):
                results[f"{engine}, quality {quality}"] = measure(root, engine, args.repeats)
    rows = [[name, *map(format_figure, figures.values())] for name, figures in results.items()]
    print_table(["", *next(iter(results.values()))], rows)
    print("Targets: opening under 1 s, the first batch under 3 s, the loader under 1,000 MB.")
    save(args.out, {"entries": args.entries, "results": results})


if __name__ == "__main__":
    run(main)
