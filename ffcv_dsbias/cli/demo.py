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
    from ..studies.demo import describe_sources, run_demo, run_folder
    from ..studies.reports import write_report

    print(describe_sources(), flush=True)
    print(describe_result(run_demo(root)))
    print(f"The report is {write_report(run_folder(root))}")
