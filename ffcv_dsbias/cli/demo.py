"""Make three synthetic sources, write them, train on them and report."""

import argparse

from ..common.workspace import Workspace, resolve_root
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb demo`."""
    add_root(parser)
    args = parser.parse_args(words)
    root = Workspace(resolve_root(args.root)).demo

    from ..report.terminal.text import describe_result
    from ..studies.demo import run_demo, run_folder
    from ..studies.reports import write_report
    from ..studies.synthetic import PLANTED

    print("Synthetic sources: random shapes, alike but for one planted difference each.")
    for name, (difference, _) in PLANTED.items():
        print(f"  {name}: {difference}", flush=True)
    print(describe_result(run_demo(root)))
    print(f"The report is {write_report(run_folder(root))}")
