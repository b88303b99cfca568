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
import zlib
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ffcv_dsbias import write
from ffcv_dsbias.beton import layout
from ffcv_dsbias.beton.reader import BetonFile

from common import PHOTOS, print_table, require_folder, run, save

SOURCES = ("a", "b", "c")
_SHARE_OF_TALL = 50


def inflate(folder: Path, entries: int) -> None:
    """Give a written source's training split `entries` entries, by repeating its images."""
    path, samples = folder / "train.beton", folder / "samples.parquet"
    real, content = BetonFile(path).entries, path.read_bytes()
    tall = int(real["height"].argmax())
    chosen = np.resize(np.delete(np.arange(len(real)), tall), entries)
    chosen[::_SHARE_OF_TALL] = tall

    row_type = layout.row_type([layout.IMAGE_FIELD, layout.INT_FIELD])
    rows, table = np.zeros(entries, row_type), np.zeros(entries, layout.ALLOCATION)
    start = layout.HEADER.itemsize + 2 * layout.FIELD.itemsize
    for name in ("mode", "width", "height"):
        rows["f0"][name] = real[name][chosen]
    rows["f0"]["offset"] = table["offset"] = real["offset"][chosen] + rows.nbytes
    table["sample"], table["size"] = np.arange(entries), real["size"][chosen]
    header = np.frombuffer(content, layout.HEADER, 1).copy()
    data = content[start : int(header["table_offset"][0])]
    header["samples"], header["table_offset"] = entries, start + rows.nbytes + len(data)
    front = header.tobytes() + content[header.nbytes : start] + rows.tobytes()
    path.write_bytes(front + data + table.tobytes())

    repeated = pq.read_table(samples).take(chosen)
    pq.write_table(repeated.set_column(1, "index", pa.array(np.arange(entries))), samples)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["checksums"]["train.beton"]["index_crc"] = zlib.crc32(front + table.tobytes())
    (folder / "manifest.json").write_text(json.dumps(manifest))


def memory() -> int:
    """Resident bytes, mapped files (which include shared libraries) aside."""
    info = psutil.Process().memory_info()
    return info.rss - getattr(info, "shared", 0)


def child(root: str, engine: str) -> None:
    started = time.perf_counter()
    from ffcv_dsbias import Loader

    imported, readings, done = time.perf_counter(), [memory()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            readings.append(memory())

    threading.Thread(target=watch, daemon=True).start()
    first_batch = 0.0
    loader = Loader(SOURCES, root, batch_size=256, engine=engine)
    for step, _batch in enumerate(islice(loader, 26)):
        first_batch = first_batch or time.perf_counter() - imported
        time.sleep(0.5 * (step >= 20))  # then a slow consumer, so that the queue fills
    done.set()
    figures = {
        "imports, s": imported - started,
        "first batch, s": first_batch,
        "loader's peak, MB": (max(readings) - readings[0]) / 1e6,
        "with the imports, MB": max(readings) / 1e6,
    }
    print(json.dumps(figures))


def measure(root: Path, engine: str, repeats: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--child", str(root), engine]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats + 1)][1:]
    return {name: statistics.median(figures[name] for figures in runs) for name in runs[0]}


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
        return child(*args.child)

    require_folder(args.images, "--images")
    results = {}
    with tempfile.TemporaryDirectory() as work:
        (images := Path(work, "images")).mkdir()
        (images / "photos").symlink_to(args.images.resolve())
        Image.effect_noise((500, 20_000), 20).convert("RGB").save(images / "tall.jpg")
        for quality in args.qualities.split(","):
            root = Path(work, quality)
            for name in SOURCES:
                inflate(write(name, path=images, root=root, n_val=0, quality=quality), args.entries)
            for engine in args.engines.split(","):
                results[f"{engine}, quality {quality}"] = measure(root, engine, args.repeats)
    print_table(
        ["", *next(iter(results.values()))],
        [
            [name, *(f"{x:,.{2 * (x < 20)}f}" for x in row.values())]
            for name, row in results.items()
        ],
    )
    print("Targets: the first batch within 3 s of the imports; the loader under 1,000 MB.")
    save(args.out, {"entries": args.entries, "results": results})


if __name__ == "__main__":
    run(main)
