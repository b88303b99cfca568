"""Sample a dataset into .beton files. Repeat the command to resume."""

import argparse
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.workspace import resolve_root, source_names
from .options import add_root, overrides_in


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    # A flag that is not given is not passed on, so the defaults are those of `write`.
    parser.argument_default = argparse.SUPPRESS
    task = parser.add_mutually_exclusive_group()
    task.add_argument(
        "--source",
        metavar="NAME",
        help="Write this source: a recipe or any new name, or several as a,b,c.",
    )
    task.add_argument(
        "--list",
        action="store_true",
        help="Show the recipes and what is written, and write nothing.",
    )
    parser.add_argument(
        "--path",
        help="Read the images from this folder, file, glob or URL (default: as in "
        "ROOT/sources.yaml, else ROOT/raw/NAME).",
    )
    add_root(parser)
    parser.add_argument(
        "--n",
        type=int,
        help="Write exactly this many training images (default: all that validation leaves).",
    )
    parser.add_argument(
        "--n-val",
        type=int,
        metavar="N",
        help="Write this many validation images (default: a fifth of --n, else a sixth of the "
        "usable ones; at most 10,000).",
    )
    parser.add_argument("--seed", type=int, help="Choose the sample with this seed (default: 0).")
    parser.add_argument(
        "--classes",
        action="store_true",
        help="Keep the dataset's class labels, and its train and val split (default: off).",
    )
    parser.add_argument(
        "--shards",
        type=int,
        metavar="K",
        help="Sample from only this many shards, chosen at random (default: all).",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="K",
        help="Prepare the images in this many processes (default: one per core).",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace the source if it is already written (default: off).",
    )

    storage = parser.add_argument_group("storage")
    storage.add_argument(
        "--quality",
        metavar="Q",
        help="Store JPEGs of this quality, from 1 to 100, the original JPEGs with keep, or pixels "
        "with raw (default: 90).",
    )
    storage.add_argument(
        "--short-side",
        type=int,
        metavar="PX",
        help="Shrink larger images to this shorter side, in pixels (default: 500, or 512 for grey "
        "squares).",
    )
    storage.add_argument(
        "--grey-square",
        action="store_true",
        help="Store grey squares (default: only for the X-ray recipes).",
    )
    storage.add_argument(
        "--max-pixels",
        type=int,
        metavar="N",
        help="Skip images of more than this many pixels (default: 178956970).",
    )
    storage.add_argument(
        "--max-bytes",
        type=int,
        metavar="N",
        help="Skip files of more than this many bytes (default: 268435456).",
    )

    tables = parser.add_argument_group("tables")
    tables.add_argument(
        "--table",
        metavar="FILE",
        help="Use only the images that this table names (default: the recipe's table, if it has "
        "one).",
    )
    tables.add_argument(
        "--file-column",
        metavar="NAME",
        help="Read file names or paths from this column of the table (default: the recipe's).",
    )
    tables.add_argument(
        "--patient-column",
        metavar="NAME",
        help="Read patients from this column of the table, and keep each in one split (default: "
        "the recipe's, if it has one).",
    )
    tables.add_argument(
        "--label-column",
        metavar="NAME",
        help="Read classes from this column of the table. It implies --classes (default: none).",
    )
    tables.add_argument(
        "--filter",
        action="append",
        metavar="COLUMN=A,B",
        help="Keep only the rows with one of these values in that column. In place of =, use "
        "!=, ~ (contains), <, >, <= or >=, in quotes. Repeat the flag for more (default: the "
        "recipe's filters).",
    )
    tables.add_argument(
        "--url-column",
        metavar="NAME",
        help="Read a list's URLs from this column (default: a column with a usual name).",
    )

    downloads = parser.add_argument_group("downloads")
    downloads.add_argument(
        "--connections",
        type=int,
        metavar="N",
        help="Make at most this many requests at once (default: 64).",
    )
    downloads.add_argument(
        "--per-host",
        type=int,
        metavar="N",
        help="Make at most this many requests at once to one host (default: 4).",
    )
    downloads.add_argument(
        "--timeout",
        type=int,
        metavar="S",
        help="Give up on a server that is silent for this many seconds (default: 20).",
    )
    downloads.add_argument(
        "--allow-private",
        action="store_true",
        help="Also fetch from private addresses (default: off).",
    )
    downloads.add_argument(
        "--user-agent",
        metavar="CONTACT",
        help="Tell hosts this e-mail address or URL. Wikimedia requires one (default: none).",
    )
    downloads.add_argument(
        "--skip-host",
        action="append",
        metavar="HOST",
        help="Skip this host's URLs. Repeat the flag for more (default: none).",
    )


