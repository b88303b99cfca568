"""Serve the paper's user study: can people name the dataset? Repeat the command to go on."""

import argparse
from pathlib import Path

from ..common.errors import import_extra, require_int
from ..common.workspace import source_names
from .options import add_root


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sources",
        metavar="A,B,C",
        help="Play with these written sources (default: those of --run).",
    )
    parser.add_argument(
        "--run",
        type=Path,
        help="Show the images as this finished run sees them, and report its accuracy on them "
        "(default: no run).",
    )
    add_root(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Keep the answers in this folder (default: one in ROOT/games).",
    )
    parser.add_argument(
        "--n",
        type=int,
        default=100,
        help="Ask each participant about this many images (default: 100).",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="Choose the images with this seed (default: 0)."
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="Listen on this address. 0.0.0.0 lets the whole network in, with no password "
        "(default: 127.0.0.1).",
    )
    parser.add_argument(
        "--port",
        type=int,
        default=8765,
        help="Listen on this port, or on any free one with 0 (default: 8765).",
    )


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Run `dsb game`."""
    _add_arguments(parser)
    args = parser.parse_args(words)
    if not (args.sources or args.run):
        parser.error("give --sources or --run")
    sources = source_names(args.sources) if args.sources else ()
    count = require_int("--n", args.n, 1, 10_000)
    seed = require_int("--seed", args.seed, 0)
    port = require_int("--port", args.port, 0, 65535)
    import_extra("flask", "game", "The server")
    import_extra("waitress", "game", "The server")

    from ..studies.game.server import serve
    from ..studies.game.setup import open_game

    file, pictures = open_game(sources, args.run, args.root, args.out, count, seed)
    serve(file, pictures, args.host, port)
