"""The known answers of `dsb audit` on paths, of `dsb eval COMPARISON` and of `dsb repair`.

    python benchmarks/actions.py --imagenette FOLDER --pacs FOLDER --films FOLDER \\
        --bsds500 FOLDER --ecssd FOLDER [--only leaks,...]

The films are of different patients, and the last two folders hold the whole datasets. The parts:

leaks   planted copies, real pairs and false ones, beside imagededup's PHash if it is installed
piles   piles of known mixtures of three sources, and one of sketches
repair  two sites whose shares of two classes are 90:10 and 10:90, and two whose shares are alike
"""

import argparse
import csv
import itertools
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from threadpoolctl import threadpool_limits
from torchvision.datasets import ImageFolder

from ffcv_dsbias import audit, compare, repair
from ffcv_dsbias.stats.mixture import calibrated, likeliest_shares, share_intervals
from ffcv_dsbias.studies.compare.attribution.classifier import KeptClassifier
from ffcv_dsbias.studies.compare.rungs.rung import Context
from ffcv_dsbias.studies.sides.embeddings import DEFAULT_MODEL, Model
from ffcv_dsbias.studies.sides.inputs import open_sides
from ffcv_dsbias.studies.sides.sample import gather

import edits
from common import PHOTOS, require_folder, run, run_parts
from edits import files_in, fill, opened

_SOURCES = ("flickr8k", "ecssd", "imagenet")
_PILE = 120
_PILES = 100
_HARD_CLASSES = ("dog", "horse")  # as cartoons, which the model has not learnt
_ORANGE = (255, 150, 40)
Pairs = set[tuple[str, str]]


def _our_pairs(sides: list[list[Path]], root: Path) -> Pairs:
    found = audit(sides, root=root)
    with Path(found["out"], "duplicates.csv").open() as file:
        return {(row["path_a"], row["path_b"]) for row in csv.DictReader(file)}


def _peers_pairs(sides: list[list[Path]], _root: Path) -> Pairs:
    from imagededup.methods import PHash

    hasher = PHash(verbose=False)
    hashes = {str(path): hasher.encode_image(str(path)) for side in sides for path in side}
    pairs = itertools.combinations(hashes, 2)
    return {(a, b) for a, b in pairs if hasher.hamming_distance(hashes[a], hashes[b]) <= 10}


