"""A Python process that answers pickled requests, and may die at any time.

It is not multiprocessing's, which would fork our threads or import the caller's script.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .host import child_environment

HUNG_UP = (EOFError, BrokenPipeError, pickle.UnpicklingError)
"""What either end gets from the pipes once the other has gone."""

_PIPE_BYTES = 1 << 20


class Child:
    """Starts a process that runs `code`, which reads standard input and calls `answerer`."""

    def __init__(self, code: str, variables: dict[str, str]) -> None:
        # In a session of its own, so that Ctrl-C reaches only us, and is not taken for a crash.
        process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            env=child_environment(variables),
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.process = process
        with suppress(ImportError, AttributeError, OSError):  # only Linux allows it
            import fcntl

            for pipe in (process.stdin, process.stdout):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)  # a message passes in one piece

    def ask(self, request: Any) -> Any:
        """Return the answer to a request, or raise one of HUNG_UP if the process dies."""
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def end(self) -> None:
        """Kill the process, close its pipes and wait for it."""
        self.process.kill()
        with suppress(OSError), self.process:
            pass


def answerer() -> Callable[[Any], None]:
    """In a child, return the function that sends an answer. What is printed goes to stderr."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def answer(value: Any) -> None:
        pickle.dump(value, answers)
        answers.flush()

    return answer
