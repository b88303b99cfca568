"""classifier.npz: what a comparison keeps in order to name the source of other images."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ....common.errors import DamagedFileError, DsbError
from ....common.files import check_format_version
from ....stats.cross_validation import fit_weights
from ....stats.linear import Linear, LinearHead
from ..ladder import Ladder
from ..rungs.rung import Context
from ..rungs.table import PIXELS, RUNGS
from ..rungs.traces import TRACES

CLASSIFIER = "classifier.npz"
FORMAT_VERSION = 1
_FOR_STRANGENESS = (PIXELS.name, TRACES.name)
_USUAL_SHARE = 0.99  # of the compared images are no stranger than the limit, by each of those
_RIDGE = 0.3


@dataclass(frozen=True)
class _Cloud:
    """The centre of some features, and what makes their spread round."""

    centre: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "_Cloud":
        centre = features.mean(axis=0)
        deviations = features.std(axis=0)
        deviations = deviations + 0.1 * np.median(deviations) + 1e-6
        scaled = (features - centre) / deviations
        covariance = (scaled.T @ scaled).astype(float) / len(scaled) + _RIDGE * np.eye(len(centre))
        whitening = np.linalg.cholesky(np.linalg.inv(covariance)) / deviations[:, None]
        return cls(centre, whitening.astype(np.float32))

    def distances(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm((features - self.centre) @ self.whitening, axis=1)


@dataclass(frozen=True)
class KeptClassifier:
    """The rungs of the pixels, fitted on all the compared images.

    Attributes:
        setting: The `sources`, their `storage` and `typical_side`, the `model`, and `has_patients`.
        heads: Each rung's head, already weighed against the others.
        clouds: Where the compared images lie, by some of the rungs.
        limits: For each of those, the distance past which an image is unlike any source.
        held_out: The held-out logits of the compared images.
        labels: Their sources.
    """

    setting: dict[str, Any]
    heads: dict[str, LinearHead]
    clouds: dict[str, _Cloud]
    limits: dict[str, float]
    held_out: np.ndarray
    labels: np.ndarray

    @classmethod
    def fit(cls, context: Context, ladder: Ladder) -> "KeptClassifier":
        """Fit it on a comparison's images."""
        sample = context.sample
        linear = {r.name: r.classify for r in ladder.rungs if isinstance(r.classify, Linear)}
        logits = np.stack([ladder.own_logits(name) for name in linear])
        weights = fit_weights(logits, ladder.labels)
        heads = {}
        for (name, classify), weight in zip(linear.items(), weights, strict=True):
            head = classify.fit(ladder.classifiers[name].features, ladder.labels)
            heads[name] = LinearHead(
                head.mean, head.variance, weight * head.weights, weight * head.biases
            )
        clouds, limits = {}, {}
        for name in filter(linear.__contains__, _FOR_STRANGENESS):
            features = ladder.classifiers[name].features
            clouds[name] = _Cloud.fit(features)
            distances = ladder.folds.logits(_held_out_distances, features)[:, 0]
            limits[name] = float(np.quantile(distances, _USUAL_SHARE))
        manifest = sample.sides[0].source.manifest
        assert manifest  # `gather` has checked it
        setting = {
            "sources": sample.names,
            "storage": manifest.settings,
            "typical_side": sample.typical_side,
            "model": context.model.location,
            "has_patients": sample.has_patients,
        }
        return cls(setting, heads, clouds, limits, np.tensordot(weights, logits, 1), ladder.labels)

    def apply(self, context: Context) -> tuple[np.ndarray, np.ndarray]:
        """Return some images' logits, and a mask of those that are unlike any source."""
        features = {name: RUNGS[name].features(context) for name in self.heads}
        logits = np.sum([head.logits(features[name]) for name, head in self.heads.items()], axis=0)
        is_far = [
            cloud.distances(features[name]) > self.limits[name]
            for name, cloud in self.clouds.items()
        ]
        return logits, np.any(is_far, axis=0)

    def as_file(self) -> bytes:
        """Return the content of its file."""
        facts = {"format_version": FORMAT_VERSION, "setting": self.setting, "limits": self.limits}
        arrays: dict[str, Any] = {"held_out": self.held_out, "labels": self.labels}
        parts: list[tuple[str, Any]] = [*self.heads.items(), *self.clouds.items()]
        for name, part in parts:
            arrays |= {f"{name}.{field}": values for field, values in asdict(part).items()}
        file = io.BytesIO()
        np.savez(file, facts=json.dumps(facts | {"rungs": list(self.heads)}), **arrays)
        return file.getvalue()

    @classmethod
    def load(cls, folder: Path) -> "KeptClassifier":
        """Read it from a comparison's folder."""
        path = folder / CLASSIFIER
        if not path.exists():
            raise DsbError(
                f"{folder} has kept no classifier. Repeat `dsb compare`, which keeps one."
            )
        try:
            with np.load(path) as file:
                stored = dict(file)
            facts = json.loads(str(stored["facts"]))
            check_format_version(path, facts["format_version"], FORMAT_VERSION)

            def part(kind: Any, name: str) -> Any:
                return kind(*(stored[f"{name}.{field.name}"] for field in fields(kind)))

            heads = {name: part(LinearHead, name) for name in facts["rungs"]}
            clouds = {name: part(_Cloud, name) for name in facts["limits"]}
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedFileError(f"{path} is damaged ({error}). Repeat `dsb compare`.") from None
        return cls(
            facts["setting"], heads, clouds, facts["limits"], stored["held_out"], stored["labels"]
        )


def _held_out_distances(train: np.ndarray, _labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    return _Cloud.fit(train).distances(test)[:, None]
