"""Write chest X-rays cropped to the lungs, as maps, as contours, and as lungs and heart alone."""

import argparse
from pathlib import Path

from ..common.errors import require_int
from ..common.host import worker_count
from ..common.workspace import Workspace, resolve_root, source_names
from .options import add_root


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sources",
        required=True,
        metavar="A,B,C",
        help="Write the views of these written sources.",
    )
    add_root(parser)
    masks = parser.add_mutually_exclusive_group()
    masks.add_argument(
        "--masks",
        type=Path,
        metavar="DIR",
        help="Use your own masks from this folder (default: make them with PSPNet).",
    )
    masks.add_argument(
        "--weights",
        type=Path,
        metavar="DIR",
        help="Load PSPNet's weights from this folder (default: download them).",
    )
    parser.add_argument(
        "--map-side",
        type=int,
        default=224,
        metavar="PX",
        help="Draw the maps and the contours with this side, in pixels (default: 224).",
    )
    parser.add_argument(
        "--corner-patch",
        type=int,
        default=30,
        metavar="N",
        help="Black out top corners of this side in the cropped view, in 224ths of the image's "
        "side (default: 30).",
    )
    parser.add_argument(
        "--device",
        default="auto",
        help="Run PSPNet on this device: auto, cpu, cuda or cuda:N (default: auto).",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="K",
        help="Draw the views with this many threads (default: one per core).",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write the classes' shares and their report to this folder (default: ROOT/anatomy).",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace views that are already written (default: off).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb views`."""
    _add_arguments(parser)
    args = parser.parse_args(words)
    root = resolve_root(args.root)
    names = source_names(args.sources)
    side = require_int("--map-side", args.map_side, 8, 1024)
    patch = require_int("--corner-patch", args.corner_patch, 0, 112)
    out = args.out or Workspace(root).anatomy
    workers = worker_count(args.workers)

    from ..store.source import open_sources
    from ..studies.reports import report_on
    from ..studies.views.given import GivenMasks
    from ..studies.views.section import ANATOMY_FILE
    from ..studies.views.write import Segmenter, Views

    open_sources(root, names)  # so that a missing source is reported before any download
    segmenter: Segmenter
    if args.masks:
        segmenter = GivenMasks(args.masks, names)
    else:
        from ..studies.views.pspnet import Pspnet

        segmenter = Pspnet(Workspace(root).masks, args.weights, args.device)
    Views(root, segmenter, side, patch, workers, args.overwrite).write(names, out)
    print(report_on(ANATOMY_FILE, out))
