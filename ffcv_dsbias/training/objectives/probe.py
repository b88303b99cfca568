"""Linear probing as in MAE's paper: a head for each layer and learning rate, trained by LARS."""

import dataclasses
import itertools

import numpy as np
import torch
from timm.optim import Lars
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...loader.stream import Stream
from ...models.probe_heads import ProbeHeads
from ...runs.result import Head
from ..data.split import Split
from ..predict import ClassifierOutcome, evaluating, outputs_of
from .classifier import Classifier


class PaperProbe(Classifier):
    """A classifier that is the best of several heads, chosen on held-out training images."""

    def build_model(self) -> nn.Module:
        return ProbeHeads.for_config(self.config, len(self.config.objective.rates))

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the heads' mean loss, with the gradient that each head would get alone."""
        logits = self.model.each_head(images)
        head_count = len(self.model.heads)
        targets_of_heads = targets[..., None].expand(*targets.shape, head_count)
        total = cross_entropy(logits, targets_of_heads, reduction="sum")
        return total - total.detach() * (1 - 1 / head_count)

    def optimizer(self) -> torch.optim.Optimizer:
        training = self.config.training
        groups = []
        for head, rate in zip(self.model.heads, itertools.cycle(self.config.objective.rates)):
            groups.append(
                {
                    "params": [head.weight],
                    "always_adapt": True,
                    "weight_decay": training.weight_decay,
                    "lr_scale": rate,
                }
            )
            groups.append({"params": [head.bias], "lr_scale": rate})
        return Lars(groups, momentum=training.beta1)

    def validate(
        self, split: Split, stream: Stream, held_out: Stream | None, final: bool
    ) -> ClassifierOutcome:
        if not held_out:  # a finished run, which has chosen its head
            return super().validate(split, stream, held_out, final)
        heads, head = self._choose_head(held_out)
        outcome = super().validate(split, stream, held_out, final)
        return dataclasses.replace(outcome, scores={**outcome.scores, "heads": heads, "head": head})

    def _choose_head(self, held_out: Stream) -> tuple[list[Head], Head]:
        """Make the most accurate head the model's. Returns all the heads, and that one."""

        def predict_with_each_head(images: Tensor, _targets: Tensor) -> Tensor:
            return self.model.each_head(images).argmax(dim=1)

        with evaluating(self.model, self.precision):
            preds = outputs_of(predict_with_each_head, held_out, self.world)
        by_class = np.split(preds, np.cumsum(held_out.counts)[:-1])
        recalls = [(part == label).mean(axis=0) for label, part in enumerate(by_class)]
        accuracies = np.mean(recalls, axis=0)
        best = int(accuracies.argmax())
        self.model.chosen.fill_(best)
        settings = itertools.product(self.model.layers, self.config.objective.rates)
        heads: list[Head] = [
            {
                "layer": layer + 1,
                "learning_rate": rate * self.config.training.learning_rate,
                "held_out_accuracy": float(accuracy),
            }
            for (layer, rate), accuracy in zip(settings, accuracies, strict=True)
        ]
        return heads, heads[best]
