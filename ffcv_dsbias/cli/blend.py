"""Overlay images of different classes, to test whether a faint one distracts a model."""

import argparse
from pathlib import Path

from ..common.errors import DsbError, require_int
from ..common.host import worker_count
from ..common.workspace import Workspace, resolve_root, source_names
from .options import add_root


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    originals = parser.add_mutually_exclusive_group(required=True)
    originals.add_argument(
        "--path",
        metavar="CLASS_FOLDERS",
        help="Blend the images in this folder, which has a subfolder for each class.",
    )
    originals.add_argument(
        "--sources",
        metavar="A,B,C",
        help="Blend the validation images of these written sources, each as one class.",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write the set to this folder (default: ROOT/beton/blend).",
    )
    parser.add_argument(
        "--n",
        type=int,
        default=40_000,
        help="Make this many images for each alpha (default: 40000).",
    )
    parser.add_argument(
        "--n-val",
        type=int,
        default=0,
        metavar="N",
        help="Also make this many validation images for each alpha, from other originals, so that "
        "a run can train on the set (default: 0).",
    )
    parser.add_argument(
        "--alphas",
        default="0.1,0.3,0.5",
        help="Give the faint image these shares, each from 0 to 0.5 (default: 0.1,0.3,0.5).",
    )
    parser.add_argument(
        "--size",
        type=int,
        default=160,
        metavar="PX",
        help="Make the blends squares of this side, in pixels (default: 160).",
    )
    parser.add_argument(
        "--normalise",
        action="store_true",
        help="First give each image a mean of 0.5 and a standard deviation of 0.25, where white is "
        "1 (default: off).",
    )
    parser.add_argument(
        "--quality",
        default="raw",
        metavar="Q",
        help="Store JPEGs of this quality, from 1 to 100, or lossless pixels with raw (default: "
        "raw).",
    )
    parser.add_argument(
        "--png",
        action="store_true",
        help="Also save each blend as OUT/png/SPLIT/INDEX.png (default: off).",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="Choose the pairs with this seed (default: 0)."
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="K",
        help="Work on this many images at once (default: one per core).",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace the set if it is already written (default: off).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb blend`."""
    _add_arguments(parser)
    args = parser.parse_args(words)

    from ..config.storage import Storage
    from ..studies.blend.originals import (
        BlendOriginals,
        originals_from_folder,
        originals_from_sources,
    )
    from ..studies.blend.write import Blend, parse_alphas

    side = require_int("--size", args.size, 1, 4096)
    root = resolve_root(args.root)
    quality = Storage.parse(args.quality, side, False).quality
    if quality == "keep":
        raise DsbError("A blend has no original file to keep. Give --quality raw, or 1 to 100.")
    blend = Blend(
        n=require_int("--n", args.n, 1),
        n_val=require_int("--n-val", args.n_val, 0),
        seed=require_int("--seed", args.seed, 0),
        workers=worker_count(args.workers),
        alphas=parse_alphas(args.alphas),
        side=side,
        normalise=args.normalise,
        quality=quality,
        png=args.png,
    )
    total = (blend.n + blend.n_val) * len(blend.alphas)
    out = args.out or Workspace(root).source("blend")

    def find_originals(work: Path) -> BlendOriginals:
        if args.path is None:
            return originals_from_sources(root, source_names(args.sources))
        return originals_from_folder(args.path, work, 2 * total, side, blend.seed, blend.workers)

    blend.write(find_originals, out, args.overwrite)
    print(f"Wrote {total:,} blends to {out}.")
