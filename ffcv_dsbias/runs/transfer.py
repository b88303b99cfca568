"""A run's score on images from outside it, whose classes are known only by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from ..common.errors import DamagedFileError
from ..common.files import read_json, write_json
from ..stats.scoring import balanced_accuracy
from .predictions import FilePrediction

FORMAT_VERSION = 1


class ScoresByName(TypedDict):
    """What a run makes of some images. The accuracies are None if it has none of their classes.

    Attributes:
        images: Their number, without those whose near copy or patient was trained on.
        classes: The run's classes.
        counts: For each true class, the number of its images that went to each of `classes`.
        matched: The run's name for each true class that it has too.
        only_in_run: The classes that no image is of.
        only_in_target: The true classes that the run lacks. The accuracies leave them out.
        accuracy: The mean of `per_class`.
        ci95: Its 95% interval.
        chance: One over the number of the run's classes.
        per_class: The accuracy on each matched class.
        restricted_accuracy: With a choice among the matched classes alone, if that differs.
    """

    images: int
    classes: list[str]
    counts: dict[str, list[int]]
    matched: dict[str, str]
    only_in_run: list[str]
    only_in_target: list[str]
    accuracy: float | None
    ci95: list[float] | None
    chance: float
    per_class: dict[str, float]
    restricted_accuracy: float | None


class TransferScores(ScoresByName):
    """What `dsb eval --sources` gives, and what a cross sweep stores.

    Attributes:
        target: The names of the sources or folders that were scored.
        split: Their split, or None for folders.
        warnings: Sentences that must go wherever the scores do.
    """

    target: str
    split: str | None
    warnings: list[str]


class FolderScores(TransferScores):
    """What `dsb eval` gives for folders, with the reason for each file that was `skipped`."""

    skipped: dict[str, str]
    files: list[FilePrediction]


def score_by_name(
    classes: Sequence[str],
    logits: np.ndarray,
    true_names: Sequence[str],
    matches: Mapping[str, str],
    groups: np.ndarray | None = None,
) -> ScoresByName:
    """Count the predictions for each true class, and score the classes that the run has too.

    Args:
        classes: The names of the model's outputs.
        logits: A row for each image.
        true_names: Each image's class, as its own source names it.
        matches: For each true name that has one, the name in `classes` of the same class.
        groups: Each image's patient, or None.
    """
    names, rows = np.unique(np.array(true_names, object), return_inverse=True)
    preds = logits.argmax(axis=1)
    counts = np.zeros((len(names), len(classes)), int)
    np.add.at(counts, (rows, preds), 1)
    shared = [name for name in names if name in matches]
    matched = {name: matches[name] for name in shared}
    scores: ScoresByName = {
        "images": len(logits),
        "classes": list(classes),
        "counts": dict(zip(names, counts.tolist(), strict=True)),
        "matched": matched,
        "only_in_run": [name for name in classes if name not in matched.values()],
        "only_in_target": [name for name in names if name not in matched],
        "accuracy": None,
        "ci95": None,
        "chance": 1 / len(classes),
        "per_class": {},
        "restricted_accuracy": None,
    }
    if not shared:
        return scores

    is_shared = np.array([name in matched for name in names])
    scored = is_shared[rows]
    labels = (np.cumsum(is_shared) - 1)[rows[scored]]  # positions in `shared`
    outputs = np.array([classes.index(matched[name]) for name in shared])
    correct = preds[scored] == outputs[labels]
    accuracy = balanced_accuracy(labels, correct, None if groups is None else groups[scored])
    scores["accuracy"] = accuracy.mean
    scores["ci95"] = accuracy.ci95
    scores["per_class"] = dict(zip(shared, accuracy.per_class, strict=True))
    if 1 < len(shared) < len(classes):
        correct = logits[np.ix_(scored, outputs)].argmax(axis=1) == labels
        scores["restricted_accuracy"] = balanced_accuracy(labels, correct).mean
    return scores


def save_transfer(path: Path, scores: TransferScores) -> None:
    """Store a run's score on one source."""
    path.parent.mkdir(exist_ok=True)
    write_json(path, {"format_version": FORMAT_VERSION, **scores})


def load_transfer(path: Path) -> TransferScores:
    """Read what `save_transfer` stored."""
    remedy = "Delete it and repeat the sweep, which scores the run again."
    try:
        scores = read_json(path, FORMAT_VERSION)
    except DamagedFileError:
        raise DamagedFileError(f"{path} is damaged. {remedy}") from None
    if not scores.keys() >= TransferScores.__required_keys__:
        raise DamagedFileError(f"{path} is incomplete. {remedy}")
    return cast(TransferScores, scores)
