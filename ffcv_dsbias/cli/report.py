"""Report on runs, sweeps and other studies: one HTML page, with tables and plots beside it."""

import argparse
import os
from pathlib import Path

from ..common.workspace import Workspace, resolve_root

_LONGEST_NAME = 200  # bytes


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        metavar="FOLDER",
        nargs="+",
        type=Path,
        help="Report on this run, probe or sweep, finished or not, or on another command's --out. "
        "Several folders share one page and one table.",
    )
    parser.add_argument(
        "--also",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="Add this folder, such as an audit or another run, to FOLDER's report. Repeat the "
        "flag for more (default: none).",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Write the report to this folder (default: FOLDER, or for several a folder in "
        "ROOT/reports).",
    )
    parser.add_argument(
        "--root",
        metavar="DIR",
        type=Path,
        help="Look for the images in this workspace, if it has moved (default: the one that the "
        "runs used).",
    )
    parser.add_argument(
        "--images",
        action=argparse.BooleanOptionalAction,
        help="Show images, file names and participants, or none of them and no absolute path "
        "(default: show them unless a source has patients).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb report`."""
    _add_arguments(parser)
    args = parser.parse_intermixed_args(words)

    from ..studies.reports import write_report

    first, *others = args.folders
    out = args.out
    if others and not out:
        name = "+".join(folder.resolve().name for folder in args.folders)
        reports = Workspace(resolve_root(args.root)).reports
        out = reports / os.fsdecode(os.fsencode(name)[:_LONGEST_NAME])
    page = write_report(first, out, args.root, args.images, also=args.also, beside=others)
    print(f"The report is {page}")
