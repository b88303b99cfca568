"""Runs a model over every image of a stream."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from ..errors import DsbError
from ..pipeline.stream import Stream
from .precision import Precision
from .scoring import score
from .world import World


@dataclass(frozen=True)
class Predictions:
    """Source after source, each in file order."""

    counts: Sequence[int]
    logits: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def score(self, names: Sequence[str], groups: np.ndarray | None = None) -> dict[str, Any]:
        return score(names, self.truth, self.logits.argmax(axis=1), groups)

    def loss(self) -> float:
        logits, truth = torch.from_numpy(self.logits), torch.from_numpy(self.truth)
        return nn.functional.cross_entropy(logits, truth).item()


def predict(model: nn.Module, stream: Stream, precision: Precision, world: World) -> Predictions:
    """Each rank scores a run of the images, and all return the whole.

    Always in evaluation mode: these batches hold one source, which BatchNorm would betray.
    """
    was_training, outputs = model.training, []
    model.eval()
    own = world.share(sum(stream.counts))
    bar = tqdm(
        total=len(own), desc="scoring", unit="image", leave=False, delay=3, disable=not world.leads
    )
    batches = stream.each_image_once(own)
    with bar, closing(batches), torch.no_grad(), precision.autocast():
        for images, _ in batches:
            outputs.append(model(images).float())
            bar.update(len(images))
    model.train(was_training)
    everyones = world.gather([output.cpu().numpy() for output in outputs])
    logits = np.concatenate([part for parts in everyones for part in parts])
    if not np.isfinite(logits).all():
        raise DsbError(
            "The model's outputs are not finite, so it has no accuracy: training diverged. "
            "Lower training.learning_rate, in a new run.dir."
        )
    return Predictions(stream.counts, logits)
