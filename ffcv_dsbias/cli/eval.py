"""Score a finished run, or have a run or a comparison name the sources of other images."""

import argparse
import json
from pathlib import Path

from ..common.workspace import resolve_root, source_names
from .options import add_trained_run


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help="Use the model in this run's folder, or the classifier in a comparison's. With "
        "--blend, this may also name a pretrained "
        "timm model.",
    )
    parser.add_argument(
        "files",
        metavar="PATH",
        type=Path,
        nargs="*",
        default=[],
        help="Classify these image files, or the images in these folders, and score no split. "
        "Sub-folders that are named for the run's classes also give an accuracy.",
    )
    parser.add_argument(
        "--sources",
        metavar="A,B",
        help="Score these written sources in place of the run's own, with classes matched by name.",
    )
    parser.add_argument(
        "--split", choices=("val", "train"), help="Score this split (default: val)."
    )
    parser.add_argument(
        "--blend",
        type=Path,
        metavar="DIR",
        help="Score each alpha of this set from `dsb blend`, and no split of the run's.",
    )
    add_trained_run(parser)
    parser.add_argument(
        "--json", action="store_true", help="Print JSON in place of tables (default: off)."
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb eval`."""
    _add_arguments(parser)
    args = parser.parse_intermixed_args(words)
    wants_split = args.split or args.sources is not None
    if sum(map(bool, (args.files, wants_split, args.blend))) > 1:
        parser.error("give only one of image files or folders, --split or --sources, and --blend")
    if Path(args.run, "compare.json").is_file():
        if args.split or args.blend or not (args.files or args.sources):
            parser.error("give a comparison the images to name, as a path, files or --sources")
        _attribute(args)
    elif args.blend:
        _evaluate_on_blend(args)
    elif args.sources is not None:
        _evaluate_on_sources(args)
    elif any(path.is_dir() for path in args.files):
        _evaluate_on_folders(args)
    else:
        _evaluate_run(args)


def _attribute(args: argparse.Namespace) -> None:
    from ..report.parts.output import PAGE
    from ..report.terminal.text import describe_section
    from ..studies.compare.attribution.run import attribute
    from ..studies.compare.attribution.section import ATTRIBUTION_FILE

    piles: list[object] = list(args.files or source_names(args.sources))
    if len(args.files) > 1 and all(path.is_file() for path in args.files):
        piles = [args.files]
    results = [
        attribute(Path(args.run), pile, resolve_root(args.root), args.device) for pile in piles
    ]
    if args.json:
        print(json.dumps(results if len(results) > 1 else results[0], indent=2))
        return
    for folder in (Path(result["out"]) for result in results):
        text = describe_section(
            ATTRIBUTION_FILE.section(folder, not ATTRIBUTION_FILE.has_patients(folder))
        )
        print(f"{text}\nThe report is {folder / PAGE}, and attribution.json has every file.")


def _evaluate_on_sources(args: argparse.Namespace) -> None:
    names = source_names(args.sources)

    from ..inference.trained_run import TrainedRun
    from ..inference.transfer import Transfer
    from ..report.terminal.transfer import describe_transfer

    transfer = Transfer(TrainedRun(Path(args.run), args.device, args.root))
    scores = transfer.on_sources(transfer.open(names), args.split or "val")
    print(json.dumps(scores, indent=2) if args.json else "".join(map(describe_transfer, scores)))


def _evaluate_on_folders(args: argparse.Namespace) -> None:
    from ..inference.trained_run import TrainedRun
    from ..inference.transfer import Transfer
    from ..report.terminal.text import describe_predictions
    from ..report.terminal.transfer import describe_transfer

    scores = Transfer(TrainedRun(Path(args.run), args.device, args.root)).on_folders(args.files)
    if args.json:
        print(json.dumps(scores, indent=2))
    else:
        print(describe_predictions(scores["files"]), describe_transfer(scores), sep="\n")


def _evaluate_run(args: argparse.Namespace) -> None:
    from ..inference.trained_run import TrainedRun
    from ..report.terminal.text import describe_predictions, describe_result

    run = TrainedRun(Path(args.run), args.device, args.root)
    if args.files:
        predictions = run.name_sources(args.files)
        print(json.dumps(predictions, indent=2) if args.json else describe_predictions(predictions))
    else:
        result = run.score(args.split or "val")
        print(
            json.dumps(result, indent=2)
            if args.json
            else describe_result(result, run.record.config)
        )


def _evaluate_on_blend(args: argparse.Namespace) -> None:
    from ..studies.blend.score import score_on_blend
    from ..studies.blend.section import BLEND_SCORES_FILE
    from ..studies.reports import report_on

    scores = score_on_blend(args.run, args.blend, args.device, args.root)
    text = report_on(BLEND_SCORES_FILE, args.blend)
    print(json.dumps(scores, indent=2) if args.json else text)
