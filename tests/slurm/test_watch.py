"""Jobs on a cluster whose commands behave as Slurm's manuals say."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.slurm import watch
from ffcv_dsbias.slurm.cluster import Cluster
from ffcv_dsbias.slurm.schema import slurm_settings
from ffcv_dsbias.writer.tasks import Task

from support import jpeg_of, picture, put, tar_of

submitit = pytest.importorskip("submitit")
FULL = "sbatch: error: QOSMaxSubmitJobPerUserLimit"


class Slurm:
    """Stands for sbatch, squeue and scancel. The oldest job ends at every third look."""

    def __init__(self):
        self.jobs, self.environments, self.refused = [], [], 0
        self.room, self.refusal, self.reason, self.routes_to = 99, FULL, "Priority", None
        self.tasks, self._looks = [], 0

    def sbatch(self, command):
        if sum(job["state"] == "PENDING" for job in self.jobs) >= self.room:
            self.refused += 1
            raise submitit.core.utils.FailedJobError(self.refusal)
        job = dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", Path(command[-1]).read_text()))
        self.jobs.append({"state": "PENDING", "clusters": self.routes_to} | job)
        self.environments.append(dict(os.environ))
        return f"Submitted batch job {len(self.jobs)}"

    def run(self, command, env, **_):
        flags = dict(word.removeprefix("--").partition("=")[::2] for word in command[1:])
        cluster = flags.get("clusters")
        jobs = [job for job in self.jobs if job["clusters"] == cluster]
        if command[0] == "scancel":
            for job in jobs:
                if job["job-name"] == flags["name"]:
                    job["state"] = "CANCELLED"
            return subprocess.CompletedProcess(command, 0)
        self._pass_time()
        lines = [f"CLUSTER: {cluster}"] if cluster else []
        for job in jobs:
            partition = job.get("partition")
            is_hidden = partition == "hidden" and "all" not in flags
            if not is_hidden and env.get("SQUEUE_PARTITION", partition) == partition:
                fields = {"%T": job["state"], "%j": job["job-name"], "%r": self.reason}
                lines.append(" ".join(fields[code] for code in flags["format"].split()))
        return subprocess.CompletedProcess(command, 0, "\n".join(lines))

    def _pass_time(self):
        self._looks += 1
        assert self._looks < 200, "the watching does not end"
        pending = [job for job in self.jobs if job["state"] == "PENDING"]
        if pending and self._looks % 3 == 0 and self.reason == "Priority":
            pending[0]["state"] = "COMPLETED"
            for task in self.tasks:
                if task.slurm_name == pending[0]["job-name"]:
                    (task.folder / "done").touch()


@pytest.fixture
def slurm(monkeypatch):
    slurm = Slurm()
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("subprocess.run", slurm.run)
    monkeypatch.setattr(
        "submitit.core.utils.CommandFunction.__call__", lambda self: slurm.sbatch(self.command)
    )
    monkeypatch.setattr(watch, "time", type("", (), {"sleep": lambda _: None}))
    return slurm


@pytest.fixture
def keep_going(slurm, tmp_path):
    def run(count=1, **keys):
        slurm.tasks = [Task(tmp_path / str(number), f"task {number}") for number in range(count)]
        for task in slurm.tasks:
            task.folder.mkdir(exist_ok=True)
        watch.keep_going(slurm.tasks, Cluster(slurm_settings({"slurm": keys}), tmp_path / "logs"))
        return slurm.tasks

    return run


@pytest.mark.parametrize("keys", [{"partition": "hidden"}, {"options": "clusters=gpu"}, {}])
def test_a_job_that_a_plain_squeue_misses_is_watched_and_submitted_once(
    slurm, keep_going, monkeypatch, notices, keys
):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    (task,) = keep_going(**keys)
    assert len(slurm.jobs) == 1 and not task.is_due()
    assert "Slurm's reason is: Priority" in notices.text


def test_a_job_that_is_never_listed_is_not_submitted_again(slurm, keep_going):
    slurm.routes_to, slurm.reason = "elsewhere", "Resources"
    with pytest.raises(DsbError, match=r"squeue does not list it.*clusters=NAME"):
        keep_going()
    assert len(slurm.jobs) == 1


def test_a_job_inherits_the_users_settings_and_not_their_allocation(slurm, keep_going, monkeypatch):
    kept = {"SLURM_CONF": "/site/slurm.conf", "SBATCH_ACCOUNT": "lab", "HF_HOME": "/hf"}
    hidden = {"SLURM_JOB_ID": "77", "SLURM_CPU_BIND": "mask_cpu:0x3", "SLURM_MEM_PER_CPU": "4096"}
    hidden |= {"CUDA_VISIBLE_DEVICES": "3", "TMPDIR": "/local/job77", "RANK": "0"}
    hidden |= {"SBATCH_PARTITION": "cpu", "SBATCH_TIMELIMIT": "5", "SBATCH_JOB_NAME": "mine"}
    for name, value in (kept | hidden).items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    keep_going(partition="gpu", memory=0)
    (inherited,) = slurm.environments
    assert kept.items() <= inherited.items() and not hidden.keys() & inherited.keys()
    assert dict(os.environ) == before and slurm.jobs[0]["mem"] == "0G"


def test_jobs_wait_for_room_in_the_queue(slurm, keep_going):
    slurm.room = 2
    assert not any(task.is_due() for task in keep_going(9))
    assert len(slurm.jobs) == 9 and slurm.refused == 1  # the limit is known from then on


def test_a_limit_that_leaves_no_room_at_all_is_an_error(slurm, keep_going):
    slurm.room = 0
    with pytest.raises(DsbError, match="QOSMaxSubmitJobPerUserLimit"):
        keep_going()


def test_accepted_jobs_keep_their_work_when_another_is_refused(slurm, tmp_path):
    slurm.room, slurm.refusal = 2, "sbatch: error: Socket timed out"
    shards = {f"{n}.tar": tar_of({"a.jpg": jpeg_of(picture(n, 16, 16))}) for n in range(3)}
    with pytest.raises(DsbError, match="Socket timed out"):
        write("x", path=put(tmp_path / "data", shards), root=tmp_path, tasks=3)
    assert len(slurm.jobs) == 2 and len(list(tmp_path.rglob("work.pickle"))) == 3


@pytest.mark.parametrize("reason", ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit"])
def test_a_job_that_can_never_start_is_cancelled_with_the_reason(slurm, keep_going, reason):
    slurm.reason = reason
    (task,) = keep_going()
    assert reason in task.failure.read_text() and slurm.jobs[0]["state"] == "CANCELLED"
    slurm.reason = "Priority"
    (task,) = keep_going(time=60)
    assert not task.is_due() and [job["time"] for job in slurm.jobs] == ["1440", "60"]
