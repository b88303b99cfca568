"""What the objectives without labels share: a ViT to train, and a loss on each source."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ...common.errors import DsbError
from ...loader.stream import Stream
from ...models.build import model_for
from ...models.vit_encoder import as_encoder
from ...runs.result import Losses
from ..data.split import Split
from ..predict import PretrainingOutcome, evaluating
from .base import Objective


class Pretraining(Objective):
    """Its model keeps the backbone in the attribute `encoder`, where a probe finds it.

    The targets are a random seed for each image. In validation they are the same every time and
    for every model, and so are the masks and the views.
    """

    def build_encoder(self) -> Any:
        """Return model.arch without a head, set up as MAE and MoCo v3 have it."""
        return as_encoder(model_for(self.config, classes=0), self.config.model.arch)

    @abstractmethod
    def losses(self, stream: Stream, images: range) -> np.ndarray:
        """Return losses whose mean is the loss for one of these images. Every rank calls this."""

    def validate(
        self, split: Split, stream: Stream, held_out: Stream | None, final: bool
    ) -> PretrainingOutcome:
        per_source = {}
        start = 0
        with evaluating(self.model, self.precision):
            for name, count in zip(split.files, stream.counts, strict=True):
                losses = self.losses(stream, range(start, start + count))
                per_source[name] = float(np.mean(losses, dtype=np.float64))
                start += count
        loss = float(np.mean(list(per_source.values())))
        if not np.isfinite(loss):
            raise DsbError(
                "The loss is not finite. Lower training.learning_rate, in a new run.dir."
            )
        result: Losses = {
            "loss": loss,
            "per_source_loss": per_source,
            "validation_batch": stream.batch_size,
            "sources": list(self.config.data.sources),
        }
        return PretrainingOutcome(result)
