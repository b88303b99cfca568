"""Opens a sweep's data, once for all the rows that use it alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...common.errors import DsbError
from ...config.schema import Config
from ...readers.recipe import load_recipe
from ...runs.identity import code_fingerprint
from ...runs.result import TrainingData
from ...selection.classes import Classes, open_run_sources
from ...store.source import open_sources


@dataclass(frozen=True)
class SurveyedData:
    """What a config's sources hold, or the `problem` that keeps it from training on them."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    training: TrainingData | None = None
    validation_images: int = 0
    problem: str | None = None
    unwritten: tuple[str, ...] = ()  # for a dry run, whose counts are then the paper's
    train_bytes: int = 0  # of the stored images that it trains on

    @property
    def train_images(self) -> dict[str, int]:
        """Each class's number of training images. It is empty if there is a problem."""
        return self.training["train_images"] if self.training else {}


class PapersSample(NamedTuple):
    """The images that a paper takes of a source, and the bytes of each at the default quality."""

    train: int
    val: int
    image_bytes: int

    @property
    def bytes(self) -> int:
        return (self.train + self.val) * self.image_bytes


def papers_sample(config: Config) -> PapersSample:
    """Return the sample of the study that a config follows.

    The bytes are measured: docs/writing.md has the photographs', docs/measurements.md the X-rays'.
    """
    is_x_ray = any(
        load_recipe(name, config.data.workspace).grey_square for name in config.data.sources
    )
    if is_x_ray or config.data.channels == 1:
        return PapersSample(80_000, 20_000, 40_000)
    return PapersSample(1_000_000, 10_000, 61_000)


def planned_sample(config: Config) -> PapersSample:
    """Return what a source that is not written must hold: the paper's sample, or data.n of it."""
    sample = papers_sample(config)
    return sample._replace(train=config.data.n or sample.train)


class Survey:
    """Sources that are not written are an error. Damage fails only the runs that it touches."""

    def __init__(self, configs: Sequence[Config], may_be_unwritten: bool = False) -> None:
        root = configs[0].data.workspace
        names = dict.fromkeys(name for config in configs for name in config.data.stored)
        self._unwritten = [name for name in names if not any(root.glob(f"beton/{name}/*.beton"))]
        if not may_be_unwritten:
            open_sources(root, self._unwritten)  # which raises, with the commands that write them
        self._seen: dict[Any, SurveyedData] = {}

    def of(self, config: Config) -> SurveyedData:
        """Return what is known of one config's data."""
        key = config.data, config.objective, config.model if config.model.is_own else None
        if key not in self._seen:
            unwritten = tuple(name for name in config.data.stored if name in self._unwritten)
            self._seen[key] = _as_planned(config, unwritten) if unwritten else _survey(config)
        return self._seen[key]


def _as_planned(config: Config, unwritten: tuple[str, ...]) -> SurveyedData:
    sample = planned_sample(config)
    classes = config.data.classes
    counts = dict.fromkeys(classes, sample.train)
    training = TrainingData(synthetic=False, train_images=counts, variants={})
    size = sum(counts.values()) * sample.image_bytes
    return SurveyedData(
        {}, training, sample.val * len(classes), unwritten=unwritten, train_bytes=size
    )


def _survey(config: Config) -> SurveyedData:
    try:
        sources = open_run_sources(config)
        train = Classes(sources, "train", config)
        val = Classes(sources, "val", config)
        fingerprints = train.fingerprints() | val.fingerprints() | code_fingerprint(config)
        size = sum(int(file.entries["size"].sum()) for file in train.files.values())
        validation_images = sum(map(len, val.files.values()))
        return SurveyedData(fingerprints, train.describe(), validation_images, train_bytes=size)
    except (DsbError, OSError) as error:
        return SurveyedData(problem=str(error))
