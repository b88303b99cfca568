"""How often `dsb compare` finds a partial shift, and how often it raises a false alarm.

    python benchmarks/power.py --imagenette FOLDER --pacs FOLDER --films FOLDER [--only power,...]

The films are Hannover's COVID-19 repository, with png/ and data.csv. The parts are:

power    15 shifts of one side, beside MMD and, if it is installed, DataEval's DriftMMD
halves   800 true halves
related  bursts, frames, augmented copies, tiles and patients, dealt whole and with no table

Features and copies are found once for each pool of images. Every draw then goes through the
product's own grouping and test.
"""

import argparse
import csv
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ffcv_dsbias.stats.held_out import Classifier
from ffcv_dsbias.stats.significance import LEVEL
from ffcv_dsbias.store.groups import connected
from ffcv_dsbias.studies.compare.cause import Judge
from ffcv_dsbias.studies.compare.ladder import Ladder, classifiers_of
from ffcv_dsbias.studies.compare.rungs.rung import Context
from ffcv_dsbias.studies.compare.rungs.table import RUNGS
from ffcv_dsbias.studies.related.copies import find_pairs
from ffcv_dsbias.studies.related.groups import FEWEST_GROUPS, renumbered
from ffcv_dsbias.studies.sides.embeddings import DEFAULT_MODEL, Model
from ffcv_dsbias.studies.sides.inputs import open_sides
from ffcv_dsbias.studies.sides.sample import gather

import edits
from common import PHOTOS, require_folder, run, run_parts
from edits import files_in, opened

# The kind of image, its share of one side, and the images a side. A number is of absent classes.
_SHIFTS: list[tuple[str | int, float, int]] = [
    *[("sketches", 0.2, n) for n in (20, 50, 100)],
    *[("sketches", 0.1, n) for n in (100, 300)],
    ("sketches", 0.05, 300),
    ("cartoons", 0.1, 100),
    *[(3, 0, n) for n in (50, 100)],
    (1, 0, 300),
    *[("noisy", 0.2, n) for n in (50, 100)],
    ("noisy", 0.1, 300),
    *[("blurred", 0.2, n) for n in (100, 300)],
]
_DRAWS = 20
_HALVES = {20: 250, 50: 250, 100: 200, 300: 100}
_DEALS = 100
_FEW_FILMS = 45
_CLEAN = 1000
Named = Iterable[tuple[str, Image.Image]]


