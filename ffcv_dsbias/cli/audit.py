"""Find what besides content tells sources apart, and whether the source tells the label."""

import argparse
from pathlib import Path

from ..common.workspace import VIEWS
from .options import add_root


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sources",
        required=True,
        metavar="A,B,C",
        help="Audit these written sources, which must be two or more.",
    )
    parser.add_argument(
        "--n",
        type=int,
        default=10_000,
        help="Test the metadata of at most this many images of each (default: 10000).",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write audit.json and the report to this folder (default: one in ROOT/audits).",
    )
    parser.add_argument(
        "--view",
        choices=("plain", *VIEWS),
        default="plain",
        help="Audit this view of the sources, as written by `dsb views` (default: plain).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb audit`."""
    _add_arguments(parser)
    args = parser.parse_args(words)

    from ..report.terminal.text import describe_section
    from ..report.write import PAGE
    from ..studies.audit.run import audit
    from ..studies.audit.section import AUDIT_FILE

    folder = Path(audit(**vars(args))["out"])
    text = describe_section(AUDIT_FILE.section(folder, show_samples=False))
    print(f"{text}\nThe report is {folder / PAGE}")
