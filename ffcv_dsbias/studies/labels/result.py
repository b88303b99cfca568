"""The link between source and label, as results store it."""

from typing import TypedDict


class Link(TypedDict):
    """How well the source alone predicts the label. All are None if that could not be tested.

    Attributes:
        accuracy: The mean over the classes, for the best guess from the source.
        ci95: Its 95% interval.
        p_value: For the hypothesis that the source says nothing of the label.
        baseline: The accuracy of a guess without the source.
        ceiling: The most that so few sources could give.
        linked: Whether the source surely tells the label.
    """

    accuracy: float | None
    ci95: list[float] | None
    p_value: float | None
    baseline: float | None
    ceiling: float | None
    linked: bool | None


class Labels(Link):
    """The sources' classes, and their link to the source.

    Attributes:
        classes: The classes of all the sources, matched by name.
        counts: Each labelled source's number of images in each class.
        unlabelled: The sources that have no labels.
        too_rare: The classes that were left out of the test.
        images: The number of images in the test.
        patients: The number of their patients, where an image without one counts as one.
    """

    classes: list[str]
    counts: dict[str, list[int]]
    unlabelled: list[str]
    too_rare: list[str]
    images: int
    patients: int
