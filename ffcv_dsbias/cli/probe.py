"""Fit a linear classifier on a frozen network, to name the source or a labelled set's classes."""

import argparse
from pathlib import Path

from .options import add_root, overrides_in

_MODELS = """--model takes
  RUN                  a run's folder, or its name in ROOT/runs; SWEEP/2 is a sweep's second row
  RUN@250              the weights that it kept at that epoch
  resnet18.a1_in1k     a timm model, with its pretrained weights
  facebook/dinov2-small   a model on Hugging Face, or a folder saved by transformers
  random:resnet50      random weights; random:RUN has that run's architecture

Any key of `dsb train --help` can be added, as in --data.n 5000 or --objective.depths 0.5,1."""


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _MODELS
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "--model",
        required=True,
        metavar="NAME_OR_RUN",
        help="Use this network as the frozen backbone. It may be a run, a model from timm or "
        "Hugging Face, or random:ARCH.",
    )
    parser.add_argument(
        "--sources",
        required=True,
        metavar="A,B,C",
        help="Tell these written sources apart, or the classes of one that has class labels.",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write the probe to this folder (default: one in ROOT/runs).",
    )
    parser.add_argument(
        "--protocol",
        choices=("features", "paper"),
        default="features",
        help="With features, fit on features extracted once. With paper, train as MAE does "
        "(default: features).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb probe`."""
    _add_arguments(parser)
    args, rest = parser.parse_known_args(words)

    from ..studies.probe import probe_config

    overrides = dict(overrides_in(rest))
    config = probe_config(args.model, args.sources, args.root, args.out, args.protocol, overrides)

    from ..report.terminal.text import describe_result
    from ..training.run import run

    print(f"{describe_result(run(config), config)}\nThe probe is in {config.run.dir}")
