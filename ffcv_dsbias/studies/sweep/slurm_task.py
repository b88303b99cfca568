"""What each process of a Slurm job does."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from ...common.host import allowed_cores, loader_threads
from ...runs.run_folder import RunFolder
from ...slurm.job import MOST_IDLE_TURNS, TOO_SHORT
from .worker import attempt

_SECONDS_FOR_THE_MAIN_RANK = 20


def progress_of(folder: RunFolder) -> int:
    """Return a number that changes whenever the run saves."""
    return folder.checkpoint.stat().st_mtime_ns if folder.checkpoint.exists() else 0


@dataclass
class Task:
    """Trains one run, and has itself requeued at the time limit.

    Slurm warns with SIGUSR2 before that limit, and sends SIGTERM to pre-empt or cancel. A queued
    job holds this class as a pickle, so its name, module and fields must stay as they are. A new
    field needs a default, which is what an older pickle then gets.
    """

    values: dict[str, Any]
    cpus: int
    idle_turns: int = 0
    tested_on: dict[str, str] | None = None

    def checkpoint(self) -> Any:
        """Return what submitit is to requeue."""
        return submitit.helpers.DelayedSubmission(self)

    def __call__(self) -> None:
        folder = RunFolder(Path(self.values["run.dir"]))
        job = submitit.JobEnvironment()
        warning = job._usr_sig()
        before = progress_of(folder)
        warned = False

        def leave(number: int, _frame: object) -> None:
            raise SystemExit(128 + number)

        def save_and_leave(_number: int, _frame: object) -> None:
            nonlocal warned
            warned = True
            signal.raise_signal(signal.SIGTERM)  # while training, the loop has taken this over

        signal.signal(signal.SIGTERM, leave)
        requeue: Any = signal.signal(warning, save_and_leave)
        try:
            # Before torch is imported. A cluster that does not bind tasks shows them every core.
            os.environ.setdefault("OMP_NUM_THREADS", str(min(self.cpus, allowed_cores())))
            if job.num_tasks > 1:
                submitit.helpers.TorchDistributedEnvironment().export(False, overwrite=True)
            workers = self.values["data.workers"] or loader_threads(min(self.cpus, allowed_cores()))
            values = {**self.values, "data.workers": workers, "dist.world_size": None}
            failure = attempt(values)
            if self.tested_on and not failure and job.global_rank == 0:
                failure = attempt(
                    values, self.tested_on
                )  # if cut short, the sweep submits it again
        except SystemExit:
            if not warned:
                raise  # Slurm itself requeues a job that it pre-empts
            failure = None
        signal.signal(warning, signal.SIG_IGN)
        if warned and not folder.result.exists():
            self.idle_turns = self.idle_turns + 1 if progress_of(folder) == before else 0
            if self.idle_turns < MOST_IDLE_TURNS:
                if job.global_rank == 0:  # requeueing sends it one, while it is leaving anyway
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                requeue(warning, None)  # which returns only in the other processes
                if job.cluster == "slurm":
                    time.sleep(_SECONDS_FOR_THE_MAIN_RANK)
                return
            failure = TOO_SHORT
        if failure and job.global_rank == 0 and not folder.is_busy():
            folder.write_failure(failure)
