"""Copy some labelled sources so that the source no longer predicts the label, with proof."""

import argparse
from pathlib import Path

from .options import add_device, add_root


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="Repair these. Each is a folder with a folder for each class, or the name of a "
        "written source that has classes.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="Write the kept originals, repair.csv and report.html to this new folder.",
    )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="Find copies and probe the labels with this pretrained model (default: "
        "resnet18.a1_in1k).",
    )
    add_root(parser)
    add_device(parser)


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb repair`."""
    _add_arguments(parser)
    options = vars(parser.parse_intermixed_args(words))

    from ..report.terminal.text import describe_section
    from ..studies.repair.run import repair
    from ..studies.repair.section import REPAIR_FILE

    done = repair(**options)
    text = describe_section(REPAIR_FILE.section(Path(done["results"])))
    print(f"{text}\nThe repaired folder is {done['out']}, with repair.csv and report.html.")
