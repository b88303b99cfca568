"""Runs the parts of a write's stage as Slurm jobs.

Each task has a folder in the write's work folder, which holds its work as a pickle, what it has
got done, and at last a marker. The folder's name is a digest of the work, so a command that is
repeated finds the tasks that are finished or still running.
"""

import pickle
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, say_once
from ..common.files import exclusive, is_locked, write_bytes, write_text
from ..common.progress import tqdm
from ..config.keys import Spell
from ..slurm.cluster import Cluster
from ..slurm.job import ENDED, Job
from ..slurm.schema import SlurmConfig, slurm_settings
from ..slurm.watch import keep_going

Work = Callable[[Path], None]
"""Does a task's work in a folder, going on from whatever is there. It must pickle."""

_WORK = "work.pickle"
_DONE = "done"
_FAILURE = "failure.txt"
_LOCK = "lock"
_SECONDS_FOR_THE_LOCK = 10  # since `is_busy` takes it for a moment
_FOR_EVER = -1


class Task(Job):
    """One part of a stage. However its job is ended from outside, it is submitted again."""

    goes_on_after = ENDED

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.failure = folder / _FAILURE

    def is_due(self) -> bool:
        return not (self.folder / _DONE).exists()

    def is_busy(self) -> bool:
        return is_locked(self.folder / _LOCK)

    def progress(self) -> int:
        saved = [*self.folder.glob("journal"), *self.folder.glob("*.scan")]
        return max((path.stat().st_mtime_ns for path in saved), default=0)

    def write_failure(self, message: str) -> None:
        write_text(self.failure, message)

    def function(self, slurm: SlurmConfig) -> Callable[[], None]:
        return _RunTask(self.folder)


@dataclass
class _RunTask:
    """What a task's process calls. A queued job holds it as a pickle, so keep its name."""

    folder: Path

    def __call__(self) -> None:
        # submitit ignores SIGTERM. As an interrupt, it has the work saved before Slurm kills it.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if not (self.folder / _WORK).exists():  # the write has gone on without this task
            return
        with exclusive(self.folder / _LOCK, "This task is running.", _SECONDS_FOR_THE_LOCK):
            if (self.folder / _DONE).exists():
                return
            try:
                pickle.loads((self.folder / _WORK).read_bytes())(self.folder)
            except (DsbError, OSError) as error:
                write_text(self.folder / _FAILURE, str(error))
                raise
            write_text(self.folder / _DONE, "")


@dataclass(frozen=True)
class Tasks:
    """How a write is divided.

    Attributes:
        count: The most tasks that a stage has.
        slurm: What each asks of the cluster.
        logs: The folder for the jobs' logs.
    """

    count: int
    slurm: SlurmConfig
    logs: Path

    @classmethod
    def parse(cls, count: int, slurm: Mapping[str, Any], logs: Path, spell: Spell) -> "Tasks":
        """Check the user's options. Unlike a run, a task asks for no GPU unless it is told to."""
        keys = {f"slurm.{name.removeprefix('slurm.')}": value for name, value in slurm.items()}
        names_gpus = "gpu" in str(keys.get("slurm.gres"))
        settings = slurm_settings(keys if names_gpus else {"slurm.gpus": 0, **keys})
        if settings.nodes > 1:
            raise DsbError(
                f"A task runs on one node. Raise {spell('tasks')}, and leave slurm.nodes out."
            )
        return cls(count, settings, logs)

    def run(
        self, verb: str, works: Mapping[Path, Work], on_turn: Callable[[], None] = lambda: None
    ) -> None:
        """Have each piece of work done in its folder. Once all have ended, raise any failure.

        Args:
            verb: The stage's name, as in "listing".
            works: The work for each folder.
            on_turn: Is called every few seconds meanwhile.
        """
        tasks = []
        for number, (folder, work) in enumerate(works.items(), 1):
            folder.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / _WORK, pickle.dumps(work))
            tasks.append(Task(folder, f"{verb} task {number} of {len(works)}"))
        keep_going(tasks, Cluster(self.slurm, self.logs), _announce_end, on_turn)
        _raise_failures([task for task in tasks if task.is_due()], len(tasks))


def _announce_end(task: Task) -> None:
    outcome = "failed" if task.is_due() else "finished"
    tqdm.write(f"The {task.name} has {outcome}.", file=sys.stderr)


def _raise_failures(failed: Sequence[Task], total: int) -> None:
    if failed:
        messages = dict.fromkeys(task.failure.read_text(encoding="utf-8") for task in failed)
        heading = f"{len(failed)} of {total} tasks failed. Repeat the command to try those again."
        raise DsbError("\n  ".join([heading, *messages]))


@contextmanager
def taken_over(folder: Path) -> Iterator[None]:
    """Wait until no job works in a task's folder, and delete the folder after the block."""
    if not (folder / _DONE).exists() and is_locked(folder / _LOCK):
        say_once("Waiting for the tasks of an earlier command. `scancel` ends them sooner.")
    with exclusive(folder / _LOCK, "", _FOR_EVER):
        (folder / _WORK).unlink(missing_ok=True)
        yield
    shutil.rmtree(folder, ignore_errors=True)  # NFS keeps a file while a job still has it open


def has_tasks(work: Path) -> bool:
    """Return whether a write's work folder holds tasks, whose jobs may be queued or finished."""
    return any(work.rglob(_WORK))


def folders_in(stage_folder: Path) -> list[Path]:
    """Return the folders of a stage's tasks, whichever command made them."""
    return sorted(path for path in stage_folder.glob("*") if path.is_dir())
