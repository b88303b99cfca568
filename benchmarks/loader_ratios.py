"""The CPU loader, our FFCV operations and the writer beside their peers, on the same cores.

Every contestant runs once in each round, so a busy machine slows them alike. A rate is the median
of the rounds, and a ratio is the median of each round's ratio.
"""

import argparse
import contextlib
import io
import math
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import peer_writers
import pyarrow.parquet as pq
import torch
from tqdm import tqdm
from writer_ratios import file_sides

from ffcv_dsbias import DsbError, Loader, write
from ffcv_dsbias.loader.engines.ffcv_library import ffcv_problem

import peers
from common import PHOTOS, median_ratio, print_table, require_folder, verdict

SIDE = 224
EXAMPLE_FILE = Path(__file__).resolve().parents[1] / "examples" / "ffcv_pipeline.py"
CROP = "crop + flip + normalise"
FULL = "full recipe"
STOCK = "stock FFCV Loader, crop + flip"
TIMM = "timm + Mixup in a DataLoader"
DALI_CROP = "DALI, crop + flip + normalise"
DALI_RANDAUG = "DALI, with RandAugment but no mixing"
VISION_CROP = "torchvision v2, crop + flip + normalise"
VISION_FULL = "torchvision v2, with RandAugment and mixing"
THEIR_FILE = "on a file of FFCV's writer"
DECODER = "our decoder in a stock Loader, crop + flip"
OPERATIONS = "full recipe as operations in a stock Loader"
EXAMPLE = "the example, with our decoder"
STOCK_EXAMPLE = "the example, with FFCV's decoder"
WRITE = "dsb-write"
STOCK_WRITE = "FFCV's DatasetWriter"
COMPARISONS: list[tuple[str, str, float | None, float | None]] = [  # ours, peer, must reach, aim
    (f"{CROP}, ffcv", STOCK, 3.5, 5.0),
    (DECODER, STOCK, 2.5, 3.5),
    (f"{CROP}, {THEIR_FILE}", STOCK, 2.2, 3.0),
    (f"{DECODER}, {THEIR_FILE}", STOCK, 2.2, 3.0),
    (WRITE, STOCK_WRITE, 1.1, 1.5),
    (EXAMPLE, STOCK_EXAMPLE, None, None),
    (OPERATIONS, f"{FULL}, ffcv", None, None),
    (OPERATIONS, TIMM, None, None),
    (f"{FULL}, ffcv", TIMM, 4.0, 7.0),
    (f"{FULL}, ffcv", STOCK, 1.3, 2.5),
    (f"{CROP}, ffcv", f"{CROP}, portable", 1.0, 1.0),
    (f"{FULL}, ffcv", f"{FULL}, portable", 1.0, 1.0),
    (f"{CROP}, ffcv", DALI_CROP, None, None),
    (f"{FULL}, ffcv", DALI_RANDAUG, None, None),
    (f"{CROP}, ffcv", VISION_CROP, None, None),
    (f"{FULL}, ffcv", VISION_FULL, None, None),
    (f"{CROP}, {THEIR_FILE}", DALI_CROP, None, None),
    (f"{CROP}, {THEIR_FILE}", VISION_CROP, None, None),
    (f"{FULL}, {THEIR_FILE}", DALI_RANDAUG, None, None),
    (f"{FULL}, {THEIR_FILE}", VISION_FULL, None, None),
]


def steady_rate(batches: Iterable[Any], skip: int, count: int) -> float:
    """Return the images a second over `count` batches, after the first `skip`.

    Skipping leaves out the start of threads or processes. Those batches are taken as fast as they
    come, so nothing is prefetched when the clock starts.
    """
    stream = iter(batches)
    for _ in islice(stream, skip):
        pass
    start = time.perf_counter()
    images = sum(len(batch[0]) for batch in islice(stream, count))
    return images / (time.perf_counter() - start)


def example(file: Path, batch_size: int, side: int, workers: int, count: int, stock: bool) -> Any:
    """Return the FFCV Loader of examples/ffcv_pipeline.py, with an epoch of `count` batches."""
    train_loader = runpy.run_path(str(EXAMPLE_FILE))["train_loader"]
    options = peers.ffcv_options(file, batch_size, workers, count)
    return train_loader(str(file), side, torch.device("cpu"), stock, **options)


