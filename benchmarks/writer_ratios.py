"""The writer beside FFCV's DatasetWriter and img2dataset, on the same cores.

    python benchmarks/writer_ratios.py [--images FOLDER] [--xrays FOLDER] [--img2dataset PATH]

The two sides of a case take turns, and a ratio is the median of each round's ratio.
docs/measurements.md gives the method. The default sizes need about 2 GB of disk.
"""

import argparse
import io
import itertools
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

import peer_writers
from large_images import CAMERA, SCANNER, images_in, mosaics
from slow_server import serving
from tqdm import tqdm

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.common.host import allowed_cores
from ffcv_dsbias.loader.engines.ffcv_library import ffcv_problem
from ffcv_dsbias.store.manifest import Manifest

from common import PHOTOS, add_avx2_flag, median_ratio, print_table, run, save, verdict


class Case(NamedTuple):
    """One comparison, and its targets."""

    title: str
    images: int  # written in each round
    must_reach: float
    aim: float


CASES = {
    "imagenet": Case("ImageNet photographs", 3600, 1.1, 1.5),
    "camera": Case("12-megapixel JPEG photographs", 120, 1.3, 2.0),
    "xray-jpeg": Case("2,500 px JPEG X-rays", 600, 1.3, 2.0),
    "xray-png": Case("2,500 px PNG X-rays", 240, 1.3, 2.0),
    "urls": Case("URLs with 100 ms of delay", 2400, 1.0, 1.5),
}
_DELAY = 0.1
_MOSAICS = 4


class Sides(NamedTuple):
    """The two sides of a case. Each writes the images once, and returns its seconds."""

    ours: Callable[[], float]
    peer: Callable[[], float]
    peer_name: str
    notes: dict[str, Any]


def _timed(job: Callable[[], Any], output: Path) -> float:
    """Return the seconds that a job takes to fill the folder `output`, which is emptied first."""
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    os.sync()  # or a writer that syncs would wait for what the other has left unwritten
    with redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        job()
        return time.perf_counter() - start


def _our_write(path: Path, root: Path, count: int, **options: Any) -> None:
    folder = write("timed", path=path, root=root, n_val=0, **options)
    stored = Manifest.load(folder).counts["train"]
    if stored != count:
        raise DsbError(f"dsb-write stored {stored} of {count} images. Use only sound files.")


