"""Where the host's time goes when a GPU augments: microseconds an image, in one thread.

python benchmarks/host_profile.py [--images FOLDER]
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ffcv_dsbias import write
from ffcv_dsbias.kernels import resize
from ffcv_dsbias.kernels.crc import crc32
from ffcv_dsbias.kernels.native import SLACK, allocate
from ffcv_dsbias.loader.cpu.jpeg.cut import cut
from ffcv_dsbias.loader.cpu.jpeg.decode import decode
from ffcv_dsbias.loader.plan.planner import Planner, StreamSpec
from ffcv_dsbias.store.reader import BetonFile

from common import PHOTOS, add_avx2_flag, print_table, require_folder, run, save

_SIDE = 224


def _one_image(file: BetonFile, row: Any, seconds: dict[str, float]) -> None:
    """Take a planned crop through the loader's kernels, one call at a time, and add their times."""

    def timed(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    size = int(row["size"])
    x, y, width, height = row[["box_x", "box_y", "box_width", "box_height"]].item()
    data = allocate(size)
    timed("read, from the page cache", file.read_into, data[:size], int(row["offset"]))
    timed("checksum", crc32, data, size)
    across = timed("make the filters", resize.axis_filter, width, _SIDE, 0, _SIDE)
    down = timed("make the filters", resize.axis_filter, height, _SIDE, 0, _SIDE)
    box = x, y, x + width, y + height
    jpeg, (left, top, right, bottom) = timed(
        "cut", cut, data, size, *row[["width", "height"]].item(), box
    )
    pixels = allocate((right - left) * (bottom - top) * 3)
    timed("decode", decode, jpeg, right - left, bottom - top, pixels, 3)
    stride = (right - left) * 3
    start = (y - top) * stride + (x - left) * 3
    out = np.empty(_SIDE * _SIDE * 3 + SLACK, np.uint8)
    timed("resize", resize.resample, pixels, start, stride, across, down, False, out, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", metavar="FOLDER")
    parser.add_argument("--crops", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=7, help="of which each step keeps its best")
    add_avx2_flag(parser)
    parser.add_argument("--out", type=Path, default=Path("host-profile.json"))
    args = parser.parse_args()
    require_folder(args.images, "--images")
    with tempfile.TemporaryDirectory() as work:
        file = BetonFile(write("sample", path=args.images, root=work, n_val=0) / "train.beton")
        planner = Planner(["sample"], [file.entries], StreamSpec(args.crops, _SIDE, "crop", 0))
        plan = next(planner.training(0, args.crops))
        rounds: list[Any] = [Counter() for _ in range(args.rounds)]
        for seconds in rounds:
            for row in plan:
                _one_image(file, row, seconds)
    best = {name: 1e6 * min(each[name] for each in rounds) / len(plan) for name in rounds[0]}
    best["all"] = sum(best.values())
    print_table(["step", "microseconds"], [[name, f"{value:.0f}"] for name, value in best.items()])
    save(args.out, {"microseconds": best})


if __name__ == "__main__":
    run(main)