class Pool:
    """Some images with their features and copies. Each is named ORIGIN_NUMBER."""

    def __init__(self, folder: Path, images: Named, root: Path) -> None:
        if not folder.exists():
            edits.fill(folder, images)
        sample = gather(open_sides([(None, folder)], root, None))
        model = Model(DEFAULT_MODEL, root, torch.device("cpu"))
        self.classifiers = classifiers_of(RUNGS, Context(sample, root, model))
        self.origins = np.array([key.rpartition("_")[0] for key in sample.keys])
        self._likeness = self.classifiers["pixels"].features
        self._known = connected(len(sample), find_pairs(sample, self._likeness).rows)

    def differs(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        """Return whether `dsb compare` would give these images any cause but `none`."""
        known = renumbered(self._known[rows])
        chosen = {
            name: Classifier(c.classify, c.features[rows]) for name, c in self.classifiers.items()
        }
        return Judge(Ladder(labels, known, chosen), known, self._likeness[rows]).differ


def _mmd_differs(first: np.ndarray, second: np.ndarray) -> bool:
    """Test by MMD with a Gaussian kernel of the median width, and 999 permutations."""
    squares = pdist(np.concatenate([first, second]), "sqeuclidean")
    kernel = squareform(np.exp(-squares / np.median(squares)))
    signs = np.tile(np.repeat([1.0, -1.0], len(first)), (1000, 1))
    signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
    values = (signs @ kernel * signs).sum(axis=1)
    return bool((values >= values[0]).mean() <= LEVEL)


def _dataeval_differs(first: np.ndarray, second: np.ndarray) -> bool:
    from dataeval.shift import DriftMMD

    return bool(DriftMMD().fit(first).predict(second).drifted)


def _square(path: Path) -> Image.Image:
    return ImageOps.fit(opened(path), (224, 224))


def _shifted_images(args: argparse.Namespace) -> Named:
    rng = np.random.default_rng(0)
    paths = iter(files_in(args.imagenette / "train"))
    for number, path in zip(range(_CLEAN), paths, strict=False):
        yield f"{path.parent.name}_{number}.png", _square(path)
    for kind, edit in (("noisy", edits.noisy(5)), ("blurred", edits.blurred(0.7))):
        for number, path in zip(range(_CLEAN, _CLEAN + 150), paths, strict=False):
            yield f"{kind}_{number}.png", edit(_square(path), rng)
    for kind, style in (("sketches", "sketch"), ("cartoons", "cartoon")):
        for number, path in enumerate(files_in(args.pacs / style, 100), 2 * _CLEAN):
            yield f"{kind}_{number}.png", _square(path)


def _clean_rows(pool: Pool, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(np.char.startswith(pool.origins, "n0")))


def _draw(
    pool: Pool, kind: str | int, share: float, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the rows of a clean side, and then those of a shifted one."""
    clean = _clean_rows(pool, rng)
    first, rest = clean[:n], clean[n:]
    if isinstance(kind, int):
        absent = rng.permutation(np.unique(pool.origins[clean]))[:kind]
        return np.concatenate([first, rest[~np.isin(pool.origins[rest], absent)][:n]])
    foreign = rng.permutation(np.flatnonzero(pool.origins == kind))[: round(share * n)]
    return np.concatenate([first, rest[: n - len(foreign)], foreign])


def power(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Return the percentage of each shift's draws that each test rejects."""
    pool = Pool(work / "shifts", _shifted_images(args), work / "root")
    peers = {"MMD": _mmd_differs} | (
        {"DataEval": _dataeval_differs} if find_spec("dataeval") else {}
    )
    rng = np.random.default_rng(0)
    table = [["shift of one side", "a side", "dsb compare", *peers]]
    rates = []
    for kind, share, n in tqdm(_SHIFTS, leave=False):
        rejected = []
        for _ in range(_DRAWS):
            rows = _draw(pool, kind, share, n, rng)
            sides = np.split(pool.classifiers["content"].features[rows], 2)
            ours = pool.differs(rows, np.repeat([0, 1], n))
            rejected.append([ours, *(test(*sides) for test in peers.values())])
        rates.append(100 * np.mean(rejected, axis=0))
        name = f"{kind} of 10 classes absent" if isinstance(kind, int) else f"{share:.0%} {kind}"
        table.append([name, str(n), *(f"{rate:.0f}" for rate in rates[-1])])
    return [*table, ["all of those", "", *(f"{rate:.1f}" for rate in np.mean(rates, axis=0))]]


def halves(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Count the false alarms on true halves of the clean images."""
    pool = Pool(work / "shifts", _shifted_images(args), work / "root")
    rng = np.random.default_rng(1)
    table = [["true halves", "draws", "false alarms, %"]]
    every = []
    for n, count in _HALVES.items():
        draws = (_clean_rows(pool, rng)[: 2 * n] for _ in tqdm(range(count), leave=False))
        alarms = [pool.differs(rows, np.repeat([0, 1], n)) for rows in draws]
        table.append([f"{n} a side", str(count), f"{100 * np.mean(alarms):.1f}"])
        every += alarms
    return [*table, ["all of those", str(len(every)), f"{100 * np.mean(every):.1f}"]]


def _views(paths: list[Path], count: int, view: Callable[[Image.Image, int], Image.Image]) -> Named:
    for origin, path in enumerate(paths):
        scene = ImageOps.fit(opened(path), (400, 300))
        yield from ((f"{origin}_{k}.jpg", view(scene, k)) for k in range(count))


def _films(folder: Path) -> Iterator[tuple[str, Image.Image]]:
    """Yield the films of every second patient. The rule was developed on the others."""
    with (folder / "data.csv").open() as file:
        patients = {row["image_id"]: row["patient_id"] for row in csv.DictReader(file)}
    reported = sorted(set(patients.values()))[1::2]
    for path in files_in(folder / "png"):
        if patients[path.stem] in reported:
            yield (
                f"{patients[path.stem]}_{path.stem}.png",
                ImageOps.contain(opened(path), (500, 500)),
            )


def related(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Count the false alarms where related images are dealt whole, and the product is not told."""
    rng = np.random.default_rng(2)
    photos = files_in(args.photos / "flickr8k", 140)

    def box(left: int, top: int, side: int) -> tuple[int, int, int, int]:
        return left, top, left + side * 4 // 3, top + side

    kinds = {
        "40 bursts of 5": _views(photos[:40], 5, lambda x, k: x.crop(box(6 * k, 3 * k, 240))),
        "24 clips of 8 frames": _views(photos[40:64], 8, lambda x, k: x.crop(box(20 * k, 50, 180))),
        "40 photographs, augmented 4 times": _views(
            photos[64:104], 4, lambda x, _: edits.augmented(x, rng)
        ),
        "36 photographs in 4 tiles": _views(
            photos[104:], 4, lambda x, k: x.crop(box(k % 2 * 200, k // 2 * 150, 150))
        ),
        "patients' chest films": _films(args.films),
    }
    table = [["dealt whole", "images", "deals", "false alarms, %"]]
    for number, (kind, images) in enumerate(kinds.items()):
        pool = Pool(work / f"related{number}", images, work / "root")
        origins = renumbered(pool.origins)
        deals = (rng.permutation(origins.max() + 1)[origins] % 2 for _ in range(_DEALS))
        alarms = [pool.differs(np.arange(len(origins)), labels) for labels in deals]
        if "patients" in kind:
            few = (rng.permutation(len(origins))[:_FEW_FILMS] for _ in range(_DEALS))
            dealt = ((rows, rng.permutation(origins.max() + 1)[origins[rows]] % 2) for rows in few)
            small = [
                pool.differs(*deal) for deal in dealt if min(np.bincount(deal[1])) >= FEWEST_GROUPS
            ]
            table.append([kind, str(_FEW_FILMS), str(len(small)), f"{100 * np.mean(small):.0f}"])
        table.append([kind, str(len(origins)), str(_DEALS), f"{100 * np.mean(alarms):.0f}"])
    return table


PARTS = {"power": power, "halves": halves, "related": related}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("imagenette", "pacs", "films"):
        parser.add_argument(f"--{name}", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--photos", type=Path, default=PHOTOS, metavar="FOLDER")
    parser.add_argument("--only", default=",".join(PARTS), help="run only these parts")
    parser.add_argument("--work", type=Path, help="keep the pools and their features here")
    parser.add_argument("--out", type=Path, default=Path("power-benchmark.json"))
    args = parser.parse_args()
    for name in ("imagenette", "pacs", "films", "photos"):
        require_folder(getattr(args, name), f"--{name}")
    with threadpool_limits(1):
        run_parts(PARTS, args)


if __name__ == "__main__":
    run(main)
