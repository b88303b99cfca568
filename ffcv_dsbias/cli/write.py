"""Sample a dataset into .beton files. Repeat the command to resume."""

import argparse
from pathlib import Path
from typing import Any

from ..common.errors import DsbError
from ..common.workspace import resolve_root, source_names
from .options import overrides_in


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    from ..config.checkers import Bool
    from ..config.write_keys import as_flag
    from ..writer.options import KEYS, explained

    # A flag that is not given is not passed on, so that --like can tell which were.
    parser.argument_default = argparse.SUPPRESS
    task = parser.add_mutually_exclusive_group()
    task.add_argument(
        "--source",
        metavar="NAME",
        help="Write this source: a recipe or any new name, or several as a,b,c (default with "
        "--like: the name that it has there).",
    )
    task.add_argument(
        "--list",
        action="store_true",
        help="Show the recipes and what is written, and write nothing.",
    )
    titles = dict.fromkeys(key.group for key in KEYS.values())
    groups = {title: parser.add_argument_group(title) if title else parser for title in titles}
    for name, key in KEYS.items():
        if not key.has_flag:
            continue
        takes: dict[str, Any] = {"help": explained(key, as_flag), "metavar": key.metavar}
        if isinstance(key.checker, Bool):
            takes = {"help": takes["help"], "action": "store_true"}
        elif key.checker.is_list:
            takes |= {"help": f"{takes['help']} Repeat the flag for more.", "action": "append"}
        groups[key.group].add_argument(as_flag(name), **takes)
    groups[KEYS["tasks"].group].add_argument(
        "--launcher",
        choices=("local", "slurm"),
        help="Do the work on this machine, or in Slurm jobs (default: local, or slurm with "
        "--tasks). The jobs take the --slurm.KEY options that `dsb sweep --help` lists.",
    )


def _options_in(parser: argparse.ArgumentParser, words: list[str]) -> dict[str, Any]:
    """Return the flags that were given, by the names of `write`'s arguments."""
    _add_arguments(parser)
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

    from ..config.keys import checked
    from ..config.write_keys import as_flag
    from ..readers.locate import path_among_several
    from ..report.terminal.sources import describe_counts, describe_origin, describe_workspace
    from ..store.manifest import Manifest
    from ..writer.like.template import Template
    from ..writer.options import KEYS, refuse_with_like
    from ..writer.request import AlreadyWritten, with_notes
    from ..writer.write import write_source

    # A bad value is reported once, and not for each source.
    checked({name: value for name, value in options.items() if name in KEYS}, KEYS, as_flag)
    if options.get("list"):
        print(describe_workspace(root))
        return
    if "like" in options:
        refuse_with_like(options, as_flag)  # even at their defaults
        if "source" not in options:
            options["source"] = Template(Path(options["like"]).expanduser()).manifest.name
    names = source_names(options.pop("source"))
    path = options.pop("path", None)
    several = len(names) > 1
    if several and "like" in options:
        raise DsbError("--like describes one source. Give one name, or leave --source out.")
    has_classes = bool(options.keys() & {"classes", "label_column", "class_depth"})
    failures = []
    for name in names:
        try:
            source_path = path_among_several(path, name, has_classes) if several else path
            folder = write_source(name, options | {"path": source_path}, as_flag)
        except DsbError as error:
            if several and isinstance(error, AlreadyWritten):  # as by this command, cut short
                print(f"{name} is already written.")
                continue
            failures.append(f"{name}: {error}" if several else str(error))
            continue
        if options.get("dry_run"):
            continue
        manifest = with_notes(Manifest.load(folder), folder)
        lines = [f"Wrote {folder}: {describe_counts(manifest)}.", *describe_origin(manifest)]
        print("\n  ".join(lines), flush=True)
    if failures:
        raise DsbError("\n".join(failures))
