"""What the tests return. Stored results hold these, so nothing slow is imported here."""

from typing import TypedDict


class AccuracyTest(TypedDict):
    """A classifier's accuracy, tested against chance.

    Attributes:
        accuracy: The mean over the classes.
        ci95: Its 95% interval.
        p_value: For the hypothesis that a prediction says nothing of the label.
    """

    accuracy: float
    ci95: list[float]
    p_value: float


class DropTest(TypedDict):
    """The `drop` in accuracy from one classifier to another, and its one-sided `p_value`."""

    drop: float
    p_value: float
