"""Keeps jobs going until their work has ended. They carry on if the watching stops."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..common.errors import DsbError, say_once
from .cluster import Cluster, QueueFull
from .job import ENDED, MOST_IDLE_TURNS, NOT_ITS_FAULT, TOO_SHORT, UNLISTED, Job
from .queue import Status

J = TypeVar("J", bound=Job)
_LONGEST_PAUSE = 30
_MOST_TURNS_UNLISTED = 70  # which take at least two minutes


def keep_going(
    jobs: Sequence[J],
    cluster: Cluster,
    on_end: Callable[[J], None] = lambda _job: None,
    on_turn: Callable[[], None] = lambda: None,
) -> None:
    """Submit each job as often as it takes, and return once all have finished or failed.

    Args:
        jobs: The work.
        cluster: Where it runs.
        on_end: Is called with each job as it ends.
        on_turn: Is called after each look at the queue.
    """
    waiting = list(jobs)
    watch = _Watch(cluster)
    pause = 0.2
    try:
        while waiting:
            statuses = cluster.statuses()
            if statuses is not None:
                for job in list(waiting):
                    if watch.settle(job, statuses.get(job.slurm_name, Status("FORGOTTEN"))):
                        waiting.remove(job)
                        on_end(job)
            on_turn()
            if waiting:
                time.sleep(pause)
            pause = min(pause * 1.05, _LONGEST_PAUSE)
    except KeyboardInterrupt:
        print("The jobs go on. Repeat the command to watch them again.", file=sys.stderr)
        raise


class _Watch:
    """What is remembered of each job from one look at the queue to the next, by its name."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._seen: dict[str, int] = {}  # its progress when it was last submitted, or first found
        self._idle: Counter[str] = Counter()
        self._unlisted: Counter[str] = Counter()

    def settle(self, job: Job, status: Status) -> bool:
        """Say whether a job's work has ended. If nothing runs it and it may go on, submit it."""
        name = job.slurm_name
        progress = job.progress()
        if not job.is_due():
            return True
        if status.state not in ENDED or job.is_busy():
            self._seen.setdefault(name, progress)
            return self._has_failed_unended(job, status)
        if name in self._seen and status.state not in NOT_ITS_FAULT:
            self._idle[name] = self._idle[name] + 1 if progress == self._seen[name] else 0
            if job.failure.exists():
                return True
            if status.state not in job.goes_on_after or self._idle[name] >= MOST_IDLE_TURNS:
                ended = f"Its job ended as {status.state}. See its log, in {self._cluster.logs}."
                job.write_failure(TOO_SHORT if status.state == "TIMEOUT" else ended)
                return True
        job.failure.unlink(missing_ok=True)
        self._seen[name] = progress
        try:
            self._cluster.submit(job)
        except QueueFull:
            del self._seen[name]  # so that its last end is not judged again
            say_once("Slurm's limit on queued jobs is reached. The rest go in as others end.")
        return False

    def _has_failed_unended(self, job: Job, status: Status) -> bool:
        """Look at a job that Slurm does not show as ended. Say why it waits, or give it up."""
        if status.state == UNLISTED and not job.is_busy():
            self._unlisted[job.slurm_name] += 1
            if self._unlisted[job.slurm_name] > _MOST_TURNS_UNLISTED:
                raise DsbError(
                    f"Slurm accepted the job for {job.name}, but squeue does not list it, so it "
                    "cannot be watched. It may still run. If it went to another cluster, repeat "
                    "the command with --slurm.options clusters=NAME."
                )
            return job.failure.exists()
        if self._cluster.withdraw_if_hopeless(job, status):
            job.write_failure(
                f"Its job could never start ({status.reason}), and is cancelled. Fit slurm.time "
                "and the other slurm keys to the limits that `scontrol show partition` and "
                "`sacctmgr show qos` list."
            )
            return True
        if status.state == "PENDING" and status.reason not in ("", "None"):
            say_once(f"Some jobs are waiting to start. Slurm's reason is: {status.reason}")
        return False