def leaks(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Count the planted and the real pairs that are found, and the falsely paired images."""
    rng = np.random.default_rng(0)
    photos = files_in(args.photos / "flickr8k", 280)
    planted = [
        (f"{n}-{kind}.jpg", edit) for n, (kind, edit) in enumerate([*edits.COPIES.items()] * 10)
    ]
    copies = (
        (name, edit(opened(path), rng)) for (name, edit), path in zip(planted, photos, strict=False)
    )
    test = fill(work / "test", copies)
    right = {
        (str(path), str(test / name)) for (name, _), path in zip(planted, photos, strict=False)
    }
    churches = files_in(args.imagenette / "train/n03028079", 400)
    balls = files_in(args.imagenette / "train/n03445777", 400)
    films = files_in(args.films)[200:]  # the thresholds were chosen with the first 200
    finders = {"dsb audit": _our_pairs} | (
        {"PHash": _peers_pairs} if find_spec("imagededup") else {}
    )
    columns = []
    for find in finders.values():
        found = find([photos[:200], [*files_in(test), *photos[200:]]], work)
        kinds = Counter(Path(copy).stem.partition("-")[2] for _, copy in found & right)
        column = {f"of 10 that are {kind}": kinds[kind] for kind in edits.COPIES}
        column |= {
            "of all 100 planted copies": len(found & right),
            "false pairs there": len(found - right),
        }
        real = find([files_in(args.bsds500), files_in(args.ecssd)], work)
        across = [
            a
            for a, b in real
            if Path(a).is_relative_to(args.bsds500) != Path(b).is_relative_to(args.bsds500)
        ]
        column["pairs across BSDS500 and ECSSD"] = len(across)
        for name, paths in (("churches", churches), ("golf balls", balls), ("chest films", films)):
            paired = find([paths[::2], paths[1::2]], work)
            column[f"of {len(paths)} {name}, paired"] = len(set(itertools.chain(*paired)))
        columns.append(column)
    rows = [[name, *(str(column[name]) for column in columns)] for name in columns[0]]
    return [["found", *finders], *rows]


def piles(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Read one pile of each kind through the command, and 100 more from the same classifier."""
    paths = {name: files_in(args.photos / name) for name in _SOURCES}
    comparison = compare({name: own[:_PILE] for name, own in paths.items()}, root=work)
    unseen = [own[_PILE:] for own in paths.values()]
    counts = np.array([72, 36, 12])
    pile = [path for own, count in zip(unseen, counts, strict=True) for path in own[:count]]
    found = comparison.predict(pile)
    right = np.mean([Path(file["file"]).parent.name == file["source"] for file in found["files"]])
    shares = " / ".join(f"{100 * part['share']:.1f}" for part in found["mixture"].values())
    table = [["pile", "reads"], ["120 at 60 / 30 / 10", f"{shares}, with {right:.1%} right"]]
    for name, own in zip(_SOURCES, unseen, strict=True):
        pure = comparison.predict(own[:_PILE])
        table.append(
            [
                f"120 of {name}",
                f"{pure['mixture'][name]['share']:.1%}, and {pure['unlike_any']} unlike any",
            ]
        )
    sketches = comparison.predict(files_in(args.pacs / "sketch", _PILE))
    table.append(["120 sketches", f"{sketches['unlike_any']} unlike any"])

    kept = KeptClassifier.load(Path(comparison["out"]))
    sample = gather(open_sides([(None, own) for own in unseen], work, None))
    logits, is_unlike = kept.apply(
        Context(sample, work, Model(DEFAULT_MODEL, work, torch.device("cpu")))
    )
    rng = np.random.default_rng(0)
    covered, errors = [], []
    with threadpool_limits(1):
        for _ in range(_PILES):
            wanted = rng.permutation(counts)
            rows = np.concatenate(
                [
                    rng.permutation(np.flatnonzero(sample.labels == k))[:n]
                    for k, n in enumerate(wanted)
                ]
            )
            known = logits[rows[~is_unlike[rows]]]
            low, high = share_intervals(known, kept.held_out, kept.labels).T
            covered.append(((low <= wanted / _PILE) & (wanted / _PILE <= high)).all())
            estimate = likeliest_shares(calibrated(known, kept.held_out, kept.labels))
            errors.append(100 * np.abs(estimate - wanted / _PILE).max())
    text = (
        f"all three intervals cover in {sum(covered)}; within 7 points in "
        f"{sum(e <= 7 for e in errors)}"
    )
    return [*table, [f"{_PILES} at 60 / 30 / 10, in any order", text]]


def _tint(strength: float) -> Callable[[Image.Image, np.random.Generator], Image.Image]:
    return lambda image, _: Image.blend(image, Image.new("RGB", image.size, _ORANGE), strength)


def repairs(args: argparse.Namespace, work: Path) -> list[list[str]]:
    """Repair two sites of 300 images, of which the second has a mark or a tint."""
    rng = np.random.default_rng(0)
    table = [["sites", "kept", "source predicts label, %", "worst group, %", "torchvision reads"]]
    cases = {
        "a stamp": (edits.stamped, 270),
        "a tint of 15%": (_tint(0.15), 270),
        "a tint of 30%": (_tint(0.3), 270),
        "a tint of 15%, and no link": (_tint(0.15), 156),
    }
    for case, (edit, most) in cases.items():
        top = work / case
        for label, name in enumerate(_HARD_CLASSES):
            paths = files_in(args.pacs / "cartoon" / name, 300)
            split = 300 - most if label else most
            for site, own, change in (
                ("north", paths[:split], edits.unchanged),
                ("south", paths[split:], edit),
            ):
                squares = ((path.name, ImageOps.fit(opened(path), (224, 224))) for path in own)
                fill(top / site / name, ((file, change(image, rng)) for file, image in squares))
        done = repair([top / "north", top / "south"], out=top / "fixed", root=work)
        before, after = done["before"], done["after"]
        table.append(
            [
                case,
                f"{after['images']} of {before['images']}",
                f"{100 * before['link']:.1f}, then {100 * after['link']:.1f}",
                f"{100 * done['worst_before']:.1f}, then {100 * done['worst_after']:.1f}",
                str(len(ImageFolder(top / "fixed"))),
            ]
        )
    return table


PARTS = {"leaks": leaks, "piles": piles, "repair": repairs}
_FOLDERS = ("imagenette", "pacs", "films", "bsds500", "ecssd")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in _FOLDERS:
        parser.add_argument(
            f"--{name}", type=lambda text: Path(text).absolute(), required=True, metavar="FOLDER"
        )
    parser.add_argument("--photos", type=Path, default=PHOTOS, metavar="FOLDER")
    parser.add_argument("--only", default=",".join(PARTS), help="run only these parts")
    parser.add_argument("--work", type=Path, help="keep the reports in this new folder")
    parser.add_argument("--out", type=Path, default=Path("actions-benchmark.json"))
    args = parser.parse_args()
    for name in (*_FOLDERS, "photos"):
        require_folder(getattr(args, name), f"--{name}")
    run_parts(PARTS, args)


if __name__ == "__main__":
    run(main)
