"""Print a written source's facts, verify its checksums and save a contact sheet."""

import argparse
from pathlib import Path

from ..errors import DamagedFileError, require_int
from ..workspace import resolve_root
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    from ..pipeline.recipe import LEVELS, MAX_SEED

    add = parser.add_argument
    named = parser.add_mutually_exclusive_group(required=True)
    named.add_argument("name", metavar="NAME", nargs="?", help="the source")
    named.add_argument("--source", metavar="NAME", help="the same, as dsb-write takes it")
    add_root(parser)
    add("--out", type=Path, metavar="FILE", help="the sheet (default: in ROOT/sheets)")
    add("--split", choices=("train", "val"), default="train", help="the sheet's (default: train)")
    add("--augment", choices=LEVELS, help="show what the model gets, not the stored images")
    add("--count", type=int, default=32, help="images on the sheet (default: 32)")
    add("--seed", type=int, default=0, help="for the augmentation (default: 0)")
    add("--no-verify", action="store_true", help="do not read the files through")
    args = parser.parse_args(words)
    count = require_int("--count", args.count, 1, 1024)
    seed = require_int("--seed", args.seed, 0, MAX_SEED)

    from ..beton.source import open_sources
    from ..report.contact_sheet import augmented_images, save_sheet, stored_images
    from ..report.source_text import describe_source

    root = resolve_root(args.root)
    (source,) = open_sources(root, [args.source or args.name])
    print(describe_source(source), flush=True)
    if source.manifest and not args.no_verify:
        if damage := list(source.find_damage()):
            listed = "".join(f"\n  {line}" for line in damage[:20])
            more = f"\n  and {len(damage) - 20:,} more" if len(damage) > 20 else ""
            raise DamagedFileError(
                f"{source.name} is damaged:{listed}{more}\n"
                "Restore it from a copy, or write it again with `dsb-write --overwrite`."
            )
        print("checksums: all match")

    file = source.open(args.split)
    if args.augment:
        images = augmented_images(source.name, file, count, args.augment, seed)
    else:
        images = stored_images(file, count)
    name = f"{source.name}-{args.split}-{args.augment or 'stored'}.png"
    sheet = args.out or root / "sheets" / name
    save_sheet(images, sheet)
    print(f"contact sheet: {sheet}")
