"""What this process may use of the machine."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from .errors import require_int

T = TypeVar("T")


def allowed_cores() -> int:
    """Cores granted by the affinity mask and a container's quota, not all the host has."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or the quota reads "max"
        return cores


def worker_count(requested: int | None) -> int:
    """By default, this process's share of the cores among the ranks on its machine."""
    if requested is not None:
        return require_int("workers", requested, 1, 1024)
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(allowed_cores() // max(int(ranks) if ranks.isdecimal() else 1, 1), 1)


def child_environment(variables: dict[str, str]) -> dict[str, str]:
    """For a Python process that must import what this one does."""
    return {
        **os.environ,
        **variables,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }


def end_process(process: Any) -> None:
    """Kill a Popen, close its pipes and wait for it."""
    process.kill()
    with suppress(OSError), process:
        pass


def in_threads(work: Callable[..., T], jobs: Iterable[Sequence[Any]], count: int) -> Iterator[T]:
    """`work(*job)` for each, in order. Unlike an executor's `map`, it holds only a few at once."""
    with ThreadPoolExecutor(count) as pool:
        waiting: deque[Future[T]] = deque()
        for job in jobs:
            waiting.append(pool.submit(work, *job))
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def until_one_fails(
    work: Callable[[T], None], items: Iterable[T], count: int, stop: threading.Event
) -> None:
    """`work(item)` for each, in threads. A failure or Ctrl-C sets `stop`, for `work` to heed."""

    @contextmanager
    def stopping() -> Iterator[None]:
        try:
            yield
        except BaseException:
            stop.set()
            raise

    def guarded(item: T) -> None:
        with stopping():  # at once, not when the caller's thread wakes
            work(item)

    with ThreadPoolExecutor(count) as pool, stopping():
        list(pool.map(guarded, items))
