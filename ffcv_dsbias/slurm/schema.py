"""The `slurm` keys."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..common.errors import DsbError
from ..config.checkers import Checker, Choice, Int, Text
from ..config.keys import key
from ..config.layers import flatten
from ..config.loading import sections_from

_OPTIONS_WITH_KEYS = {
    **{
        name: name
        for name in ("partition", "account", "qos", "constraint", "time", "nodes", "gres")
    },
    **dict.fromkeys(("gpus", "gpus-per-node", "ntasks", "ntasks-per-node"), "gpus"),
    "cpus-per-task": "cpus",
    "mem": "memory",
}
_OUR_OPTIONS = {"array", "error", "job-name", "no-requeue", "open-mode", "output", "signal"}


class Minutes(Checker):
    """A time limit as Slurm writes it, rounded up to minutes."""

    def check(self, value: Any) -> int:
        match = re.fullmatch(r"(\d+)|(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(value).strip())
        if not match:
            raise ValueError(value)
        plain, days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return Int(1).check(plain + (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60))

    def help(self) -> str:
        return "minutes, HH:MM:SS or D-HH:MM:SS"


class Word(Text):
    """Text without spaces or line breaks, since it goes into a job script's header."""

    def check(self, value: Any) -> str:
        text = super().check(value).strip()
        if re.search(r"\s", text):
            raise ValueError(value)
        return text

    def help(self) -> str:
        return "a name without spaces"


class Lines(Checker):
    """Lines of a shell script, as a list or as one text."""

    def check(self, value: Any) -> tuple[str, ...]:
        texts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(value)
        return tuple(line for text in texts for line in text.splitlines() if line.strip())

    def help(self) -> str:
        return "a line of shell, or a list of them"


class SbatchOptions(Lines):
    """Long options of sbatch, with or without their dashes, as NAME or NAME=VALUE."""

    def check(self, value: Any) -> tuple[str, ...]:
        words = [word for line in super().check(value) for word in shlex.split(line)]
        options = tuple(word.removeprefix("--") for word in words)
        for option in options:
            name = option.partition("=")[0]
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(value)
            if name in _OPTIONS_WITH_KEYS:
                raise DsbError(f"set slurm.{_OPTIONS_WITH_KEYS[name]} in place of {name}.")
            if name in _OUR_OPTIONS:
                raise DsbError(f"leave out {name}, since jobs are found and requeued by ours.")
        return options

    def help(self) -> str:
        return 'long options of sbatch, each as NAME or NAME=VALUE, as in "exclusive mail-type=END"'


@dataclass(frozen=True)
class SlurmConfig:
    """What each job asks of a Slurm cluster."""

    partition: str | None = key(
        None, Word(), "Jobs go to this partition. Unset, they go to the cluster's default."
    )
    account: str | None = key(None, Word(), "Jobs are charged to this account.")
    qos: str | None = key(None, Word(), "Jobs ask for this quality of service.")
    constraint: str | None = key(None, Word(), "Jobs run only on nodes with these features.")
    time: int = key(
        1440,
        Minutes(),
        "A job may take this many minutes. Work that needs more goes on in another.",
    )
    nodes: int = key(1, Int(1, 1024), "Each run takes this many nodes. A write's task takes one.")
    gpus: int = key(1, Int(0, 64), "A run takes this many GPUs on each node, each with a process.")
    cpus: int = key(8, Int(1, 1024), "Each process takes this many cores.")
    memory: int | None = key(
        None,
        Int(0),
        "A job takes this many GB of memory on each node, or with 0 all of it. Cached files count.",
    )
    gres: str | None = key(
        None,
        Word(),
        "Each node gives these generic resources, as in gpu:a100:4. GPUs that are named here are "
        "asked for in this way alone.",
    )
    setup: tuple[str, ...] = key(
        (), Lines(), "A job first runs these lines of shell, such as `module load gcc`."
    )
    options: tuple[str, ...] = key(
        (), SbatchOptions(), 'These options also go to sbatch, as in "exclusive mail-type=END".'
    )
    executor: str = key(
        "slurm",
        Choice(("slurm", "local")),
        "Jobs go to Slurm, or with local are rehearsed on this machine.",
    )

    def __post_init__(self) -> None:
        if self.gpus_in_gres and self.gpus not in (1, self.gpus_in_gres):
            raise DsbError(
                f"slurm.gres asks for {self.gpus_in_gres} GPUs, and slurm.gpus for {self.gpus}. "
                "Leave slurm.gpus out."
            )

    @property
    def gpus_in_gres(self) -> int:
        """The GPUs that `gres` asks for, each as gpu, gpu:COUNT, gpu:TYPE or gpu:TYPE:COUNT."""
        resources = [item.split(":") for item in (self.gres or "").split(",")]
        return sum(int(r[-1]) if r[-1].isdecimal() else 1 for r in resources if r[0] == "gpu")

    @property
    def gpus_per_node(self) -> int:
        """The GPUs that a run takes on each node, by whichever key."""
        return self.gpus_in_gres or self.gpus


SLURM_SECTION = {"slurm": SlurmConfig}


def slurm_settings(overrides: Mapping[str, Any]) -> SlurmConfig:
    """Check the values of some `slurm.key` flags."""
    return sections_from(flatten(overrides, "the overrides", SLURM_SECTION), SLURM_SECTION)["slurm"]
