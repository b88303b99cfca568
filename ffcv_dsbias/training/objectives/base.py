"""What the trainer asks of an objective."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from timm.optim import Muon, param_groups_weight_decay
from torch import Tensor, nn

from ...config.schema import Config
from ...loader.backends.select import LoaderOptions
from ...loader.stream import Stream
from ...models.numerics.muon import Float32Muon
from ...models.numerics.precision import Precision
from ...runs.result import Work
from ...runs.run_folder import RunFolder
from ..data.split import Split
from ..distributed.world import World
from ..predict import ClassifierOutcome, Outcome
from ..tuning.shard import RankShard, in_micro_batches


class Objective(ABC):
    """A model with its loss and its validation. The other methods have defaults.

    The state dict of `model` is what the run saves.
    """

    def __init__(self, config: Config, world: World, precision: Precision) -> None:
        self.config = config
        self.world = world
        self.precision = precision
        self.model: Any = self.build_model()

    @abstractmethod
    def build_model(self) -> nn.Module:
        """Return the model, on the CPU."""

    @abstractmethod
    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the sum of a micro-batch's losses. It runs under autocast, and may be compiled."""

    @abstractmethod
    def validate(
        self, split: Split, stream: Stream, held_out: Stream | None, final: bool
    ) -> Outcome:
        """Score the model. Every rank calls this.

        Args:
            split: The images to score.
            stream: What `validation_stream` returned for them.
            held_out: With a frozen backbone, the training images on which to choose a head.
            final: Whether the outcome goes into result.json, and not only into the log.
        """

    def load_initial_weights(self) -> None:  # noqa: B027
        """Load what a new run starts from, unless that is random. Every rank calls this.

        It is not called to resume or score a run, which therefore download nothing.
        """

    def optimizer(self) -> torch.optim.Optimizer:
        """Return the optimiser. A group's `lr_scale` multiplies the schedule's learning rate."""
        training = self.config.training
        exempt: set[str] = getattr(self.model, "no_weight_decay", set)()
        groups = param_groups_weight_decay(
            self.model, training.weight_decay, no_weight_decay_list=exempt
        )
        betas = training.beta1, training.beta2
        if training.optimizer == "muon":
            muon = Muon if self.precision.name == "bf16" else Float32Muon
            return muon(groups, momentum=training.beta1, betas=betas)
        return torch.optim.AdamW(groups, betas=betas, eps=1e-8, fused=True)

    def before_step(self, progress: float) -> None:  # noqa: B027
        """Prepare for a step. `progress` goes from 0 to 1 over the run.

        A stop may undo a step between two passes, but not what is done here. So an objective that
        changes weights here must take its shard in one pass.
        """

    def shard(self) -> RankShard:
        """Return this rank's shard of every step. The model is on its device by then."""
        return in_micro_batches(self)

    def validation_stream(self, split: Split, options: LoaderOptions, most: int | None) -> Stream:
        """Return the stream for `validate`. Batches of `most` images are known to fit."""
        return split.for_evaluation(options, most)

    def describe_length(self) -> str:
        """Return the amount of work, for the line that announces a run."""
        training = self.config.training
        return f"{training.total_steps:,} steps of {training.batch_size} images"


class FitsAtOnce(ABC):
    """An objective that the loop does not train, since it takes no steps."""

    @abstractmethod
    def fit(
        self, train: Stream, held_out: Stream, val: Stream, val_split: Split, folder: RunFolder
    ) -> tuple[ClassifierOutcome, Work]:
        """Fit the model on unaugmented images, and return its validation and the work done.

        Args:
            train: The training images that are not held out.
            held_out: The training images on which to choose a head.
            val: The validation images.
            val_split: The split that `val` streams.
            folder: The run's folder.
        """
