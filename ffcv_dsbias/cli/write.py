"""Sample a folder of images into .beton files."""

import argparse

from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="NAME", help="the name that runs will know it by")
    add("--path", help="its images (default: as in ROOT/sources.yaml, else ROOT/raw/NAME)")
    add_root(parser)
    add("--n", type=int, help="training images, exactly (default: all that validation leaves)")
    add(
        "--n-val",
        type=int,
        metavar="N",
        help="validation images (default: a fifth of --n, else a sixth of all; at most 10,000)",
    )
    add("--seed", type=int, default=0, help="chooses the sample (default: 0)")
    add("--workers", type=int, metavar="K", help="threads (default: one per core)")
    add(
        "--quality", default="90", metavar="Q", help="JPEG quality 1-100, keep or raw (default: 90)"
    )
    add("--short-side", type=int, default=500, metavar="PX", help="shrink to this (default: 500)")
    add("--overwrite", action="store_true", help="replace the source if it is already written")
    args = parser.parse_args(words)

    from ..beton.manifest import Manifest
    from ..report.text import describe_counts
    from ..writing.write import write

    folder = write(**vars(args))
    print(f"Wrote {folder}: {describe_counts(Manifest.load(folder))}.")
