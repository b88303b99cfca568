"""Show with Grad-CAM where a finished run looks, in its report."""

import argparse
from pathlib import Path

from ..common.errors import require_int
from .options import add_trained_run


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        type=Path,
        help="Explain the run or probe in this folder, which may be inside a sweep's.",
    )
    parser.add_argument(
        "--count",
        type=int,
        default=6,
        help="Show this many images of each source, at most 64 (default: 6).",
    )
    parser.add_argument(
        "--mean-of",
        type=int,
        default=64,
        metavar="N",
        help="Average each source's mean map over this many images (default: 64).",
    )
    add_trained_run(parser)


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb explain`."""
    _add_arguments(parser)
    args = parser.parse_args(words)
    n_shown = require_int("--count", args.count, 1, 64)
    n_averaged = require_int("--mean-of", args.mean_of, 1)

    from ..inference.trained_run import TrainedRun
    from ..studies.explain.run import explain
    from ..studies.reports import write_report

    explain(TrainedRun(args.run, args.device, args.root), n_shown, n_averaged)
    print(f"The report is {write_report(args.run, root=args.root)}")
