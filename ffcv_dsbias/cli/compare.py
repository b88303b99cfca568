"""Test whether some folders or sources of images differ, by how much, and why."""

import argparse
import dataclasses
from pathlib import Path

from ..common.errors import DsbError
from .options import add_device, add_root

_EXIT_DIFFERENT = 1


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="Compare these. Each is a written source's name, or any path that dsb-write takes.",
    )
    parser.add_argument(
        "--n", type=int, default=1000, help="Take at most this many images of each (default: 1000)."
    )
    parser.add_argument(
        "--within-class",
        action="store_true",
        help="Hold the class fixed, so that another mix of classes is no difference.",
    )
    parser.add_argument(
        "--independent",
        action="store_true",
        help="Take images that only look alike for unrelated, and not for one patient's.",
    )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="Read the content with this pretrained model, from timm or Hugging Face "
        "(default: resnet18.a1_in1k).",
    )
    parser.add_argument(
        "--describe",
        action="store_true",
        help="Also find phrases that fit one source better. It needs the `describe` extra.",
    )
    parser.add_argument(
        "--phrases",
        type=Path,
        metavar="FILE",
        help="Describe, and try this file's phrases too. It has one on each line.",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write compare.json and report.html to this folder (default: in ROOT/comparisons).",
    )
    add_device(parser)
    parser.add_argument(
        "--fail-if-different",
        action="store_true",
        help="Exit with status 1 if a difference is found. An error, or a test that could not run "
        "whole, is status 2.",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> int:
    """Run `dsb compare`, and return its exit status."""
    _add_arguments(parser)
    options = vars(parser.parse_intermixed_args(words))
    fail_if_different = options.pop("fail_if_different")

    from ..report.parts.output import PAGE
    from ..report.terminal.text import describe_section
    from ..studies.compare.run import compare
    from ..studies.compare.section import COMPARE_FILE

    comparison = compare(**options)
    out = Path(comparison["out"])
    section = COMPARE_FILE.section(out)
    summary = dataclasses.replace(section, tables=section.tables[:1], long_tables=[])
    print(f"{describe_section(summary)}\nThe report is {out / PAGE}")
    if not fail_if_different:
        return 0
    if comparison["cause"] == "none" and "model" in comparison["missing"]:
        raise DsbError("The model's rungs could not run, so the sources may yet differ.")
    return _EXIT_DIFFERENT if comparison["cause"] != "none" else 0
