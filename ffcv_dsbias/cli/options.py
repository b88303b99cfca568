"""Flags that several verbs share."""

import argparse
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.workspace import shipped

_NAME_WIDTH = 29
_HELP_INDENT = " " * 6


def add_root(parser: argparse.ArgumentParser) -> None:
    """Add --root, for a verb that works on the workspace."""
    parser.add_argument(
        "--root", metavar="DIR", help="Use this workspace (default: $DSB_ROOT, else ./dsb-data)."
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add --device, for a verb that runs a model."""
    parser.add_argument(
        "--device", default="auto", help="Run the model on cpu, cuda or cuda:N (default: auto)."
    )


def add_trained_run(parser: argparse.ArgumentParser) -> None:
    """Add --root and --device, for a verb that loads a finished run."""
    parser.add_argument(
        "--root",
        type=Path,
        metavar="DIR",
        help="Look for the sources in this workspace, if it has moved since the run.",
    )
    add_device(parser)


def add_config(parser: argparse.ArgumentParser, sections: dict[str, Any], sweeps: bool) -> None:
    """Add --config, and list the sections' keys and the shipped runs or sweeps in the help."""
    parser.usage = "%(prog)s --config FILE [--section.key VALUE ...] [options]"
    parser.epilog = _key_list(sections)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    paths = sorted(shipped("train").glob("*.yaml"))
    names = [path.name for path in paths if (b"\nsweep:" in path.read_bytes()) == sweeps]
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE",
        help=f"Read this YAML file, or a shipped one: {', '.join(names)}.",
    )


def add_dry_run_and_launcher(parser: argparse.ArgumentParser) -> None:
    """Add --dry-run, --assume-rate and --launcher, for a verb that trains."""
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="Run the start-up checks and project the hours and the disk, and write nothing.",
    )
    parser.add_argument(
        "--assume-rate",
        type=float,
        metavar="RATE",
        help="In a dry run, assume this many images a second on each GPU, and time nothing.",
    )
    parser.add_argument(
        "--launcher",
        choices=("local", "slurm"),
        default="local",
        help="Train on this machine, or submit a Slurm job for each run (default: local).",
    )


def parse_with_keys(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[argparse.Namespace, dict[str, str]]:
    """Return the flags of a verb that trains, and its values by `section.key`."""
    args, rest = parser.parse_known_args(words)
    if args.assume_rate is not None and not args.dry_run:
        raise DsbError("--assume-rate is only for a projection. Add --dry-run, or leave it out.")
    return args, dict(overrides_in(rest))


def print_dry_run(text: str, problem: str | None) -> None:
    """Print a dry run's findings, and then raise DsbError if something could not start."""
    print(text)
    if problem:
        raise DsbError(problem)


def overrides_in(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the key and the value of each `--section.key VALUE` or `--section.key=VALUE`."""
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise DsbError(
                f"Unexpected {word!r}. Write `--section.key VALUE`, and a list as a,b,c with no "
                "spaces."
            )
        key, equals, value = word[2:].partition("=")
        if not equals:
            following = next(remaining, None)
            if following is None or following.startswith("--"):
                raise DsbError(f"--{key} needs a value, as in `--section.key VALUE`.")
            value = following
        yield key, value


def _key_list(sections: dict[str, Any]) -> str:
    from ..config.checkers import Choice
    from ..config.keys import keys_of

    lines = ["keys, with their defaults; set any as --section.key VALUE:"]
    for name, key in keys_of(sections).items():
        heading = f"  {name:{_NAME_WIDTH}}{shown_default(key.default)}"
        if isinstance(key.checker, Choice):
            heading += f" ({key.checker.help()})"
        lines += [heading, textwrap.indent(textwrap.fill(key.help, 94), _HELP_INDENT)]
    return "\n".join(lines)


def shown_default(default: Any) -> str:
    """Return a key's default as a user would type it."""
    if default in (None, ()):
        return "unset"
    if isinstance(default, tuple):
        return ",".join(map(shown_default, default))
    return f"{default:g}" if isinstance(default, float) else str(default).lower()
