"""Make three synthetic sources, write them, train on them and report."""

import argparse
from pathlib import Path

from ..workspace import resolve_root
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add_root(parser)
    root: Path = resolve_root(parser.parse_args(words).root) / "demo"

    from ..report.text import describe_result
    from ..report.write import write_report
    from ..studies.demo import RUN, run_demo
    from ..studies.synthetic import PLANTED

    print("Synthetic sources: random shapes, alike but for one planted difference each.")
    for name, (difference, _) in PLANTED.items():
        print(f"  {name}: {difference}", flush=True)
    print(describe_result(run_demo(root)))
    print(f"The report is {write_report(root / RUN)}")
