"""Reads Slurm's queue, and takes a job out of it."""

import os
import re
import subprocess
from typing import NamedTuple

from ..common.errors import DsbError, say_once
from .schema import SlurmConfig

# The reasons of a job that asks for too much or too little, however empty the cluster is.
_HOPELESS = re.compile(
    r"PartitionTimeLimit|DependencyNeverSatisfied|MaxMemPerLimit|QOSMin\w+|\w+Max\w+PerJob(Limit)?"
)


class Status(NamedTuple):
    """A job's state, and Slurm's reason for it."""

    state: str
    reason: str = ""

    @property
    def is_hopeless(self) -> bool:
        """Whether the job waits for what no other job's end will bring."""
        return self.state == "PENDING" and bool(_HOPELESS.fullmatch(self.reason))


def read_queue(slurm: SlurmConfig) -> list[tuple[str, Status]] | None:
    """Return the name and status of the user's jobs, the oldest first, or None if that fails."""
    flags = ["--me", "--all", "--noheader", "--states=all", "--sort=i", "--format=%T %j %r"]
    answer = _run(["squeue", *flags], slurm)
    if answer.returncode:
        say_once(f"squeue failed ({answer.stderr.strip()}). It will be asked again.")
        return None
    jobs = re.findall(r"^([A-Z_]+) (\S+) ?(.*)", answer.stdout, re.MULTILINE)  # not "CLUSTER: x"
    return [(name, Status(state, reason)) for state, name, reason in jobs]


def cancel(name: str, slurm: SlurmConfig) -> None:
    """Cancel the pending job of this name."""
    answer = _run(["scancel", "--state=PENDING", f"--name={name}"], slurm)
    if answer.returncode:
        raise DsbError(
            f"The job {name} can never start, and scancel failed ({answer.stderr.strip()}). Cancel "
            "it, correct the slurm keys, and repeat the command."
        )


def _run(command: list[str], slurm: SlurmConfig) -> subprocess.CompletedProcess[str]:
    """Run a command for the jobs' cluster, without the filters that a user's shell may set."""
    options = dict(option.partition("=")[::2] for option in slurm.options)
    clusters = options.get("clusters") or options.get("cluster") or os.getenv("SBATCH_CLUSTERS")
    if clusters:
        command = [*command, f"--clusters={clusters}"]
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