def _add_scale_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--like",
        metavar="SOURCE_FOLDER",
        help="Write the very sample that this folder's manifest.json and samples.parquet "
        "describe, from the images in --path, and by default under its name.",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="Project the bytes read, the disk and the time from a few shards, and write nothing.",
    )
    cluster = parser.add_argument_group("on a cluster")
    cluster.add_argument(
        "--launcher",
        choices=("local", "slurm"),
        help="Do the work on this machine, or in Slurm jobs (default: local, or slurm with "
        "--tasks). The jobs take the --slurm.KEY options that `dsb sweep --help` lists.",
    )
    cluster.add_argument(
        "--tasks",
        type=int,
        metavar="K",
        help="List the shards in this many jobs, and fetch and encode in as many (default: 16).",
    )


def _options_in(parser: argparse.ArgumentParser, words: list[str]) -> dict[str, Any]:
    """Return the flags that were given, by the names of `write`'s arguments."""
    _add_arguments(parser)
    _add_scale_arguments(parser)
    args, rest = parser.parse_known_args(words)
    unknown = [word for word in rest if word.startswith("--") and not word.startswith("--slurm.")]
    if unknown or (rest and not rest[0].startswith("--")):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options = vars(args)
    if not options.keys() & {"source", "list", "like"}:
        parser.error("one of the arguments --source --list --like is required")
    launcher = options.pop("launcher", None)
    if launcher == "local" and (rest or "tasks" in options):
        raise DsbError("--tasks and the slurm keys are for Slurm. Drop --launcher local.")
    if rest or launcher == "slurm":
        options["slurm"] = dict(overrides_in(rest))
    return options


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb write`. If one of several sources fails, the others are still written."""
    options = _options_in(parser, words)
    root = resolve_root(options.get("root"))

    from ..readers.locate import path_among_several
    from ..report.terminal.sources import describe_counts, describe_origin, describe_workspace
    from ..store.manifest import Manifest
    from ..writer.like.template import Template, refuse_with_like
    from ..writer.request import AlreadyWritten
    from ..writer.write import write

    if options.get("list"):
        print(describe_workspace(root))
        return
    if "like" in options:
        refuse_with_like(options)
        if "source" not in options:
            options["source"] = Template(Path(options["like"]).expanduser()).manifest.name
    names = source_names(options.pop("source"))
    path = options.pop("path", None)
    several = len(names) > 1
    if several and "like" in options:
        raise DsbError("--like describes one source. Give one name, or leave --source out.")
    failures = []
    for name in names:
        try:
            source_path = path_among_several(path, name) if several else path
            folder = write(name, path=source_path, **options)
        except DsbError as error:
            if several and isinstance(error, AlreadyWritten):  # as by this command, cut short
                print(f"{name} is already written.")
                continue
            failures.append(f"{name}: {error}" if several else str(error))
            continue
        if options.get("dry_run"):
            continue
        manifest = Manifest.load(folder)
        lines = [f"Wrote {folder}: {describe_counts(manifest)}.", *describe_origin(manifest)]
        print("\n  ".join(lines), flush=True)
    if failures:
        raise DsbError("\n".join(failures))
