"""Serves a game, and tells its host where to play and where the answers go."""

import logging
import shlex

import waitress

from ...common.errors import DsbError
from .app import Game
from .game_file import GameFile
from .pictures import Pictures

_LOOPBACK = {"127.0.0.1", "localhost", "::1"}


def serve(file: GameFile, pictures: Pictures, host: str, port: int) -> None:
    """Serve a game until the process is stopped. Port 0 stands for any free one."""
    pictures.png("val", pictures.names[0], 0)  # so that no player waits for the compiler
    game = Game(file, pictures, _LOOPBACK if host in _LOOPBACK else None)
    try:
        server = waitress.create_server(game.app, host=host, port=port, threads=8)
    except (OSError, ValueError) as error:
        raise DsbError(
            f"Cannot listen on {host}, port {port} ({error}). Change --port or --host."
        ) from None
    # A host name with several addresses gives a server of another class, which lists them.
    port = getattr(server, "effective_port", None) or server.effective_listen[0][1]
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    report = shlex.join(["dsb", "report", str(file.path.parent)])
    print(
        f"Play at {address} and stop with Ctrl-C.\n"
        f"The scores so far are at {address}results (in a browser that is not in a game).\n"
        f"Answers go to {file.path}. For each participant's score and remarks, run:\n  {report}",
        flush=True,
    )
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server.run()
