"""The keys that a sweep has besides a run's."""

from dataclasses import dataclass

from ...config.checkers import Bool, Choice, Int, Ints, Text
from ...config.keys import key
from ...slurm.schema import SLURM_SECTION


@dataclass(frozen=True)
class SweepConfig:
    """Which runs a sweep has, and what its report shows."""

    title: str | None = key(
        None, Text(), "The report has this title. Unset, it is the file's name."
    )
    combinations: tuple[int, ...] | None = key(
        None, Ints(1), "There is a run for every choice of this many of data.sources."
    )
    first: tuple[int, ...] | None = key(
        None, Ints(1), "There is a run on the first so many of data.sources, as in 3,4,5."
    )
    cross: bool = key(
        False,
        Bool(),
        "A model is trained on each source and validated on every one. A classifier learns the "
        "classes that they share, and pre-training also has a run on all of them.",
    )
    seeds: tuple[int, ...] | None = key(
        None, Ints(0), "Each run is repeated with these seeds, as in 0,1,2."
    )
    figures: str | None = key(
        None, Text(), "The paper's figures are read from this table, and shown beside the runs'."
    )
    against: str | None = key(
        None,
        Choice(("train_images", "parameters")),
        "The report also plots the accuracy against this.",
    )
    parallel: int | None = key(
        None,
        Int(1, 1024),
        "This many runs are trained at once on this machine. Unset, there is one for each GPU.",
    )


SWEEP_SECTIONS = {"sweep": SweepConfig, **SLURM_SECTION}
