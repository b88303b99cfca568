"""Patients in one source's training split and in another's validation, as results store them."""

from typing import TypedDict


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
