"""Serve the paper's user study: can people name the dataset? Repeat the command to go on."""

import argparse
import logging
from pathlib import Path

from ..errors import DsbError, import_extra, require_int
from ..workspace import source_names
from .options import add_root

_LOOPBACK = {"127.0.0.1", "localhost", "::1"}


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("--sources", metavar="A,B,C", help="written sources (default: those of --run)")
    add("--run", type=Path, help="show the images as this run sees them, and its accuracy on them")
    add_root(parser)
    add("--out", type=Path, metavar="DIR", help="holds the answers (default: in ROOT/games)")
    add("--n", type=int, default=100, help="images for each participant (default: 100)")
    add("--seed", type=int, default=0, help="chooses them (default: 0)")
    add("--host", default="127.0.0.1", help="0.0.0.0 lets the whole network in, with no password")
    add("--port", type=int, default=8765, help="0 takes a free one (default: 8765)")
    args = parser.parse_args(words)
    if not (args.sources or args.run):
        parser.error("give --sources or --run")
    sources = source_names(args.sources) if args.sources else ()
    count, seed = require_int("--n", args.n, 1, 10_000), require_int("--seed", args.seed, 0)
    port = require_int("--port", args.port, 0, 65535)
    _, waitress = (import_extra(name, "game", "The server") for name in ("flask", "waitress"))

    from ..studies.game.app import Game
    from ..studies.game.setup import open_game

    file, pictures = open_game(sources, args.run, args.root, args.out, count, seed)
    pictures.png("val", pictures.names[0], 0)  # so that no player waits for the compiler
    game = Game(file, pictures, _LOOPBACK if args.host in _LOOPBACK else None)
    try:
        server = waitress.create_server(game.app, host=args.host, port=port, threads=8)
    except (OSError, ValueError) as error:
        raise DsbError(
            f"Cannot listen on {args.host}, port {port} ({error}). Change --port or --host."
        ) from None
    port = getattr(server, "effective_port", None) or server.effective_listen[0][1]
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(f"Play at http://{host}:{port}/ and stop with Ctrl-C.", flush=True)
    print(f"Answers go to {file.path}, and `dsb report` takes its folder.", flush=True)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server.run()
