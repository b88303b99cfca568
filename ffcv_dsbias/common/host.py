"""What this process may use of the machine."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from .errors import require_int

T = TypeVar("T")
_FEWEST_LOADER_THREADS = 4


def allowed_cores() -> int:
    """Return the number of cores that the affinity mask and a container's quota grant."""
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
    """Return `requested`, or else this process's share of the cores among its machine's ranks."""
    if requested is not None:
        return require_int("workers", requested, 1, 1024)
    local_world_size = os.environ.get("LOCAL_WORLD_SIZE", "")
    ranks = max(int(local_world_size), 1) if local_world_size.isdecimal() else 1
    return max(allowed_cores() // ranks, 1)


def loader_threads(cores: int) -> int:
    """Return a loader's threads. Where there are enough cores, the training thread keeps one."""
    return cores - 1 if cores > _FEWEST_LOADER_THREADS else cores


def child_environment(variables: dict[str, str]) -> dict[str, str]:
    """Return the environment for a Python process that must import what this one does."""
    return {
        **os.environ,
        **variables,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }


def in_threads(work: Callable[..., T], jobs: Iterable[Sequence[Any]], count: int) -> Iterator[T]:
    """Yield `work(*job)` for each job, in order, from `count` threads.

    Unlike an executor's `map`, it holds only a few jobs and results at once.
    """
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
    """Call `work(item)` for each item, in `count` threads.

    A failure or Ctrl-C sets `stop`, which `work` should heed, and is then raised.
    """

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
