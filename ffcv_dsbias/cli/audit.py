"""Find what besides content tells sources apart: metadata, and duplicates. It trains no network."""

import argparse
from pathlib import Path

from ..workspace import VIEWS, resolve_root, source_names, view_name
from .options import add_root


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("--sources", required=True, metavar="A,B,C", help="written sources")
    add_root(parser)
    add("--out", type=Path, metavar="DIR", help="where to write (default: in ROOT/audits)")
    add("--view", choices=("plain", *VIEWS), default="plain", help="as written by `dsb views`")
    args = parser.parse_args(words)
    root, names = resolve_root(args.root), source_names(args.sources)
    out = args.out or root / "audits" / view_name("+".join(names)[:200], args.view)

    from ..report.audit import AUDIT
    from ..report.text import describe_section
    from ..report.write import write_report
    from ..studies.audit.run import audit

    audit(root, names, args.view, out)
    print(f"{describe_section(AUDIT.section(out, False))}\nThe report is {write_report(out)}")
