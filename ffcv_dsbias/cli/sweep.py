"""Train many runs from one config, and report on them. Repeat the command to resume."""

import argparse

from ..errors import DsbError
from .options import add_config, overrides_in

_GRID = """
--sweep.grid.SECTION.KEY a,b,c varies a key. A key that the config already varies can also be given
as --SECTION.KEY a,b,c, or held at one value. `dsb train --help` lists a run's keys."""


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    from ..studies.sweep.settings import OWN_SECTIONS, load_settings

    add_config(parser, OWN_SECTIONS, sweeps=True)
    parser.epilog = f"{parser.epilog}\n{_GRID}"
    add = parser.add_argument
    add("--estimate", action="store_true", help="score all combinations with one pooled model")
    add("--dry-run", action="store_true", help="check the data, and project the hours and the disk")
    add("--launcher", choices=("local", "slurm"), default="local")
    args, rest = parser.parse_known_args(words)
    settings = load_settings(args.config, dict(overrides_in(rest)))

    from ..report.entries import read_study
    from ..report.text import describe_costs, describe_study
    from ..report.write import PAGE
    from ..studies.sweep.run import dry_run, run_sweep

    if args.dry_run:
        lines, device = dry_run(settings, args.estimate)
        print(describe_costs(lines, device))
        problems = {line["problem"]: line["name"] for line in lines if line["problem"]}
        if problems:
            raise DsbError("\n".join(f"{name}: {problem}" for problem, name in problems.items()))
        return
    folder = run_sweep(settings, args.estimate, args.launcher)
    study = read_study(folder)
    print(f"{describe_study(study)}\nThe report is {folder / PAGE}")
    if failed := [f"  {entry.name}: {entry.problem}" for entry in study.entries if entry.problem]:
        heading = f"{len(failed)} of {len(study.entries)} failed. Repeat the command to try again."
        raise DsbError("\n".join([heading, *failed]))
