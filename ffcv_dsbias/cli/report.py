"""Write a run's or a sweep's report: one HTML page, with tables and plots beside it."""

import argparse
from pathlib import Path


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN_OR_SWEEP", type=Path, help="its folder; it need not be finished")
    add("--out", metavar="DIR", type=Path, help="where to write (default: that folder)")
    add("--root", metavar="DIR", type=Path, help="the workspace, if it has moved since the runs")
    add("--no-images", action="store_true", help="show none of the datasets' images or file names")
    args = parser.parse_args(words)

    from ..report.write import write_report

    print(f"The report is {write_report(args.folder, args.out, args.root, not args.no_images)}")
