"""Score a finished run on a split, or name the source of image files."""

import argparse
import json
from pathlib import Path

from .options import add_finished_run


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="the run's folder")
    add("files", metavar="IMAGE", type=Path, nargs="*", default=[], help="image files to name")
    add("--split", choices=("val", "train"), help="the split to score (default: val)")
    add_finished_run(parser)
    add("--json", action="store_true", help="print JSON")
    args = parser.parse_intermixed_args(words)
    if args.files and args.split:
        parser.error("give image files or --split, not both")

    from ..report.text import describe_predictions, describe_result
    from ..training.finished import FinishedRun

    run = FinishedRun(args.run, args.device, args.root)
    if args.files:
        named = run.name_sources(args.files)
        print(json.dumps(named, indent=2) if args.json else describe_predictions(named))
    else:
        result = run.score(args.split or "val")
        print(json.dumps(result, indent=2) if args.json else describe_result(result))
