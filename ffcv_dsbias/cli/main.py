"""`dsb VERB`. A verb's module imports what is heavy only once it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import DsbError, did_you_mean, printable
from ..version import VERSION

_VERBS = (
    *("write", "inspect", "train", "sweep", "report", "eval", "demo"),
    *("audit", "explain", "views", "probe", "blend", "game"),
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    modules = {verb: import_module(f".{verb}", __package__) for verb in _VERBS}
    if not words or words[0] not in modules:
        listed = "\n".join(f"  {verb:9}{module.__doc__}" for verb, module in modules.items())
        parser = argparse.ArgumentParser(
            "dsb",
            description="Can a network tell your image datasets apart?",
            epilog=f"verbs:\n{listed}\n\n`dsb VERB --help` describes one.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=f"ffcv-dsbias {VERSION}")
        parser.add_argument("verb", metavar="VERB", nargs="?")
        if verb := parser.parse_args(words[:1]).verb:
            parser.error(f"no verb {verb!r} among {', '.join(_VERBS)}.{did_you_mean(verb, _VERBS)}")
        parser.print_help(sys.stderr)
        return 2

    module = modules[words[0]]
    # No abbreviations: a later flag could make a released one ambiguous.
    parser = argparse.ArgumentParser(
        f"dsb {words[0]}", description=module.__doc__, allow_abbrev=False
    )
    try:
        module.main(parser, words[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `dsb ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except DsbError as error:
        print(f"{parser.prog}: {printable(str(error))}", file=sys.stderr)
        return 2
    except OSError as error:
        remedy = "Check the path, its permissions and the free space, and run this again."
        print(f"{parser.prog}: {error}. {remedy}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted.", file=sys.stderr)
        return 130
    return 0


def write() -> int:
    return main(["write", *sys.argv[1:]])


def train() -> int:
    return main(["train", *sys.argv[1:]])
