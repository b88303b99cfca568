"""Write a run's or a sweep's report: one HTML page, with tables and plots beside it."""

import argparse
from pathlib import Path


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add(
        "folder", metavar="FOLDER", type=Path, help="a run or a sweep, finished or not, or an --out"
    )
    about = "add the findings in that folder, such as an audit; repeatable"
    add("--also", metavar="DIR", type=Path, action="append", default=[], help=about)
    add("--out", metavar="DIR", type=Path, help="where to write (default: that folder)")
    add("--root", metavar="DIR", type=Path, help="the workspace, if it has moved since the runs")
    add("--no-images", action="store_true", help="show no images, file names or participants")
    args = parser.parse_args(words)

    from ..report.write import write_report

    page = write_report(args.folder, args.out, args.root, not args.no_images, also=args.also)
    print(f"The report is {page}")
