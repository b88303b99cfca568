"""Runs a model over every image of a stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..common.errors import DsbError
from ..common.progress import tqdm
from ..loader.stream import Stream
from ..models.numerics.precision import Precision
from ..runs.metrics_file import Metrics
from ..runs.result import ClassifierScores, Losses
from ..stats.scoring import Scores, score
from .distributed.world import World
from .stopping import until_stopped


@dataclass(frozen=True)
class Predictions:
    """The logits of `counts` images of each class, class after class and in file order."""

    counts: Sequence[int]
    logits: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def score(self, names: Sequence[str], groups: np.ndarray | None = None) -> Scores:
        """Score the likeliest classes. `groups` gives each image's patient."""
        return score(names, self.labels, self.logits.argmax(axis=1), groups)

    def loss(self) -> float:
        """Return the mean cross-entropy, without smoothing."""
        logits = torch.from_numpy(self.logits)
        return nn.functional.cross_entropy(logits, torch.from_numpy(self.labels)).item()


@dataclass(frozen=True)
class ClassifierOutcome:
    """One validation of a classifier: its part of result.json, and the logits behind that."""

    scores: ClassifierScores
    predictions: Predictions

    def metrics(self) -> Metrics:
        """Return what goes to the log."""
        return {"loss": self.predictions.loss(), "accuracy": self.scores["accuracy"]}


@dataclass(frozen=True)
class PretrainingOutcome:
    """One validation of pre-training, as its part of result.json."""

    losses: Losses

    def metrics(self) -> Metrics:
        """Return what goes to the log."""
        return {"loss": self.losses["loss"]}


Outcome = ClassifierOutcome | PretrainingOutcome


@contextmanager
def evaluating(model: nn.Module, precision: Precision) -> Iterator[None]:
    """Put a model in evaluation mode, without gradients and in its precision.

    Never score without it: a batch holds one source, which BatchNorm in training would betray.
    """
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad(), precision.autocast():
            yield
    finally:
        model.train(was_training)


def outputs_of(
    function: Callable[[Tensor, Tensor], Tensor],
    stream: Stream,
    world: World,
    images: range | None = None,
    quiet: bool = False,
    then: Callable[[Tensor], Tensor] = lambda rows: rows,
) -> np.ndarray:
    """Call `function(images, targets)` on each batch, and return its rows for all the images.

    `images` are positions in the stream, and by default all of them. Each rank takes a run of
    them, and every rank gets the whole result. The rows of an image's patches are averaged, and
    `then` may reduce each batch's result further.
    """
    if images is None:
        images = range(sum(stream.counts))
    shard = world.shard(len(images))
    hidden = quiet or not world.is_main
    bar = tqdm(total=len(shard), desc="scoring", unit="image", leave=False, delay=3, disable=hidden)
    outputs = []
    with bar, closing(stream.each_image_once(images[shard.start : shard.stop])) as batches:
        for batch_images, targets in until_stopped(batches, world):
            rows = function(batch_images, targets).float()
            pooled = rows.unflatten(0, (-1, stream.patches)).mean(dim=1)
            outputs.append(then(pooled))
            bar.update(len(pooled))
    by_rank = world.gather([output.cpu().numpy() for output in outputs])
    return np.concatenate([part for parts in by_rank for part in parts])


def predict(model: nn.Module, stream: Stream, precision: Precision, world: World) -> Predictions:
    """Return a classifier's logits for every image of a stream."""
    with evaluating(model, precision):
        logits = outputs_of(lambda images, _: model(images), stream, world)
    if not np.isfinite(logits).all():
        raise DsbError(
            "The model's outputs are not finite, so it has no accuracy: training diverged. "
            "Lower training.learning_rate, in a new run.dir."
        )
    return Predictions(stream.counts, logits)
