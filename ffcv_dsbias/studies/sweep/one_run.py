"""A sweep's dry run and its Slurm launcher, for the one run of `dsb-train`."""

from ...common.errors import DsbError
from ...config.schema import Config
from ...runs.result import RunResult
from ...runs.run_folder import RunFolder, RunRecord
from ...slurm.cluster import Cluster
from ...slurm.schema import SlurmConfig
from .plan import PlannedRun
from .slurm import run_on_slurm
from .survey import Survey


def planned(config: Config, may_be_unwritten: bool) -> PlannedRun:
    """Return a config as a run that lives in its own run.dir."""
    folder = RunFolder(config.run.folder)
    data = Survey([config], may_be_unwritten).of(config)
    return PlannedRun(folder.path.name, config, data, folder, folder)


def train_on_slurm(config: Config, slurm: SlurmConfig) -> RunResult:
    """Keep a job going until the run has ended, and return its result."""
    run = planned(config, may_be_unwritten=False)
    if run.data.problem:
        raise DsbError(run.data.problem)
    run.home.refuse_other_work(RunRecord(config, run.data.fingerprints))
    cluster = Cluster(slurm, run.home.path / "slurm")
    run.reserve(in_sweep=False)
    run_on_slurm([run], cluster, lambda _run: None)
    if not run.home.result.exists():
        raise DsbError(str(run.home.read_failure()))
    return run.home.read_result()
