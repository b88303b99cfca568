"""Print a written source's facts, verify its checksums and save a contact sheet."""

import argparse
from pathlib import Path

from ..common.errors import DamagedFileError, require_int
from ..common.workspace import Workspace, resolve_root
from .options import add_root

_MAX_DAMAGE_LINES = 20


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    from ..config.reference import LEVELS

    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("name", metavar="NAME", nargs="?", help="Inspect this written source.")
    source.add_argument(
        "--source", metavar="NAME", help="Name the source with a flag instead, as dsb-write does."
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="Save the contact sheet as this .png or .jpg (default: a file in ROOT/sheets).",
    )
    parser.add_argument(
        "--split",
        choices=("train", "val"),
        default="train",
        help="Take the sheet's images from this split (default: train).",
    )
    parser.add_argument(
        "--augment",
        choices=LEVELS,
        help="Show what the model gets at this level of augmentation (default: show the stored "
        "images).",
    )
    parser.add_argument(
        "--count",
        type=int,
        default=32,
        help="Put this many images on the sheet, at most 1024 (default: 32).",
    )
    parser.add_argument("--seed", type=int, default=0, help="Augment with this seed (default: 0).")
    parser.add_argument(
        "--no-verify",
        action="store_true",
        help="Do not read the files through to verify their checksums (default: verify).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb inspect`."""
    from ..config.reference import MAX_SEED

    _add_arguments(parser)
    args = parser.parse_args(words)
    count = require_int("--count", args.count, 1, 1024)
    seed = require_int("--seed", args.seed, 0, MAX_SEED)

    from ..report.contact_sheet import augmented_images, save_sheet, stored_images
    from ..report.terminal.sources import describe_source
    from ..store.source import open_sources

    root = resolve_root(args.root)
    (source,) = open_sources(root, [args.source or args.name])
    print(describe_source(source), flush=True)
    if source.manifest and not args.no_verify:
        _require_no_damage(source.name, list(source.find_damage()))
        print("checksums: all match")

    file = source.open(args.split)
    if args.augment:
        images = augmented_images(source.name, file, count, args.augment, seed)
    else:
        images = stored_images(file, count)
    name = f"{source.name}-{args.split}-{args.augment or 'stored'}.png"
    sheet = args.out or Workspace(root).sheets / name
    save_sheet(images, sheet)
    print(f"contact sheet: {sheet}")


def _require_no_damage(name: str, damage: list[str]) -> None:
    if not damage:
        return
    lines = damage[:_MAX_DAMAGE_LINES]
    if len(damage) > len(lines):
        lines.append(f"and {len(damage) - len(lines):,} more")
    listed = "".join(f"\n  {line}" for line in lines)
    raise DamagedFileError(
        f"{name} is damaged:{listed}\n"
        "Restore it from a copy, or write it again with `dsb-write --overwrite`."
    )
