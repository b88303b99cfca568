"""Overlay images of different classes, to test whether a faint one distracts a model."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import DsbError, require_int
from ..host import worker_count
from ..workspace import resolve_root, source_folder, source_names
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add, either = (
        parser.add_argument,
        parser.add_mutually_exclusive_group(required=True).add_argument,
    )
    either("--path", metavar="CLASS_FOLDERS", help="has a folder of images for each class")
    either("--sources", metavar="A,B,C", help="blend the validation images of written sources")
    add_root(parser)
    add("--out", type=Path, metavar="DIR", help="the set's folder (default: ROOT/beton/blend)")
    add("--n", type=int, default=40_000, help="images for each alpha (default: 40000)")
    about = "and a validation split of so many, from other originals, to train on it (default: 0)"
    add("--n-val", type=int, default=0, metavar="N", help=about)
    add("--alphas", default="0.1,0.3,0.5", help="the faint image's shares (default: 0.1,0.3,0.5)")
    add("--size", type=int, default=160, metavar="PX", help="of the squares (default: 160)")
    add("--normalise", action="store_true", help="first give each image mean 0.5, deviation 0.25")
    add("--quality", default="raw", metavar="Q", help="a JPEG quality (default: raw, lossless)")
    add("--png", action="store_true", help="also save each blend as OUT/png/SPLIT/INDEX.png")
    add("--seed", type=int, default=0, help="chooses the pairs (default: 0)")
    add("--workers", type=int, metavar="K", help="default: one per core")
    add("--overwrite", action="store_true", help="replace the set if it is already written")
    args = parser.parse_args(words)

    from ..studies.blend.originals import of_folder, of_sources
    from ..studies.blend.write import Blend, parse_alphas
    from ..writing.encode import Storage

    side, root = require_int("--size", args.size, 1, 4096), resolve_root(args.root)
    if (quality := Storage.parse(args.quality, side, False).quality) == "keep":
        raise DsbError("A blend has no original file to keep. Give --quality raw, or 1 to 100.")
    sizes = require_int("--n", args.n, 1), require_int("--n-val", args.n_val, 0)
    seed, workers = require_int("--seed", args.seed, 0), worker_count(args.workers)
    alphas, out = parse_alphas(args.alphas), args.out or source_folder(root, "blend")

    def find(work: Path) -> Any:
        if args.path is None:
            return of_sources(root, source_names(args.sources))
        return of_folder(args.path, work, 2 * sum(sizes) * len(alphas), side, seed, workers)

    blend = Blend(*sizes, alphas, side, args.normalise, seed, quality, args.png, workers)
    blend.write(find, out, args.overwrite)
    print(f"Wrote {sum(sizes) * len(alphas):,} blends to {out}.")
