"""Time and memory of dsb-write as its source grows tenfold: tar shards, and a list of URLs.

    python benchmarks/writing.py [--images 1000000] [--rows 20000000] [--work DIR]

The images are made up and 32 px wide, so that the cost of listing and bookkeeping shows. The URLs
point to a server on loopback that this script starts. Memory is the peak of the resident sizes of
dsb-write and its workers together. The default sizes need about 7 GB of disk.
"""

import argparse
import functools
import io
import tarfile
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ffcv_dsbias.store.manifest import Manifest

from common import print_table, run, save, time_and_memory

_IMAGES_PER_SHARD = 10_000
_GROWTH = 10


@functools.cache
def _jpeg(seed: int) -> bytes:
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
    file = io.BytesIO()
    coarse.resize((32, 24 + seed % 16), Image.Resampling.BICUBIC).save(file, "JPEG")
    return file.getvalue()


def image(number: int) -> bytes:
    """Return a small JPEG. The number at its end keeps it from being a duplicate."""
    return _jpeg(number % 1000) + str(number).encode()


def make_shards(folder: Path, count: int) -> Path:
    """Write tar shards as WebDataset has them, with a caption beside each image."""
    folder.mkdir()
    for start in tqdm(range(0, count, _IMAGES_PER_SHARD), desc="making shards", leave=False):
        with tarfile.open(folder / f"{start // _IMAGES_PER_SHARD:05}.tar", "w") as archive:
            for number in range(start, min(start + _IMAGES_PER_SHARD, count)):
                for suffix, data in (("jpg", image(number)), ("txt", b"a caption")):
                    member = tarfile.TarInfo(f"{number:09}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    return folder


def make_list(path: Path, address: str, rows: int) -> Path:
    """Write a list of URLs as CC12M has it, with no header."""
    with path.open("w") as file:
        file.writelines(f"{address}/photos/{i}.jpg\ta caption for {i}\n" for i in range(rows))
    return path


class _Images(BaseHTTPRequestHandler):
    """Serves the images. One link in five has rotted."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        number = int(Path(self.path).stem)
        has_rotted = number % 5 == 0
        data = b"" if has_rotted else image(number)
        self.send_response(404 if has_rotted else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(data)

    def log_message(self, *_: object) -> None: ...


@contextmanager
def serving() -> Iterator[str]:
    """Serve the images on loopback, and yield the address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Images) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def timed_write(path: Path, listed: int, n: int, n_val: int, *flags: str) -> dict[str, float]:
    """Run dsb-write as a command, and return its counts, its time and its peak memory."""
    with tempfile.TemporaryDirectory(dir=path.parent) as root:
        options = {"source": "big", "path": path, "root": root, "n": n, "n-val": n_val}
        words = [f"--{name}={value}" for name, value in options.items()]
        seconds, peak = time_and_memory("write", *words, *flags)
        counts = Manifest.load(Path(root, "beton", "big")).counts
    return {
        "listed": counts["found"],
        "written": counts["train"] + counts["val"],
        "seconds": seconds,
        "µs for each listed": 1e6 * seconds / listed,
        "peak, MB": peak / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=1_000_000, help="in the larger write")
    parser.add_argument("--rows", type=int, default=20_000_000, help="in the longer list")
    parser.add_argument("--downloads", type=int, default=10_000, help="images drawn from it")
    parser.add_argument("--work", type=Path, help="a folder for the scratch files")
    parser.add_argument("--out", type=Path, default=Path("writing.json"))
    args = parser.parse_args()

    results = {}
    with tempfile.TemporaryDirectory(dir=args.work) as work, serving() as address:
        for size, divisor in (("small", _GROWTH), ("large", 1)):
            n = args.images // divisor
            n_val = n // 100
            shards = make_shards(Path(work, size), n + n_val)
            results[f"shards, {size}"] = timed_write(shards, n + n_val, n, n_val)
        for size, divisor in (("small", _GROWTH), ("large", 1)):
            rows = args.rows // divisor
            n = args.downloads // divisor
            urls = make_list(Path(work, f"{size}.tsv"), address, rows)
            results[f"URLs, {size}"] = timed_write(urls, rows, n, 0, "--allow-private")
    lines = [[name, *(f"{x:,.0f}" for x in row.values())] for name, row in results.items()]
    print_table(["", *next(iter(results.values()))], lines)
    for kind in ("shards", "URLs"):
        ratio = results[f"{kind}, large"]["seconds"] / results[f"{kind}, small"]["seconds"]
        print(f"{kind}: {_GROWTH} times the size takes {ratio:.1f} times as long.")
    print("Targets: time that grows linearly, and a peak under 2,000 MB.")
    save(args.out, {"results": results})


if __name__ == "__main__":
    run(main)
