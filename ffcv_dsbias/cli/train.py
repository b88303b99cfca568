"""Train a network to name the source of an image. Repeat the command to resume."""

import argparse
import os

from ..common.errors import DsbError
from .options import add_config, add_dry_run_and_launcher, parse_with_keys, print_dry_run


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb train` with the words that follow the verb."""
    from ..config.schema import SECTIONS
    from ..slurm.schema import SLURM_SECTION, slurm_settings

    add_config(parser, SECTIONS | SLURM_SECTION, sweeps=False)
    add_dry_run_and_launcher(parser)
    args, overrides = parse_with_keys(parser, words)
    for_slurm = {name: overrides.pop(name) for name in [*overrides] if name.startswith("slurm.")}
    if for_slurm and args.launcher != "slurm":
        raise DsbError(f"--{min(for_slurm)} needs --launcher slurm.")

    from ..config.loading import load_config

    config = load_config(args.config, overrides)  # before torch's slow import

    from ..report.terminal.text import describe_result
    from ..studies.sweep.one_run import planned, train_on_slurm

    slurm = slurm_settings(for_slurm) if args.launcher == "slurm" else None
    if args.dry_run:
        from ..studies.sweep.dry_run import dry_run

        runs = [planned(config, may_be_unwritten=True)]
        print_dry_run(*dry_run(runs, args.assume_rate, slurm, config.run.folder / "slurm"))
        return
    if slurm:
        result = train_on_slurm(config, slurm)
    else:
        from ..training.run import run

        result = run(config)
    if os.environ.get("RANK", "0") == "0":  # torchrun starts this command once for each rank
        print(describe_result(result, config))
        print(f"The run is in {config.run.dir}")
