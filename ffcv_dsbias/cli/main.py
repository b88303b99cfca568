"""`dsb VERB`. A verb's module imports what is heavy only once it runs."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ..common.errors import DsbError, did_you_mean, printable
from ..common.version import VERSION

# Each is a module of this package, with a `main(parser, words)` and a docstring for the help.
# It returns an exit status, or None for 0.
_VERB_GROUPS = {
    "name that dataset": ("write", "train", "sweep", "report", "demo"),
    "find why datasets differ": ("compare", "audit", "repair", "explain"),
    "use a source or a run": ("inspect", "eval"),
    "the papers' side studies": ("probe", "views", "blend", "game"),
}
VERBS = tuple(verb for verbs in _VERB_GROUPS.values() for verb in verbs)
_EXIT_ERROR = 2
_EXIT_INTERRUPTED = 130  # as a shell reports SIGINT
_EXIT_BROKEN_PIPE = 141  # as a shell reports SIGPIPE


def _answer_without_verb(words: list[str], modules: dict[str, ModuleType]) -> None:
    """Print the help or the version, or exit with an error for a word that is no verb."""
    listed = ""
    for title, verbs in _VERB_GROUPS.items():
        lines = "".join(f"  {verb:9}{modules[verb].__doc__}\n" for verb in verbs)
        listed += f"{title}:\n{lines}\n"
    parser = argparse.ArgumentParser(
        "dsb",
        description="Can a network tell your image datasets apart?",
        epilog=f"{listed}`dsb VERB --help` describes one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version",
        action="version",
        version=f"ffcv-dsbias {VERSION}",
        help="Print the version and exit.",
    )
    parser.add_argument("verb", metavar="VERB", nargs="?", help="Run one of the verbs below.")
    verb = parser.parse_args(words[:1]).verb
    if verb:
        parser.error(f"no verb {verb!r} among {', '.join(VERBS)}.{did_you_mean(verb, VERBS)}")
    parser.print_help(sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `dsb` with these arguments, or with the process's, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    modules = {verb: import_module(f".{verb}", __package__) for verb in VERBS}
    if not words or words[0] not in modules:
        _answer_without_verb(words, modules)
        return _EXIT_ERROR

    module = modules[words[0]]
    # No abbreviations: a later flag could make a released one ambiguous.
    parser = argparse.ArgumentParser(
        f"dsb {words[0]}", description=module.__doc__, allow_abbrev=False
    )
    try:
        status = module.main(parser, words[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `dsb ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except DsbError as error:
        print(f"{parser.prog}: {printable(str(error))}", file=sys.stderr)
        return _EXIT_ERROR
    except OSError as error:
        remedy = "Check the path, its permissions and the free space, and run this again."
        print(f"{parser.prog}: {error}. {remedy}", file=sys.stderr)
        return _EXIT_ERROR
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted.", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except Exception:  # for which Python would exit with 1, the status of a finding
        traceback.print_exc()
        return _EXIT_ERROR
    return status or 0


def write() -> int:
    """Run `dsb-write`, which is `dsb write`."""
    return main(["write", *sys.argv[1:]])


def train() -> int:
    """Run `dsb-train`, which is `dsb train`."""
    return main(["train", *sys.argv[1:]])
