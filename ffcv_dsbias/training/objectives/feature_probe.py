"""The quick probe: extract a backbone's features once, and fit on them with scikit-learn."""

import itertools
import shutil
import time
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score
from torch import Tensor, nn

from ...common.errors import DsbError
from ...common.feature_cache import cached_features
from ...common.files import atomic_path
from ...common.progress import tqdm
from ...loader.stream import Stream
from ...models.probe_heads import ProbeHeads
from ...runs.result import ClassifierScores, Head, Work
from ...runs.run_folder import RunFolder
from ...stats.linear import LinearHead, clustered
from ...stats.scoring import score
from ..data.split import Split
from ..predict import ClassifierOutcome, Predictions, evaluating, outputs_of
from .base import FitsAtOnce
from .classifier import Classifier

FORMAT_VERSION = 1
_STRENGTHS = (1.0, 0.1, 0.01, 0.001)  # scikit-learn's C


class _Extracted(NamedTuple):
    """Some images' features at each probed layer, and their labels."""

    layers: list[np.ndarray]
    labels: np.ndarray


class FeatureProbe(Classifier, FitsAtOnce):
    """The layer and the strength are chosen on a part of training, and then fitted on all of it."""

    def build_model(self) -> nn.Module:
        return ProbeHeads.for_config(self.config, heads_per_layer=1)

    def describe_length(self) -> str:
        return "features extracted once"

    def fit(
        self, train: Stream, held_out: Stream, val: Stream, val_split: Split, folder: RunFolder
    ) -> tuple[ClassifierOutcome, Work]:
        if self.world.size > 1:
            raise DsbError("A probe on extracted features runs in one process. Start only one.")
        streams = {"fit": train, "held": held_out, "val": val}
        (fitting, held, scored), images_per_second = self._extract(streams, folder)
        layer, heads, chosen = self._choose_head(fitting, held)
        train_features = np.concatenate([fitting.layers[layer], held.layers[layer]])
        train_labels = np.concatenate([fitting.labels, held.labels])
        val_features = scored.layers[layer]
        head = LinearHead.fit(train_features, train_labels, chosen["C"])
        self._install(layer, head)
        clusters = clustered(train_features, train_labels, val_features, self.config.training.seed)
        with atomic_path(folder.features) as partial, partial.open("wb") as file:
            np.savez(
                file,
                format_version=FORMAT_VERSION,
                train=train_features,
                train_labels=train_labels,
                val=val_features,
                val_labels=scored.labels,
            )
        shutil.rmtree(folder.feature_parts)

        names = self.config.data.classes
        groups = val_split.column("group")
        predictions = Predictions(val.counts, head.logits(val_features))
        unsupervised = score(names, scored.labels, clusters, groups)
        scores: ClassifierScores = {
            **predictions.score(names, groups),
            "heads": heads,
            "head": chosen,
            "kmeans_accuracy": unsupervised["accuracy"],
            "kmeans_ci95": unsupervised["ci95"],
        }
        work: Work = {
            "steps": 0,
            "images_per_second": images_per_second,
            "data_wait_fraction": None,
            "compiled": False,
        }
        return ClassifierOutcome(scores, predictions), work

    def _extract(
        self, streams: dict[str, Stream], folder: RunFolder
    ) -> tuple[list[_Extracted], float]:
        """Return each stream's features, and the images a second of those not already saved."""
        total = sum(sum(stream.counts) for stream in streams.values())
        bar = tqdm(total=total, desc="extracting", unit="image", mininterval=1)
        computed = 0
        start = time.perf_counter()

        def all_layers(images: Tensor, _targets: Tensor) -> Tensor:
            nonlocal computed
            computed += len(images)
            bar.update(len(images))
            return torch.cat(self.model.features(images), dim=1)

        def features_of(name: str, stream: Stream) -> _Extracted:
            def extract(images: range) -> np.ndarray:
                return outputs_of(all_layers, stream, self.world, images, quiet=True)

            rows = cached_features(folder.feature_parts, name, sum(stream.counts), extract, bar)
            layer_ends = np.cumsum([norm.num_features for norm in self.model.norms])
            labels = np.repeat(np.arange(len(stream.counts)), stream.counts)
            return _Extracted(np.split(rows, layer_ends[:-1], axis=1), labels)

        with bar, evaluating(self.model, self.precision):
            extracted = [features_of(name, stream) for name, stream in streams.items()]
        return extracted, computed / (time.perf_counter() - start)

    def _choose_head(
        self, fitting: _Extracted, held_out: _Extracted
    ) -> tuple[int, list[Head], Head]:
        """Return the best layer's position among the probed ones, all the heads, and the best."""
        settings = list(itertools.product(range(len(self.model.layers)), _STRENGTHS))
        heads: list[Head] = []
        for layer, strength in tqdm(settings, desc="fitting", unit="head", leave=False, delay=2):
            head = LinearHead.fit(fitting.layers[layer], fitting.labels, strength)
            preds = head.logits(held_out.layers[layer]).argmax(axis=1)
            accuracy = float(balanced_accuracy_score(held_out.labels, preds))
            depth = self.model.layers[layer] + 1
            heads.append({"layer": depth, "C": strength, "held_out_accuracy": accuracy})
        best = int(np.argmax([head["held_out_accuracy"] for head in heads]))
        best_layer, _ = settings[best]
        return best_layer, heads, heads[best]

    @torch.no_grad()
    def _install(self, layer: int, head: LinearHead) -> None:
        """Copy a fitted head into the model, so that the run can be used like any other."""
        norm = self.model.norms[layer]
        norm.running_mean.copy_(torch.from_numpy(head.mean))
        norm.running_var.copy_(torch.from_numpy(head.variance))
        linear = self.model.heads[layer]
        linear.weight.copy_(torch.from_numpy(head.weights))
        linear.bias.copy_(torch.from_numpy(head.biases))
        self.model.chosen.fill_(layer)
