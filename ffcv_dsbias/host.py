"""What this process may use of the machine."""

import math
import os
import sys
from pathlib import Path

from .errors import require_int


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
