"""A process that trains one run after another, and so imports and compiles once for them all."""

import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any

from ...common.child import HUNG_UP, answerer
from ...common.errors import DsbError, printable
from ...config.loading import config_from


def attempt(values: dict[str, Any], tested_on: dict[str, str] | None = None) -> str | None:
    """Train a config, given by `section.key`. Returns why it failed, if it did.

    With `tested_on`, the run is finished and is only scored on those versions of some sources.
    """
    from ...training.distributed.world import is_launched
    from ...training.run import run
    from .cross import score_on_sources

    try:
        if tested_on:
            score_on_sources(config_from(values), tested_on)
        else:
            run(config_from(values))
    except (DsbError, OSError) as error:
        if is_launched():  # only the first process's failure is kept, and it may be an echo
            print(f"Process {os.environ['RANK']}: {printable(str(error))}", file=sys.stderr)
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    return None


def serve() -> None:
    """Take the arguments of `attempt` and a log's path, and answer with why it failed or None."""
    answer = answerer()
    requests = queue.Queue[tuple[dict[str, Any], dict[str, str] | None, str | None]]()

    def listen() -> None:
        with suppress(*HUNG_UP), open(0, "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
        os._exit(1)  # the sweep has ended, however it did

    threading.Thread(target=listen, daemon=True).start()
    import torch

    while True:
        values, tested_on, log_path = requests.get()
        if log_path:
            sys.stderr.flush()
            with open(log_path, "a") as log:  # noqa: PTH123
                for descriptor in (1, 2):
                    os.dup2(log.fileno(), descriptor)
        answer(attempt(values, tested_on))
        gc.collect()  # which also closes the run's sources
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
