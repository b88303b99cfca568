"""Write the manual's tables of flags and keys from their definitions.

python scripts/make_reference.py
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from ffcv_dsbias.cli.main import VERBS
from ffcv_dsbias.cli.options import shown_default
from ffcv_dsbias.config.keys import Affects, ConfigKey, Key, keys_in, keys_of
from ffcv_dsbias.config.schema import KEYS
from ffcv_dsbias.readers.recipe import Recipe
from ffcv_dsbias.readers.recipe_checkers import Block
from ffcv_dsbias.studies.sweep.schema import SWEEP_SECTIONS

DOCS = Path(__file__).resolve().parents[1] / "docs"
_NOTICE = "<!-- Made by scripts/make_reference.py. Edit the definitions, and run that. -->"
_COMMANDS = """# Commands and their flags

`dsb VERB --help` prints the same. `dsb-write` and `dsb-train` are short for `dsb write` and
`dsb train`. After a mistake, a command exits with status 2 and a message that names the remedy."""
_KEYS = """# Config keys

Any key can be set in a [config](training.md#configs), or as `--section.key VALUE`. The defaults
are the recipe of Liu and He's paper. The `sweep` keys are for [sweeps](sweeps.md), and the `slurm`
keys for [Slurm](slurm.md). A key marked † does not change the experiment, so it may differ when a
run resumes."""
_RECIPES = """## Recipe keys

These go into a dataset's [recipe](datasets.md#add-a-recipe), and not into a config. A name with a
dot is indented under the key before the dot."""


class _Parsing(Exception):
    """Stops a verb once it has declared its flags."""


class _Recorder(argparse.ArgumentParser):
    def parse_known_args(self, *_: Any, **__: Any) -> NoReturn:  # type: ignore[override]
        raise _Parsing

    parse_intermixed_args = parse_known_args


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (cell.replace("|", "\\|").replace("<", "&lt;") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def _flag_rows(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    for action in parser._actions:
        if action.dest == "help" or action.help == argparse.SUPPRESS:
            continue
        value = action.metavar or action.dest.upper()
        if action.choices and not action.metavar:
            value = "{" + ",".join(action.choices) + "}"
        words = [*action.option_strings[-1:], *([] if action.nargs == 0 else [value])]
        yield f"`{' '.join(map(str, words))}`", str(action.help) % vars(action)


def commands_page() -> str:
    """Return the page that lists every verb's flags."""
    parts = [_COMMANDS, _NOTICE]
    for verb in VERBS:
        module = import_module(f"ffcv_dsbias.cli.{verb}")
        parser = _Recorder()
        with suppress(_Parsing):
            module.main(parser, [])
        table = _table(["flag", "meaning"], _flag_rows(parser))
        parts += [f"## dsb {verb}", str(module.__doc__), table]
    return "\n\n".join(parts) + "\n"


def _takes(key: Key) -> str:
    return key.checker.help().removesuffix(", without separators").partition(", such as")[0]


def _recipe_rows(keys: Mapping[str, Key], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, key in keys.items():
        default = None if key.default in ("", [], {}) else key.default
        shown = "required" if default is MISSING else shown_default(default)
        yield f"`{prefix}{name}`", shown, key.help, _takes(key)
        if isinstance(key.checker, Block):
            yield from _recipe_rows(key.checker.keys, f"{prefix}{name}.")


def _key_row(name: str, key: ConfigKey) -> tuple[str, ...]:
    mark = " †" if key.affects in (Affects.CADENCE, Affects.NOTHING) else ""
    return f"`{name}`{mark}", shown_default(key.default), key.help, _takes(key)


def keys_page() -> str:
    """Return the page that lists every key of a config or a recipe."""
    parts = [_KEYS, _NOTICE]
    header = ["key", "default", "meaning", "takes"]
    keys = KEYS | keys_of(SWEEP_SECTIONS)
    for section, names in itertools.groupby(keys, lambda name: name.partition(".")[0]):
        rows = (_key_row(name, keys[name]) for name in names)
        parts += [f"## {section}", _table(header, rows)]
    parts += [_RECIPES, _table(header, _recipe_rows(keys_in(Recipe)))]
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands_page, "keys.md": keys_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
