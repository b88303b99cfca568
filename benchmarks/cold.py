"""The loader's rate from a cold page cache, on files larger than its memory, against a warm one.

    python benchmarks/cold.py [--images FOLDER] [--work DIR] [--gigabytes 6] [--cap 1.5]

Linux only. Each measurement is a new process. The cold ones run in a control group made inside
this process's own, which needs the right to write there; without it they run with no cap, and
still read no image twice. The disk's own rate is that of 32 threads that only read.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from ffcv_dsbias import write
from ffcv_dsbias.common.files import sync
from ffcv_dsbias.store.reader import BetonFile

from common import PHOTOS, print_table, require_folder, run, save
from large_files import inflate

SOURCES = ("a", "b", "c")
WARM = "warm"
COLD = "cold"
UNAIDED = "cold, without reading ahead"
DISK = "the disk alone"
_BATCH_SIZE = 256
_UNTIMED_BATCHES = 2
_READER_THREADS = 32


def child(root: str, kind: str, images: str, group: str) -> None:
    """Make one measurement in this process, inside the control group if one is given."""
    if group:
        Path(group, "cgroup.procs").write_text(str(os.getpid()))
    if kind == DISK:
        read_before = 0
        rate = disk_rate(Path(root), int(images))
    else:
        from ffcv_dsbias import Loader

        if kind == UNAIDED:
            del os.posix_fadvise
        batches = iter(Loader(SOURCES, root, batch_size=_BATCH_SIZE, endless=True))
        read_before = psutil.Process().io_counters().read_bytes
        for _ in islice(batches, _UNTIMED_BATCHES):
            pass
        start = time.perf_counter()
        count = sum(len(batch[0]) for batch in islice(batches, int(images) // _BATCH_SIZE))
        rate = count / (time.perf_counter() - start)
    read = psutil.Process().io_counters().read_bytes - read_before
    print(json.dumps({"images/s": rate, "read from disk, MB": read / 1e6}))


def disk_rate(root: Path, images: int) -> float:
    """Return the images a second that threads read in random order, without decoding them."""
    files = [BetonFile(path) for path in train_files(root)]
    order = np.random.default_rng(0).permutation(len(files) * len(files[0]))[:images]

    def read(numbers: np.ndarray) -> None:
        for number in numbers.tolist():
            file = files[number % len(files)]
            offset, size, *_ = file.entries[number // len(files)].item()
            os.pread(file.descriptor, size, offset)

    with ThreadPoolExecutor(_READER_THREADS) as pool:
        start = time.perf_counter()
        list(pool.map(read, np.array_split(order, _READER_THREADS)))
        return len(order) / (time.perf_counter() - start)


def train_files(root: Path) -> list[Path]:
    return [root / "beton" / name / "train.beton" for name in SOURCES]


def evict(root: Path) -> None:
    """Drop the files from the page cache."""
    for path in train_files(root):
        sync(path)
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def capped_group(limit: int) -> Iterator[str]:
    """Yield the folder of a control group with that many bytes, or "" if none can be made."""
    path_of_controller = {}
    for line in Path("/proc/self/cgroup").read_text().split():
        _, controller, path = line.split(":", 2)
        path_of_controller[controller] = path
    if "memory" in path_of_controller:  # the first version of cgroups
        parent = f"/sys/fs/cgroup/memory{path_of_controller['memory']}"
        limit_file = "memory.limit_in_bytes"
    else:
        parent = f"/sys/fs/cgroup{path_of_controller.get('')}"
        limit_file = "memory.max"
    group = Path(parent, f"dsb-cold-{os.getpid()}")
    try:
        try:
            group.mkdir()
            (group / limit_file).write_text(str(limit))
            made = str(group)
        except OSError as error:
            print(f"Running with no memory cap ({error}).", file=sys.stderr)
            made = ""
        yield made
    finally:
        if group.exists():
            group.rmdir()


def measure(root: Path, images: int, group: str) -> dict[str, dict[str, float]]:
    """Measure each kind once.

    The warm process reads what another left in the cache, as a second rank would.
    """

    def in_new_process(kind: str, group: str) -> dict[str, float]:
        command = [sys.executable, __file__, "--child", str(root), kind, str(images), group]
        return json.loads(subprocess.check_output(command))

    figures = {}
    for kind in (DISK, UNAIDED, COLD):
        evict(root)
        figures[kind] = in_new_process(kind, group)
    evict(root)
    for path in train_files(root):
        with path.open("rb", buffering=0) as file:
            while file.read(8 << 20):
                pass
    return {WARM: in_new_process(WARM, ""), **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", help="a folder")
    parser.add_argument("--work", type=Path, default=Path(), help="a folder on the disk to test")
    parser.add_argument("--gigabytes", type=float, default=6, help="of the three files together")
    parser.add_argument("--cap", type=float, default=1.5, help="gigabytes, page cache included")
    parser.add_argument("--share", type=float, default=0.4, help="of the images, read in a timing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("cold.json"))
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        child(*args.child)
        return

    require_folder(args.images, "--images")
    with (
        tempfile.TemporaryDirectory(prefix=".dsb-cold-", dir=args.work) as work,
        capped_group(int(args.cap * 1e9)) as group,
    ):
        for name in SOURCES:
            folder = write(name, path=args.images, root=work, n_val=0)
            sizes = BetonFile(folder / "train.beton").entries["size"]
            count = int(args.gigabytes * 1e9 / len(SOURCES) / sizes.mean())
            inflate(folder, np.arange(count) % len(sizes), share_bytes=False)
        images = max(int(count * len(SOURCES) * args.share), _BATCH_SIZE)
        rounds = [measure(Path(work), images, group) for _ in range(args.rounds)]

    results = {}
    for kind, first in rounds[0].items():
        results[kind] = {key: statistics.median(r[kind][key] for r in rounds) for key in first}
        shares = (100 * r[kind]["images/s"] / r[WARM]["images/s"] for r in rounds)
        results[kind]["% of warm"] = statistics.median(shares)
    rows = [[kind, *(f"{x:,.0f}" for x in row.values())] for kind, row in results.items()]
    print_table(["", *results[WARM]], rows)
    print("Target: cold keeps 80% of warm, unless the disk alone is slower than that.")
    settings = {"gigabytes": args.gigabytes, "cap": args.cap if group else None, "images": images}
    save(args.out, {"settings": settings, "results": results, "rounds": rounds})


if __name__ == "__main__":
    run(main)
