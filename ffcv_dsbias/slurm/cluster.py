"""Submits jobs, and asks Slurm what has become of them."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..common.errors import DsbError, import_extra, say_once
from .job import ENDED, Job
from .schema import SlurmConfig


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
            "mem": f"{slurm.memory}G" if slurm.memory else None,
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
        if settings.executor == "slurm" and not shutil.which("sbatch"):
            raise DsbError("There is no sbatch here. Run this on a login node, or drop --launcher.")
        if settings.executor == "local" and settings.nodes > 1:
            raise DsbError("slurm.executor local has one node. Set slurm.nodes to 1.")

    def submit(self, job: Job) -> None:
        """Submit a job."""
        slurm = self._settings
        is_local = slurm.executor == "local"
        executor_class = self._submitit.LocalExecutor if is_local else self._submitit.SlurmExecutor
        executor = executor_class(self.logs, max_num_timeout=10**9)
        executor.update_parameters(**_parameters(job, slurm, is_local))
        try:
            submitted = self._jobs[job.slurm_name] = executor.submit(job.function(slurm))
        except self._submitit.core.utils.FailedJobError as error:
            raise DsbError(
                f"Slurm refused the job for {job.name} ({str(error).strip()}). Check the slurm "
                "keys. Jobs already submitted go on, and this command finds them again."
            ) from None
        line = f"Job {submitted.job_id} is {job.name}. Its log is {submitted.paths.stdout}"
        tqdm.write(line, file=sys.stderr)

    def states(self) -> dict[str, str] | None:
        """Return the state of each name's live or latest job, or None if Slurm is silent."""
        if self._settings.executor == "local":
            return {k: "COMPLETED" if job.done() else "RUNNING" for k, job in self._jobs.items()}
        command = ["squeue", "--me", "--noheader", "--states=all", "--sort=i", "--format=%T %j"]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if answer.returncode:
            say_once(f"squeue failed ({answer.stderr.strip()}). It will be asked again.")
            return None
        states: dict[str, str] = {}
        for line in answer.stdout.splitlines():  # the oldest first
            state, _, name = line.partition(" ")
            has_live_job = name in states and states[name] not in ENDED
            if state not in ENDED or not has_live_job:
                states[name] = state
        return states
