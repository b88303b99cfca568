"""Train a network to name the source of an image. Repeat the command to resume."""

import argparse
import os
from collections.abc import Iterator

from ..errors import DsbError
from ..workspace import shipped


def overrides_in(words: list[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise DsbError(
                f"Unexpected {word!r}. Write `--section.key VALUE`, and a list as a,b,c with no "
                "spaces."
            )
        key, equals, value = word[2:].partition("=")
        if not equals and (value := next(remaining, "--")).startswith("--"):
            raise DsbError(f"--{key} needs a value, as in `--section.key VALUE`.")
        yield key, value


def _key_list() -> str:
    from ..training.config import all_keys

    lines = ["keys, with their defaults; set any as --section.key VALUE:"]
    for name, key in all_keys():
        default = "unset" if key.default in (None, ()) else key.default
        default = default[0] if isinstance(default, tuple) else default
        shown = f"{default:g}" if isinstance(default, float) else str(default).lower()
        options = getattr(key.metadata["checker"], "options", None)
        choices = f"{', '.join(options)}: " if options else ""
        lines.append(f"  {name:29}{shown:14}{choices}{key.metadata['about']}")
    return "\n".join(lines)


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.usage = "%(prog)s --config FILE [--section.key VALUE ...]"
    parser.epilog, parser.formatter_class = _key_list(), argparse.RawDescriptionHelpFormatter
    names = sorted(path.name for path in shipped("train").glob("*.yaml"))
    about = f"a YAML file, or a shipped one: {', '.join(names)}"
    parser.add_argument("--config", required=True, metavar="FILE", help=about)
    args, rest = parser.parse_known_args(words)

    from ..training.config_file import load_config

    config = load_config(args.config, dict(overrides_in(rest)))  # before torch's slow import

    from ..report.text import describe_result
    from ..training.run import run

    result = run(config)
    if os.environ.get("RANK", "0") == "0":  # torchrun starts this command once for each rank
        print(describe_result(result))
        print(f"The run is in {config.run.dir}")
