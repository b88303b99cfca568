"""Find the leaks between datasets or splits, and what else could inflate an accuracy."""

import argparse
import dataclasses
from pathlib import Path

from ..common.errors import DsbError
from ..common.workspace import VIEWS, resolve_root, source_names
from .options import add_device, add_root

_EXIT_FOUND = 1


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "datasets",
        nargs="*",
        metavar="DATASET",
        help="Audit these paths or written sources, or the splits of one. Of each leak, the "
        "earliest image is kept.",
    )
    parser.add_argument("--sources", metavar="A,B,C", help="Audit these written sources too.")
    parser.add_argument(
        "--n",
        type=int,
        default=10_000,
        help="Test the metadata of at most this many images of each, and search as many of each "
        "split of a "
        "written source for crops and mirrors (default: 10000).",
    )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="Propose copies with this pretrained model, or with `none` compare only their hashes "
        "(default: resnet18.a1_in1k).",
    )
    add_device(parser)
    parser.add_argument(
        "--fail-if-found",
        action="store_true",
        help="Exit with status 1 if a leak is found. An error, or a search that could not run "
        "whole, is status 2.",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write the results and the report to this folder (default: one in ROOT/audits).",
    )
    parser.add_argument(
        "--view",
        choices=("plain", *VIEWS),
        default="plain",
        help="Audit this view of the sources, as written by `dsb views` (default: plain).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> int:
    """Run `dsb audit`, and return its exit status."""
    _add_arguments(parser)
    options = vars(parser.parse_intermixed_args(words))
    datasets, names, fail_if_found = map(options.pop, ("datasets", "sources", "fail_if_found"))

    from ..report.parts.output import PAGE
    from ..report.terminal.text import describe_section
    from ..store.source import open_sources
    from ..studies.audit.run import audit
    from ..studies.audit.section import AUDIT_FILE
    from ..studies.audit.verdict import why_not_whole

    if names is not None:
        written = open_sources(resolve_root(options["root"]), source_names(names))
        datasets += [one.folder if options["view"] == "plain" else one.name for one in written]
    found = audit(datasets, **options)
    folder = Path(found["out"])
    section = AUDIT_FILE.section(folder)
    parts = [dataclasses.replace(part, long_tables=[]) for part in section.parts]
    text = describe_section(dataclasses.replace(section, parts=parts))
    print(f"{text}\nThe report is {folder / PAGE}, beside duplicates.csv and drop.txt.")
    if not fail_if_found:
        return 0
    leaks = found["leaks"]
    assert leaks  # which only an older audit lacks
    if any(leaks["images"].values()):
        return _EXIT_FOUND
    if gap := why_not_whole(found):
        raise DsbError(f"{gap}, so there may yet be leaks.")
    return 0
