"""The writer's JPEG decoder and encoder beside libjpeg-turbo, in one thread.

python benchmarks/jpeg_kernels.py [--images FOLDER]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from large_images import images_in

from ffcv_dsbias import DsbError
from ffcv_dsbias.images import workload
from ffcv_dsbias.images.jpeg import open_plain
from ffcv_dsbias.images.jpeg_encoding import to_jpeg
from ffcv_dsbias.readers.items import Limits

from common import PHOTOS, add_avx2_flag, median_ratio, print_table, run, save

_QUALITY = 90
_THRESHOLDS = {"kernel": -1, "library": float("inf")}  # of work, for turning to the kernels


def _compare(step: Callable[[Any], Any], inputs: Sequence[Any], rounds: int) -> dict[str, float]:
    """Return each side's best microseconds for an input, and the median of the rounds' ratios."""
    times: dict[str, list[float]] = {side: [] for side in _THRESHOLDS}
    for _ in range(1 + rounds):  # the first loads the kernel
        for side, threshold in _THRESHOLDS.items():
            with mock.patch.object(workload, "_PIXELS_WORTH_NUMBA", threshold):
                start = time.perf_counter()
                for one in inputs:
                    step(one)
                times[side].append(1e6 * (time.perf_counter() - start) / len(inputs))
    kernel = times["kernel"][1:]
    library = times["library"][1:]
    return {"kernel": min(kernel), "library": min(library), "ratio": median_ratio(library, kernel)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, default=PHOTOS / "imagenet", metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=9)
    add_avx2_flag(parser)
    parser.add_argument("--out", type=Path, default=Path("jpeg-kernels.json"))
    args = parser.parse_args()
    files = [path.read_bytes() for path in images_in(args.images, "--images")]
    opened = [open_plain(file, Limits.pixels) for file in files]
    images = [plain.image for plain in opened if plain]
    if not images:
        raise DsbError(f"{args.images} has no ordinary JPEGs. Give --images a folder that has.")
    results = {
        "decode": _compare(lambda file: open_plain(file, Limits.pixels), files, args.rounds),
        "encode": _compare(lambda image: to_jpeg(image, _QUALITY), images, args.rounds),
    }
    rows = [
        [step, f"{result['kernel']:,.0f}", f"{result['library']:,.0f}", f"{result['ratio']:.2f}x"]
        for step, result in results.items()
    ]
    print_table(["step", "ours, microseconds", "libjpeg-turbo's", "ratio"], rows)
    save(args.out, {"results": results})


if __name__ == "__main__":
    run(main)