def file_sides(
    files: Sequence[Path],
    count: int,
    work: Path,
    workers: int,
    is_xray: bool = False,
    reader: str | None = None,
) -> Sides:
    """Return our writer and FFCV's, on `count` copies of the files. FFCV gets its best `reader`."""
    if problem := ffcv_problem():
        raise DsbError(f"The peer is stock FFCV, which cannot run here ({problem}).")
    folder = work / "copies"
    folder.mkdir()
    copies = []
    for number, file in zip(range(count), itertools.cycle(files)):
        copies.append(folder / f"{number}{file.suffix}")
        # They differ in a trailing number, or we would skip them as duplicates.
        copies[-1].write_bytes(file.read_bytes() + str(number).encode())
    seconds = peer_writers.reader_seconds(files, is_xray)
    reader = reader or min(seconds, key=seconds.__getitem__)
    read = peer_writers.reader(reader, is_xray)
    output = work / "output"

    def ours() -> None:
        _our_write(folder, output, count, workers=workers, grey_square=is_xray)

    def peer() -> None:
        peer_writers.stock_write(copies, output / "stock.beton", workers, read)

    return Sides(
        lambda: _timed(ours, output),
        lambda: _timed(peer, output),
        f"FFCV's DatasetWriter, {reader}",
        {"reader_seconds": seconds, "file_bytes": sum(f.stat().st_size for f in copies) // count},
    )


@contextmanager
def _url_sides(args: argparse.Namespace, count: int, work: Path) -> Iterator[Sides]:
    """Yield our writer and img2dataset, each timed from its first request to its end."""
    os.environ["no_proxy"] = "127.0.0.1"
    connections = max(args.connections // args.workers, 1) * args.workers
    urls = work / "urls.csv"
    output = work / "output"

    def ours() -> None:
        limits = {"connections": connections, "per_host": connections}
        _our_write(urls, output, count, workers=args.workers, allow_private=True, **limits)

    def peer() -> None:
        peer_writers.img2dataset_write(
            args.img2dataset, urls, output, count, args.workers, connections
        )

    with serving(images_in(args.images, "--images"), _DELAY) as (address, first_request):
        urls.write_text("url\n" + "".join(f"{address}/{i}.jpg\n" for i in range(count)))

        def timed(job: Callable[[], None]) -> float:
            first_request.value = 0
            _timed(job, output)
            return time.monotonic() - first_request.value

        notes = {"connections": connections}
        yield Sides(lambda: timed(ours), lambda: timed(peer), "img2dataset", notes)


def _originals(name: str, args: argparse.Namespace, count: int, work: Path) -> list[Path]:
    """Return the different files of a case. Large ones are made as mosaics."""
    if name == "imagenet":
        return images_in(args.images, "--images")
    if name == "camera":
        images = mosaics(images_in(args.images, "--images"), "RGB", CAMERA)
    else:
        images = mosaics(images_in(args.xrays, "--xrays"), "L", SCANNER)
    suffix = ".png" if name == "xray-png" else ".jpg"
    files = [work / f"{number}{suffix}" for number in range(min(count, _MOSAICS))]
    for file, image in zip(files, images, strict=False):
        image.save(file, quality=92 if name == "camera" else 95)
    return files


def _compare(name: str, sides: Sides, count: int, rounds: int) -> dict[str, Any]:
    """Time the two sides in each round, and return the figures."""
    rates: dict[str, list[float]] = {"ours": [], "peer": []}
    for number in tqdm(range(rounds), desc=name, leave=False):
        for side in ("peer", "ours") if number % 2 else ("ours", "peer"):
            rates[side].append(count / getattr(sides, side)())
    return {
        **CASES[name]._asdict(),
        "images": count,
        "peer": sides.peer_name,
        "ratio": median_ratio(rates["ours"], rates["peer"]),
        "rounds": rates,
        **sides.notes,
    }


def _measure(name: str, args: argparse.Namespace, work: Path) -> dict[str, Any]:
    count = max(round(CASES[name].images * args.scale), args.workers)
    if name == "urls":
        with _url_sides(args, count, work) as sides:
            return _compare(name, sides, count, args.rounds)
    files = _originals(name, args, count, work)
    sides = file_sides(files, count, work, args.workers, name.startswith("xray"), args.reader)
    return _compare(name, sides, count, args.rounds)


def _report(results: dict[str, dict[str, Any]]) -> None:
    rows = []
    for name, result in results.items():
        case = CASES[name]
        rates = result["rounds"]
        ratios = [ours / peer for ours, peer in zip(rates["ours"], rates["peer"], strict=True)]
        rows.append(
            [
                case.title,
                f"{statistics.median(rates['ours']):,.1f}",
                result["peer"],
                f"{statistics.median(rates['peer']):,.1f}",
                f"{result['ratio']:.2f}x",
                f"{min(ratios):.2f} to {max(ratios):.2f}",
                f"{case.must_reach}x",
                f"{case.aim}x",
                verdict(result["ratio"], case.must_reach, case.aim),
            ]
        )
    header = ["case", "images/s", "peer", "images/s", "ratio", "rounds", "must reach", "aim", ""]
    print_table(header, rows)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", default=",".join(CASES), help="default: %(default)s")
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", metavar="FOLDER")
    parser.add_argument("--xrays", type=Path, default=PHOTOS.parent / "xray/nih", metavar="FOLDER")
    parser.add_argument("--img2dataset", type=Path, metavar="PATH", help="its executable")
    parser.add_argument(
        "--reader", choices=peer_writers.READERS, help="what feeds FFCV (default: the fastest)"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="times the images in each round")
    parser.add_argument("--workers", type=int, default=allowed_cores())
    parser.add_argument("--connections", type=int, default=64, help="of each side, in all")
    parser.add_argument("--work", type=Path, help="a folder for the scratch files")
    add_avx2_flag(parser)
    parser.add_argument("--out", type=Path, default=Path("writer_ratios.json"))
    args = parser.parse_args()
    args.cases = args.cases.split(",")
    if not set(args.cases) <= set(CASES):
        parser.error(f"--cases takes some of {','.join(CASES)}")
    if min(args.rounds, args.scale, args.workers, args.connections) <= 0:
        parser.error("--rounds, --scale, --workers and --connections must be above 0")
    if args.img2dataset and not shutil.which(args.img2dataset):
        parser.error(f"--img2dataset must name an executable, not {args.img2dataset}")
    return args


def main() -> None:
    args = _arguments()
    results = {}
    for name in args.cases:
        if name == "urls" and not args.img2dataset:
            print(
                "The URLs are left out. For them, install img2dataset in a virtual environment of "
                "its own, and give its executable with --img2dataset.",
                file=sys.stderr,
            )
            continue
        with tempfile.TemporaryDirectory(dir=args.work) as work:
            results[name] = _measure(name, args, Path(work))
    _report(results)
    save(args.out, {"workers": args.workers, "cases": results})


if __name__ == "__main__":
    run(main)