def contestants(args: argparse.Namespace, work: Path) -> tuple[dict[str, Callable[[], float]], int]:
    """Return a function that times each contestant once, and the number of images in use."""
    workers = args.workers
    batch = args.batch_size
    # DataLoader workers deliver in bursts of one batch each, so count whole bursts.
    skip = workers
    count = math.ceil(args.batches / workers) * workers

    sample = write("sample", path=args.images, root=work, n=args.n, n_val=0, workers=workers)
    our_file, their_file = sample / "train.beton", work / "stock.beton"
    keys = pq.read_table(sample / "samples.parquet")["key"].to_pylist()
    files = [args.images / key for key in keys]
    # Each peer reads what its own users would: the same images, already shrunk, without markers.
    (work / "shrunk").mkdir()
    shrunk = [work / "shrunk" / f"{i}.jpg" for i in range(len(files))]
    for file, target in zip(files, shrunk, strict=True):
        peers.open_shrunk(file).save(target, quality=90)

    written = max(args.write_images, len(files))
    writers = file_sides(files, written, work, workers)

    def ours(augment: str, engine: str, file: Path = our_file) -> Callable[[], float]:
        loader = Loader(file, work, "train", batch, SIDE, augment, engine, workers, endless=True)
        return lambda: steady_rate(loader, skip, 3 * count)

    def in_ffcv(make: Callable[..., Any], file: Path, **options: Any) -> Callable[[], float]:
        loader = make(file, batch, SIDE, workers, skip + count, **options)
        return lambda: steady_rate(loader, skip, count + 1)  # one more lets its thread end

    def torchvision(full: bool) -> float:
        batches = peers.torchvision_batches(shrunk, batch, SIDE, workers, skip + count, full)
        return steady_rate(batches, skip, count)

    def dali(randaug: bool) -> float:
        batches = peers.dali_batches(shrunk, batch, SIDE, workers, torch.device("cpu"), randaug)
        return steady_rate(batches, skip + 2, count)  # it makes two batches in advance

    with contextlib.redirect_stderr(io.StringIO()):
        peer_writers.stock_write(files, their_file, workers)
    # The recipe needs labels that are classes, so it gets the images again with those.
    labelled = peers.Images([(file, i % 3) for i, file in enumerate(files)], peers.open_shrunk)
    classes = write("classes", path=labelled, root=work, n_val=0, classes=True, workers=workers)
    timings = {
        f"{CROP}, ffcv": ours("crop", "ffcv"),
        f"{CROP}, portable": ours("crop", "portable"),
        STOCK: in_ffcv(peers.stock_batches, their_file),
        DECODER: in_ffcv(peers.stock_batches, our_file, our_decoder=True),
        f"{DECODER}, {THEIR_FILE}": in_ffcv(peers.stock_batches, their_file, our_decoder=True),
        EXAMPLE: in_ffcv(example, their_file, stock=False),
        STOCK_EXAMPLE: in_ffcv(example, their_file, stock=True),
        OPERATIONS: in_ffcv(peers.recipe_in_ffcv, classes / "train.beton"),
        f"{FULL}, ffcv": ours("full", "ffcv"),
        f"{FULL}, portable": ours("full", "portable"),
        TIMM: lambda: steady_rate(
            peers.timm_batches(shrunk, batch, SIDE, workers, skip + count), skip, count
        ),
        f"{CROP}, {THEIR_FILE}": ours("crop", "ffcv", their_file),
        f"{FULL}, {THEIR_FILE}": ours("full", "ffcv", their_file),
        VISION_CROP: lambda: torchvision(full=False),
        VISION_FULL: lambda: torchvision(full=True),
        WRITE: lambda: written / writers.ours(),
        STOCK_WRITE: lambda: written / writers.peer(),
    }
    if peers.has_dali():
        timings |= {DALI_CROP: lambda: dali(False), DALI_RANDAUG: lambda: dali(True)}
    else:
        print("DALI is left out. For it, run `pip install nvidia-dali-cuda130`.", file=sys.stderr)
    return timings, len(files)


def report(rounds: dict[str, list[float]]) -> dict[str, Any]:
    """Print and return the median rates and ratios, from each contestant's rate in each round."""
    rates = {name: statistics.median(values) for name, values in rounds.items()}
    rows = []
    for name, values in rounds.items():
        rows.append([name, f"{rates[name]:,.0f}", f"{min(values):,.0f}", f"{max(values):,.0f}"])
    print_table(["contestant", "images/s", "slowest", "fastest"], rows)

    ratios = []
    rows = []
    for ours, peer, must, aim in COMPARISONS:
        if peer not in rounds:
            continue
        ratio = median_ratio(rounds[ours], rounds[peer])
        ratios.append({"ours": ours, "peer": peer, "ratio": ratio, "must_reach": must, "aim": aim})
        targets = [f"{must}x", f"{aim}x", verdict(ratio, must, aim)] if must and aim else [""] * 3
        rows.append([ours, peer, f"{ratio:.2f}x", *targets])
    print_table(["ours", "peer", "ratio", "must reach", "aim", ""], rows)
    return {"images_per_second": rates, "ratios": ratios, "rounds": rounds}


def measure(args: argparse.Namespace) -> dict[str, Any]:
    """Time every contestant in each round, print the tables, and return the figures."""
    args.images = args.images or PHOTOS / "imagenet"
    require_folder(args.images, "--images")
    problem = ffcv_problem()
    if problem:
        raise DsbError(
            f"The peer is stock FFCV, which cannot run here ({problem}). See `make setup`."
        )

    with tempfile.TemporaryDirectory() as work:
        runners, images = contestants(args, Path(work))
        rounds: dict[str, list[float]] = {name: [] for name in runners}
        for number in tqdm(range(-1, args.rounds), desc="rounds"):  # the first only warms up
            order = list(runners)
            if number % 2 == 0:  # so that none always runs before its peer
                order.reverse()
            for name in order:
                rate = runners[name]()
                if number >= 0:
                    rounds[name].append(rate)
    settings = {
        "images": images,
        "workers": args.workers,
        "batch_size": args.batch_size,
        "resolution": SIDE,
    }
    return {"settings": settings, **report(rounds)}
