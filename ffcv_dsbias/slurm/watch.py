"""Keeps jobs going until their work has ended. They carry on if the watching stops."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from .cluster import Cluster
from .job import ENDED, MOST_IDLE_TURNS, NOT_ITS_FAULT, TOO_SHORT, Job

J = TypeVar("J", bound=Job)
_LONGEST_PAUSE = 30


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
    pause = 0.2
    seen: dict[str, int] = {}  # each job's progress when it was last submitted, or first found
    idle: Counter[str] = Counter()

    def settle(job: Job, state: str) -> bool:
        """Say whether a job's work has ended. If nothing runs it and it may go on, submit it."""
        name = job.slurm_name
        progress = job.progress()
        if not job.is_due():
            return True
        if state not in ENDED or job.is_busy():
            seen.setdefault(name, progress)
            return False
        if name in seen and state not in NOT_ITS_FAULT:
            idle[name] = idle[name] + 1 if progress == seen[name] else 0
            if job.failure.exists():
                return True
            if state not in job.goes_on_after or idle[name] >= MOST_IDLE_TURNS:
                ended = f"Its job ended as {state}. See its log, in {cluster.logs}."
                job.write_failure(TOO_SHORT if state == "TIMEOUT" else ended)
                return True
        job.failure.unlink(missing_ok=True)
        seen[name] = progress
        cluster.submit(job)
        return False

    try:
        while waiting:
            states = cluster.states()
            if states is not None:
                for job in list(waiting):
                    if settle(job, states.get(job.slurm_name, "FORGOTTEN")):
                        waiting.remove(job)
                        on_end(job)
            on_turn()
            if waiting:
                time.sleep(pause)
            pause = min(pause * 1.05, _LONGEST_PAUSE)
    except KeyboardInterrupt:
        print("The jobs go on. Repeat the command to watch them again.", file=sys.stderr)
        raise
