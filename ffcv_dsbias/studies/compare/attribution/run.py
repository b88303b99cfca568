"""From a comparison and a pile of images to attribution.json and its report."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ....common.errors import DsbError
from ....common.files import in_turn
from ....config.storage import Storage
from ....loader.device import find_device
from ....report.notebook import WithReport
from ....stats.mixture import calibrated, likeliest_shares, posteriors, share_intervals
from ....stats.scoring import balanced_accuracy
from ....store.manifest import pixel_marks
from ...pictures import Example, zip_of_pictures
from ...reports import write_report
from ...sides.embeddings import Model
from ...sides.inputs import Images, folder_name, open_sides
from ...sides.sample import Sample, gather
from ..rungs.rung import Context
from .classifier import KeptClassifier
from .section import ATTRIBUTION_FILE, PICTURES, UNLIKE, Attributed, Attribution, Share

_EXAMPLES = 8


def attribute(comparison: Path, images: Images, root: Path, device: str) -> dict[str, Any]:
    """Name the source of each image by a comparison's classifier, and estimate their mixture.

    The result is saved in a folder of its own under the comparison's `piles`.
    """
    kept = KeptClassifier.load(comparison)
    setting = kept.setting
    (side,) = open_sides([(None, images)], root, None, Storage.from_settings(setting["storage"]))
    sample = dataclasses.replace(gather([side]), typical_side=setting["typical_side"])
    assert side.source.manifest  # `gather` has checked it
    if pixel_marks(side.source.manifest.settings) != pixel_marks(setting["storage"]):
        raise DsbError(
            f"{side.name} is not stored as the compared sources were, which alone would change "
            "the answers. Give the path of its originals."
        )
    model = Model(setting["model"], root, find_device(device))
    logits, is_unlike = kept.apply(Context(sample, root, model))
    folder = comparison.absolute() / "piles" / folder_name([side])
    found = _attribution(kept, sample, logits, is_unlike, folder)
    with in_turn(folder / ".attribution.lock"):
        rows = (one["picture"] for examples in found["examples"].values() for one in examples)
        ATTRIBUTION_FILE.save(folder, found, {PICTURES: zip_of_pictures(sample.image, rows)})
        return WithReport(ATTRIBUTION_FILE.load(folder), write_report(folder))


@threadpool_limits.wrap(1)
def _attribution(
    kept: KeptClassifier, sample: Sample, logits: np.ndarray, is_unlike: np.ndarray, folder: Path
) -> Attribution:
    names = kept.setting["sources"]
    probabilities = calibrated(logits, kept.held_out, kept.labels).astype(float)
    mixture = {}
    if not is_unlike.all():
        shares = likeliest_shares(probabilities[~is_unlike])
        intervals = share_intervals(logits[~is_unlike], kept.held_out, kept.labels).round(3)
        # As if the pile had one more image of each source, so that a few rule none out.
        probabilities = posteriors(probabilities, shares * (~is_unlike).sum() + 1)
        named = np.bincount(probabilities[~is_unlike].argmax(axis=1), minlength=len(names))
        for name, share, interval, count in zip(names, shares, intervals, named, strict=True):
            mixture[name] = Share(share=float(share), ci95=interval.tolist(), named=int(count))
    likeliest = probabilities.argmax(axis=1).tolist()
    answers = [None if is_unlike[row] else names[label] for row, label in enumerate(likeliest)]
    surest_first = np.argsort(-probabilities.max(axis=1), kind="stable")
    examples = {}
    for name in [*names, None]:
        rows = [row for row in surest_first.tolist() if answers[row] == name][:_EXAMPLES]
        if rows:
            examples[name or UNLIKE] = [Example(key=sample.keys[row], picture=row) for row in rows]
    files = [
        Attributed(
            file=sample.paths[row],
            key=sample.keys[row],
            source=answers[row],
            probabilities=dict(zip(names, probabilities[row].tolist(), strict=True)),
        )
        for row in sample.given_order
    ]
    return Attribution(
        pile=sample.names[0],
        images=len(sample),
        unlike_any=int(is_unlike.sum()),
        mixture=mixture,
        accuracy=balanced_accuracy(kept.labels, kept.held_out.argmax(axis=1) == kept.labels).mean,
        sources=names,
        has_patients=sample.has_patients or kept.setting["has_patients"],
        skipped=sample.skipped,
        files=files,
        examples=examples,
        out=str(folder),
    )
