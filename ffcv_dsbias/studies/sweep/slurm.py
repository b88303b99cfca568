"""Runs a sweep as Slurm jobs, one for each run."""

from collections.abc import Callable, Sequence

from ...slurm.cluster import Cluster
from ...slurm.job import Job
from ...slurm.schema import SlurmConfig
from ...slurm.watch import keep_going
from .local import Report
from .plan import PlannedRun


class RunJob(Job):
    """The training of one run."""

    def __init__(self, run: PlannedRun) -> None:
        self.run = run
        self.name = run.name
        self.folder = run.home.path
        self.failure = run.home.failure

    def is_due(self) -> bool:
        return self.run.is_due

    def is_busy(self) -> bool:
        return self.run.home.is_busy()

    def progress(self) -> int:
        from .slurm_task import progress_of  # which imports submitit

        return progress_of(self.run.home)

    def write_failure(self, message: str) -> None:
        self.run.home.write_failure(message)

    def function(self, slurm: SlurmConfig) -> Callable[[], None]:
        from .slurm_task import Task

        values = self.run.config.flat()
        has_gpus = slurm.gpus_per_node and slurm.executor != "local"
        if has_gpus and values["training.device"] == "auto":
            values["training.device"] = "cuda"  # a job that cannot see its GPUs must fail
        return Task(values, slurm.cpus, tested_on=self.run.tested_on)

    def processes_per_node(self, slurm: SlurmConfig) -> int:
        return slurm.gpus_per_node or self.run.config.dist.world_size or 1


def run_on_slurm(runs: Sequence[PlannedRun], cluster: Cluster, report: Report) -> None:
    """Keep a job going for each run, and call `report` with each run as it ends."""
    keep_going([RunJob(run) for run in runs], cluster, lambda job: report(job.run))
