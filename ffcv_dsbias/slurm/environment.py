"""The environment that a job inherits from the command that submits it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_HOW_TO_REACH_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_OF_AN_ALLOCATION = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# sbatch's variables, where they are not named as the option that they beat.
_OPTION_OF = {
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_MEM_PER_CPU": "mem",
    "SBATCH_MEM_PER_GPU": "mem",
    "SBATCH_NO_REQUEUE": "requeue",
}


@contextmanager
def submitting(script: str) -> Iterator[None]:
    """Hide the allocation in which this process may run, and whatever would beat a batch script.

    A job's srun would take the first for its own cores and memory. A user's default, such as
    SBATCH_ACCOUNT, stays unless the script has that option.
    """
    from submitit.helpers import clean_env

    options = set(re.findall(r"^#SBATCH --([\w-]+)", script, re.MULTILINE))
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _HOW_TO_REACH_SLURM
        or (name.startswith("SBATCH_") and _option_of(name) not in options)
    }
    job_id = os.getenv("SLURM_JOB_ID")
    ends_with_the_job = ["TMPDIR"] if job_id and job_id in os.getenv("TMPDIR", "") else []
    with clean_env([*_OF_AN_ALLOCATION, *ends_with_the_job]):
        os.environ.update(kept)
        yield


def _option_of(variable: str) -> str:
    return _OPTION_OF.get(variable) or variable.removeprefix("SBATCH_").lower().replace("_", "-")
