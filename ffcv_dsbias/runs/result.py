"""What result.json holds, part by part, and what `dsb eval` gives for a split.

A result is a classifier's or pre-training's. `"accuracy" in result` tells which, to mypy too.
"""

from typing import NotRequired, TypedDict, final

from ..stats.scoring import Scores
from .metrics_file import Rates
from .patient_overlap import PatientOverlap

FORMAT_VERSION = 1


class Head(TypedDict):
    """One of the linear heads that a probe tries.

    Attributes:
        layer: The backbone's layer that it reads, counted from 1.
        C: scikit-learn's inverse of the penalty, if it is fitted on extracted features.
        learning_rate: Its own rate, if it is trained by steps.
        held_out_accuracy: On the part of the training split that is kept for choosing a head.
    """

    layer: int
    C: NotRequired[float]
    learning_rate: NotRequired[float]
    held_out_accuracy: float


class ClassifierScores(Scores, total=False):
    """A classifier's validation. Only a probe adds to the plain scores.

    Attributes:
        heads: Every head that was tried.
        head: The one that was chosen.
        kmeans_accuracy: That of clustering the features without labels, if they were extracted.
        kmeans_ci95: Its 95% interval.
    """

    heads: list[Head]
    head: Head
    kmeans_accuracy: float
    kmeans_ci95: list[float]


class Losses(TypedDict):
    """The validation of pre-training.

    Attributes:
        loss: The mean of `per_source_loss`.
        per_source_loss: The loss on each source that it is validated on.
        validation_batch: The size of the batches, on which a contrastive loss depends.
        sources: Those that it was trained on.
    """

    loss: float
    per_source_loss: dict[str, float]
    validation_batch: int
    sources: list[str]


class Work(Rates):
    """The steps that were taken, how fast they went, and whether their passes were compiled."""

    steps: int
    compiled: bool


class TrainingData(TypedDict):
    """What a comparison with a paper needs to know of the training split.

    Attributes:
        synthetic: Whether any source is marked as synthetic.
        train_images: Each class's count.
        variants: The variant of each source whose manifest records one.
        caveats: The counts of each source whose manifest has any. Older runs lack this.
    """

    synthetic: bool
    train_images: dict[str, int]
    variants: dict[str, str]
    caveats: NotRequired[dict[str, dict[str, int]]]


class LeftOut(TypedDict):
    """The number of images that matching and the dropping of duplicates took from each split."""

    train: int
    val: int


class Setup(TrainingData):
    """What is known before the first step. The machine is that of the run's first process.

    Attributes:
        seen: For each class that has any, the validation images that are not scored, because
            their near copy or their patient is in training.
        objective: The value of objective.kind.
        network: The network's name, for people.
        parameters: The number of the model's weights.
        paper_recipe: Whether there are no `departures`.
        departures: A phrase for each way in which the run leaves the paper's recipe.
        engine_reason: Why the loader chose that `engine`.
        decoder_error: How far nvJPEG's pixels were from the host's in the start-up check.
        micro_batch: The most images in one pass.
        versions: Those of Python and of the packages that bear on the result.
    """

    left_out: LeftOut
    seen: dict[str, int]
    objective: str
    network: str
    channels: int
    parameters: int
    paper_recipe: bool
    departures: list[str]
    engine: str
    engine_reason: str
    kernels: str
    decoder_error: float
    device: str
    device_name: str
    world_size: int
    micro_batch: int
    precision: str
    versions: dict[str, str]


class Circumstances(Work, Setup):
    """All that every result has besides its validation."""

    patient_overlap: list[PatientOverlap]


class Memorisation(TypedDict, total=False):
    """What a run on pseudo-datasets adds.

    Attributes:
        train_accuracy: On the unaugmented training images.
        converged: Whether that is nearer to 100% than to chance.
    """

    train_accuracy: float
    converged: bool


@final
class ClassifierResult(ClassifierScores, Circumstances, Memorisation):
    """The result.json of a classifier or a probe."""

    format_version: int


@final
class PretrainingResult(Losses, Circumstances):
    """The result.json of pre-training."""

    format_version: int


RunResult = ClassifierResult | PretrainingResult


class EvaluatedOn(TypedDict):
    """The split that a finished run is scored on again, and the caveats from its result."""

    split: str
    synthetic: bool
    paper_recipe: bool
    departures: list[str]
    seen: dict[str, int]
    patient_overlap: list[PatientOverlap]


@final
class ClassifierEvaluation(ClassifierScores, EvaluatedOn):
    """What `dsb eval` gives for a classifier or a probe."""


@final
class PretrainingEvaluation(Losses, EvaluatedOn):
    """What `dsb eval` gives for pre-training."""


Evaluation = ClassifierEvaluation | PretrainingEvaluation
# Spelt out, since mypy does not narrow a union of the two aliases by a key.
ResultOrEvaluation = (
    ClassifierResult | PretrainingResult | ClassifierEvaluation | PretrainingEvaluation
)
