"""Train many runs from one config, and report on them. Repeat the command to resume."""

import argparse

from ..common.errors import DsbError
from .options import add_config, add_dry_run_and_launcher, parse_with_keys, print_dry_run

_GRID = """
--sweep.grid.SECTION.KEY a,b,c varies a key. A key that the config already varies can also be given
as --SECTION.KEY a,b,c, or held at one value. `dsb train --help` lists a run's keys."""


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb sweep` with the words that follow the verb."""
    from ..studies.sweep.schema import SWEEP_SECTIONS
    from ..studies.sweep.settings import load_settings

    add_config(parser, SWEEP_SECTIONS, sweeps=True)
    parser.epilog = f"{parser.epilog}\n{_GRID}"
    parser.add_argument(
        "--estimate",
        action="store_true",
        help="Score all the combinations with one model that is trained on every source.",
    )
    add_dry_run_and_launcher(parser)
    args, overrides = parse_with_keys(parser, words)
    settings = load_settings(args.config, overrides)

    from ..studies.sweep.run import describe_sweep, rehearse, run_sweep

    if args.dry_run:
        print_dry_run(*rehearse(settings, args.estimate, args.launcher, args.assume_rate))
        return
    text, problem = describe_sweep(run_sweep(settings, args.estimate, args.launcher))
    print(text)
    if problem:
        raise DsbError(problem)
