"""Fits the connections of a download into the limit on open files."""

import errno
import os
import socket
from contextlib import suppress
from typing import NamedTuple

from ..common.errors import DsbError, say_once

_SPARE = 32  # for the journal, name look-ups, and the start of a worker
_IDLE_PER_CONNECTION = 8
_REMEDY = "Raise the limit with `ulimit -n`, or lower --connections or --workers."


class Budget(NamedTuple):
    """How many connections may be in use at once, and how many more may stay open for reuse."""

    active: int
    idle: int


def budget_connections(connections: int, reserved: int) -> Budget:
    """Return what fits beside `reserved` more files, after raising the soft limit if need be."""
    idle = _IDLE_PER_CONNECTION * connections
    others = _count_open() + reserved + _SPARE
    limit = _raise_limit(others + connections + idle)
    room = limit - others
    if room < 1:
        raise DsbError(f"The limit of {limit} open files leaves no room to download. {_REMEDY}")
    if room < connections:
        say_once(
            f"Only {room} of the {connections} connections fit in the limit of {limit} open "
            "files. To use them all, raise it with `ulimit -n`."
        )
        return Budget(room, 0)
    return Budget(connections, min(idle, room - connections))


def raise_if_exhausted(causes: list[BaseException]) -> None:
    """Raise DsbError if a request failed for want of a descriptor, which is no fault of its URL."""
    try:  # a name look-up that cannot open a file reports an unknown name
        socket.socket().close()
    except OSError as error:
        causes = [*causes, error]
    if any(getattr(cause, "errno", None) in (errno.EMFILE, errno.ENFILE) for cause in causes):
        raise DsbError(
            f"The download ran out of open files. {_REMEDY} Then run this again: what was fetched "
            "is kept."
        ) from None


def _count_open() -> int:
    try:
        return len(os.listdir("/dev/fd"))  # noqa: PTH208
    except OSError:
        return _SPARE


def _raise_limit(wanted: int) -> int:
    """Raise the soft limit on open files towards `wanted`, and return how much of that is had."""
    try:
        import resource
    except ImportError:  # Windows sets no such limit on sockets
        return wanted
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        return raised
    return soft
