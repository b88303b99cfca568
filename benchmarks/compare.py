"""The known answers of `dsb compare`, and its speed.

    python benchmarks/compare.py [--data FOLDER] [--only audit,planted,...]

FOLDER holds photos/ with six sources, and imagenette/. The parts are:

audit     300 halvings, for the test of metadata as `dsb audit` runs it
planted   halves that differ in one known way, and disjoint Imagenette classes
words     --describe, on Flickr8k against ImageNet and on a class that is added to one half
speed     the six sources, from their folders and again from the cache
storage   the six sources, stored raw and at quality 75
scale     ten times as many images, which are crops of the six sources' photographs
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from ffcv_dsbias import compare, write
from ffcv_dsbias.common.errors import require_choice
from ffcv_dsbias.common.host import allowed_cores, in_threads
from ffcv_dsbias.studies.compare.result import Comparison
from ffcv_dsbias.studies.compare.section import COMPARE_FILE

import known_answers
from common import PHOTOS, print_table, require_folder, run, save, time_and_memory
from known_answers import SIX, Row, images_in, rungs_of

_GROWTH = 10


def _timed(folders: list[Path], work: Path, n: int) -> tuple[float, int, Comparison]:
    """Run the command in a new process, and return its seconds, its peak bytes and its result."""
    places = ["--root", str(work / "root"), "--out", str(work / "out"), "--n", str(n)]
    seconds, peak = time_and_memory("compare", *map(str, folders), *places)
    return seconds, peak, COMPARE_FILE.load(work / "out")


def speed(data: Path, work: Path) -> list[Row]:
    """Time the six sources in an empty workspace, and then again."""
    folders = [data / "photos" / name for name in SIX]
    first, peak, result = _timed(folders, work, 1000)
    again, _, _ = _timed(folders, work, 1000)
    return [
        Row("the six sources", "pixels at least 88%", rungs_of(result), result["accuracy"] >= 0.88),
        Row("their time", "under 180 s", f"{first:.0f} s, {peak / 1e9:.1f} GB", first < 180),
        Row("again from the cache", "under 20 s", f"{again:.1f} s", again < 20),
    ]


def storage(data: Path, work: Path) -> list[Row]:
    """Compare the six sources in the storages besides the default, which `speed` has."""
    rows = []
    for quality in ("raw", "75"):
        root = work / quality
        for name in SIX:
            write(f"{name}_", path=data / "photos" / name, root=root, n_val=0, quality=quality)
        result = compare([f"{name}_" for name in SIX], root=root)
        rows.append(Row(f"the six sources, stored {quality}", "", rungs_of(result), None))
    return rows


def _save_crops(path: Path, stem: Path) -> None:
    rng = np.random.default_rng(int(stem.name))
    with Image.open(path) as image:
        width, height = (side * 7 // 8 for side in image.size)
        for number in range(_GROWTH):
            left, top = rng.integers(0, [image.width - width + 1, image.height - height + 1])
            crop = image.crop((int(left), int(top), int(left) + width, int(top) + height))
            crop.convert("RGB").save(f"{stem}-{number}.jpg", quality=81 + number)


def scale(data: Path, work: Path) -> list[Row]:
    """Time a tenth of some crops and then all of them, each in an empty workspace."""
    folders = [work / "crops" / name for name in SIX]
    jobs = []
    for folder in folders:
        folder.mkdir(parents=True)
        paths = images_in(data / "photos" / folder.name)
        jobs += [(path, folder / str(number)) for number, path in enumerate(paths)]
    list(in_threads(_save_crops, jobs, allowed_cores()))
    each = len(jobs) // len(folders)
    small, _, _ = _timed(folders, work / "small", each)
    large, peak, result = _timed(folders, work / "large", _GROWTH * each)
    case = f"{sum(result['images'].values()):,} crops, against a tenth of them"
    found = f"{large:.0f} s against {small:.0f} s, {large / small:.1f} times; {peak / 1e9:.1f} GB"
    return [Row(case, "at most 12 times; under 4 GB", found, large < 12 * small and peak < 4e9)]


PARTS: dict[str, Callable[[Path, Path], list[Row]]] = {
    "audit": known_answers.audit_halvings,
    "planted": known_answers.planted,
    "words": known_answers.words,
    "speed": speed,
    "storage": storage,
    "scale": scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=PHOTOS.parent, metavar="FOLDER")
    parser.add_argument("--only", default=",".join(PARTS), help="run only these parts")
    parser.add_argument("--out", type=Path, default=Path("compare-benchmark.json"))
    args = parser.parse_args()
    require_folder(args.data / "photos", "--data")
    names = args.only.split(",")
    for name in names:
        require_choice("--only", name, PARTS)
    rows: list[Row] = []
    verdicts = {True: "met", False: "MISSED", None: ""}
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            part = PARTS[name](args.data, Path(work))
        rows += part
        lines = [[row.case, row.target, row.found, verdicts[row.met]] for row in part]
        print_table([name, "must give", "gave", ""], lines)
        sys.stdout.flush()
    save(args.out, {"rows": [row._asdict() for row in rows]})


if __name__ == "__main__":
    run(main)
