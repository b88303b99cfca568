"""Patients and pictures that are in both training and validation, as results store them."""

from collections.abc import Mapping
from typing import TypedDict

_MOST_NAMED = 8


class PatientOverlap(TypedDict):
    """The patients that the training split of one source shares with the validation of another.

    Attributes:
        train: The source that trains on them.
        val: The source that is validated on them.
        patients: Their number.
        val_images: The number of their validation images.
        certain: Whether the manifests say that both sources' patients come from one table.
    """

    train: str
    val: str
    patients: int
    val_images: int
    certain: bool


def describe_seen(counts: Mapping[str, int]) -> str:
    """Return the sentence on the images of each class that a score leaves out."""
    most = sorted(counts, key=lambda name: -counts[name])[:_MOST_NAMED]
    by_class = ", ".join(f"{counts[name]:,} of {name}" for name in most)
    rest = ", and others" if len(counts) > len(most) else ""
    return (
        "Images that have a near copy or their patient in training are not scored: "
        f"{by_class}{rest}."
    )


def describe_overlap(overlap: PatientOverlap) -> str:
    """Return a warning that says what an overlap does to the scores, and how to remove it."""
    train = overlap["train"]
    val = overlap["val"]
    noun = "patient" if overlap["certain"] else "patient id"
    subject = f"1 {noun} is" if overlap["patients"] == 1 else f"{overlap['patients']:,} {noun}s are"
    condition = "So" if overlap["certain"] else "If both sources come from one table,"
    return (
        f"{subject} in both the training split of {train} and the validation split of {val}, where "
        f"that covers {overlap['val_images']:,} of the images. {condition} a model that recognises "
        f"a patient may take those for {train}. To avoid that, keep each patient in one source's "
        "rows of the table, and write both again."
    )
