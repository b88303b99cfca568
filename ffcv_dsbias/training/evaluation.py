"""Runs a model over every image of a stream."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn
from tqdm import tqdm

from ..errors import DsbError
from ..files import atomic_path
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

    def save(self, path: Path, names: Sequence[str]) -> None:
        columns = {
            "source": np.array(names)[self.truth],
            "index": np.concatenate([np.arange(count) for count in self.counts]),
            "logits": pa.array(list(self.logits), pa.list_(pa.float32())),
        }
        with atomic_path(path) as partial, partial.open("wb") as file:
            pq.write_table(pa.table(columns, metadata={"format_version": "1"}), file)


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
