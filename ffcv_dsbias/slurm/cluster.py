"""Submits jobs, and asks Slurm what has become of them."""

import re
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, import_extra
from ..common.progress import tqdm
from .environment import submitting
from .job import ENDED, UNLISTED, Job
from .queue import Status, cancel, read_queue
from .schema import SlurmConfig

# As in QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit, and for the cluster's MaxJobCount.
_SIGNS_OF_A_FULL_QUEUE = re.compile("SubmitJob|temporarily unavailable")
_SECONDS_BETWEEN_OFFERS = 300  # to a full queue, in which other people's jobs may count too


class QueueFull(Exception):
    """Slurm takes no more jobs until some have ended."""


def _parameters(job: Job, slurm: SlurmConfig, is_local: bool) -> dict[str, Any]:
    """Return a job's parameters, as submitit's local executor or its Slurm one takes them."""
    tasks = job.processes_per_node(slurm)
    parameters: dict[str, Any] = {
        "nodes": slurm.nodes,
        "signal_delay_s": min(120, slurm.time * 20),
        "stderr_to_stdout": True,
        "gpus_per_node": slurm.gpus_per_node or None,
        "setup": list(slurm.setup) or None,
    }
    if is_local:
        parameters |= {"timeout_min": slurm.time, "tasks_per_node": tasks}
    else:
        pairs = [option.partition("=") for option in slurm.options]
        options = {name: value if equals else True for name, equals, value in pairs}
        parameters |= {
            "partition": slurm.partition,
            "account": slurm.account,
            "qos": slurm.qos,
            "constraint": slurm.constraint,
            "time": slurm.time,
            "ntasks_per_node": tasks,
            "cpus_per_task": slurm.cpus,
            "job_name": job.slurm_name,
            "mem": f"{slurm.memory}G" if slurm.memory is not None else None,
            "gres": slurm.gres,
            "additional_parameters": {"requeue": True, **options},
            "srun_args": [f"--cpus-per-task={slurm.cpus}"],  # not inherited since 22.05
        }
        if slurm.gpus_in_gres:
            parameters["gpus_per_node"] = None
    return {name: value for name, value in parameters.items() if value is not None}


def batch_script(job: Job, slurm: SlurmConfig, logs: Path) -> str:
    """Return the script that sbatch would get for a job. It needs no Slurm on this machine."""
    module = import_extra("submitit.slurm.slurm", "slurm", "--launcher slurm")
    command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(logs)])
    return module._make_sbatch_string(command, logs, **_parameters(job, slurm, False)).strip()


class Cluster:
    """Submits jobs through submitit, and asks Slurm what has become of them."""

    def __init__(self, settings: SlurmConfig, logs: Path) -> None:
        self._submitit = import_extra("submitit", "slurm", "--launcher slurm")
        self._settings = settings
        self.logs = logs
        self._jobs: dict[str, Any] = {}
        self._unlisted: set[str] = set()  # the submitted jobs that squeue has yet to list
        self._queued = 0  # the user's live jobs
        self._refusal: tuple[int, float] | None = None  # that number and the time, when it was full
        if settings.executor == "slurm" and not shutil.which("sbatch"):
            raise DsbError("There is no sbatch here. Run this on a login node, or drop --launcher.")
        if settings.executor == "local" and settings.nodes > 1:
            raise DsbError("slurm.executor local has one node. Set slurm.nodes to 1.")

    def submit(self, job: Job) -> None:
        """Submit a job, or raise QueueFull if that must wait for others to end."""
        if self._refusal:
            queued, refused_at = self._refusal
            if self._queued >= queued and time.monotonic() < refused_at + _SECONDS_BETWEEN_OFFERS:
                raise QueueFull
        try:
            submitted = self._jobs[job.slurm_name] = self._hand_over(job)
        except self._submitit.core.utils.FailedJobError as error:
            if self._queued and _SIGNS_OF_A_FULL_QUEUE.search(str(error)):
                self._refusal = self._queued, time.monotonic()
                raise QueueFull from None
            raise DsbError(
                f"Slurm refused the job for {job.name} ({str(error).strip()}). Check the slurm "
                "keys. Jobs already submitted go on, and this command finds them again."
            ) from None
        self._queued += 1
        self._unlisted.add(job.slurm_name)
        line = f"Job {submitted.job_id} is {job.name}. Its log is {submitted.paths.stdout}"
        tqdm.write(line, file=sys.stderr)

    def _hand_over(self, job: Job) -> Any:
        """Give a job to submitit, and return its handle."""
        slurm = self._settings
        is_local = slurm.executor == "local"
        executor_class = self._submitit.LocalExecutor if is_local else self._submitit.SlurmExecutor
        executor = executor_class(self.logs, max_num_timeout=10**9)
        executor.update_parameters(**_parameters(job, slurm, is_local))
        if is_local:
            return executor.submit(job.function(slurm))
        with submitting(batch_script(job, slurm, self.logs)):
            return executor.submit(job.function(slurm))

    def statuses(self) -> dict[str, Status] | None:
        """Return the status of each name's live or latest job, or None if Slurm is silent.

        That squeue lacks a job shows its end only if squeue has listed it before.
        """
        if self._settings.executor == "local":
            jobs = self._jobs.items()
            return {name: Status("COMPLETED" if job.done() else "RUNNING") for name, job in jobs}
        jobs_listed = read_queue(self._settings)
        if jobs_listed is None:
            return None
        self._queued = sum(status.state not in ENDED for _, status in jobs_listed)
        statuses: dict[str, Status] = {}
        for name, status in jobs_listed:
            has_live_job = name in statuses and statuses[name].state not in ENDED
            if status.state not in ENDED or not has_live_job:
                statuses[name] = status
        self._unlisted -= statuses.keys()
        return statuses | dict.fromkeys(self._unlisted, Status(UNLISTED))

    def withdraw_if_hopeless(self, job: Job, status: Status) -> bool:
        """Cancel a job that asks for more than it can ever get, and return whether it did."""
        # With several partitions, the reason is only that of the one last tried.
        if not status.is_hopeless or "," in (self._settings.partition or ""):
            return False
        cancel(job.slurm_name, self._settings)
        return True
