"""Write chest X-rays cropped to the lungs, as maps, as contours, and as lungs and heart alone."""

import argparse
from pathlib import Path

from ..errors import require_int
from ..host import worker_count
from ..workspace import resolve_root, source_names
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--sources", required=True, metavar="A,B,C", help="written sources")
    add_root(parser)
    either("--masks", type=Path, metavar="DIR", help="your own masks, in place of PSPNet's")
    either("--weights", type=Path, metavar="DIR", help="holds PSPNet's weights, else downloaded")
    add("--map-side", type=int, default=224, metavar="PX", help="of maps, contours (default: 224)")
    about = "the black corners' side, in 224ths of the image's (default: 30)"
    add("--corner-patch", type=int, default=30, metavar="N", help=about)
    add("--device", default="auto", help="PSPNet's: auto, cpu, cuda or cuda:N")
    add("--workers", type=int, metavar="K", help="threads (default: one per core)")
    add("--out", type=Path, metavar="DIR", help="for the classes' shares (default: ROOT/anatomy)")
    add("--overwrite", action="store_true", help="replace views that are already written")
    args = parser.parse_args(words)
    root, names = resolve_root(args.root), source_names(args.sources)
    side = require_int("--map-side", args.map_side, 8, 1024)
    patch = require_int("--corner-patch", args.corner_patch, 0, 112)
    out, workers = args.out or root / "anatomy", worker_count(args.workers)

    from ..beton.source import open_sources
    from ..report.anatomy import ANATOMY
    from ..report.text import describe_section
    from ..report.write import write_report
    from ..studies.views.given import GivenMasks
    from ..studies.views.write import Segmenter, Views

    open_sources(root, names)  # before any download
    segmenter: Segmenter
    if args.masks:
        segmenter = GivenMasks(args.masks, names)
    else:
        from ..studies.views.pspnet import Pspnet

        segmenter = Pspnet(root / "masks", args.weights, args.device)
    Views(root, segmenter, side, patch, workers, args.overwrite).write(names, out)
    print(f"{describe_section(ANATOMY.section(out))}\nThe report is {write_report(out)}")
