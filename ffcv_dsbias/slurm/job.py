"""What a piece of work must tell the cluster about itself."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from .schema import SlurmConfig

# The states in which Slurm's jobs end. FORGOTTEN stands for a job that it no longer lists.
NOT_ITS_FAULT = {"PREEMPTED", "NODE_FAIL", "BOOT_FAIL"}
MAY_GO_ON = {"TIMEOUT", "COMPLETED", "FORGOTTEN"}
ENDED = NOT_ITS_FAULT | MAY_GO_ON | {"FAILED", "CANCELLED", "OUT_OF_MEMORY", "DEADLINE"}
UNLISTED = "UNLISTED"  # stands for a job that it has accepted and never listed, which may be live

MOST_IDLE_TURNS = 5
TOO_SHORT = "Its jobs keep ending before they save anything. Raise slurm.time."


class Job(ABC):
    """Work that keeps its state in a folder, and goes on from there when it is submitted again.

    Attributes:
        name: What messages call it.
        folder: Its folder.
        failure: The file whose presence says that it has failed.
        goes_on_after: The states after which it is submitted again, if it has not ended.
    """

    name: str
    folder: Path
    failure: Path
    goes_on_after: ClassVar[set[str]] = MAY_GO_ON

    @property
    def slurm_name(self) -> str:
        """A name that follows from its folder, so that any later call finds the job."""
        return f"dsb-{hashlib.sha256(bytes(self.folder)).hexdigest()[:10]}"

    @abstractmethod
    def is_due(self) -> bool:
        """Say whether there is still work to do."""

    @abstractmethod
    def is_busy(self) -> bool:
        """Say whether a live process has claimed its folder."""

    @abstractmethod
    def progress(self) -> int:
        """Return a number that changes whenever it saves."""

    @abstractmethod
    def write_failure(self, message: str) -> None:
        """Record why it failed."""

    @abstractmethod
    def function(self, slurm: SlurmConfig) -> Callable[[], None]:
        """Return what each of its processes calls. It is pickled."""

    def processes_per_node(self, slurm: SlurmConfig) -> int:
        """Return how many processes call that on each node."""
        return 1
