"""What audit.json holds, and `audit` returns."""

from typing import Any, Literal, TypedDict, cast

from ...runs.patient_overlap import PatientOverlap
from ..labels.result import Labels
from ..pictures import Example

FORMAT_VERSION = 2


class FieldScores(TypedDict):
    """How well some metadata names the source.

    Attributes:
        accuracy: The mean over the sources.
        ci95: Its 95% interval.
        p_value: Of the test against chance. The method "validation_split" had none.
        per_source: The accuracy on each source.
    """

    accuracy: float
    ci95: list[float]
    p_value: float | None
    per_source: dict[str, float]


class Matched(TypedDict):
    """What remains when the sources are matched on resolution and JPEG quality.

    Attributes:
        train: The number of training images of each source.
        val: That of validation images.
        metadata_accuracy: What the metadata gives on those, or None if they are too few.
        metadata_ci95: Its 95% interval.
        metadata_p_value: Its p-value.
        metadata_separates: Whether it surely tells the matched sources apart.
        field: The field that carries a difference that remains.
    """

    train: int
    val: int
    metadata_accuracy: float | None
    metadata_ci95: list[float] | None
    metadata_p_value: float | None
    metadata_separates: bool
    field: str | None


class DuplicateCounts(TypedDict):
    """The numbers of pairs of images that are one picture.

    Attributes:
        exact: Those of equal files.
        near: The others.
        across_sources: Those that lie in two sources.
        across_splits: Those that lie in both training and validation.
        images_dropped: The number of images that `data.drop_duplicates` leaves out.
    """

    exact: int
    near: int
    across_sources: int
    across_splits: int
    images_dropped: int


class Duplicate(TypedDict):
    """One image of a pair. `index` is its position in its split's file."""

    source: str
    key: str
    split: Literal["train", "val"]
    index: int
    sha256: str


class Likeness(TypedDict):
    """What is known of a pair of duplicates.

    Attributes:
        leak: Whether it lies in two sources, or in two splits of one.
        same_file: Whether the files are equal.
        mirrored: Whether one is the other's mirror image.
        correlation: That of their fine detail once aligned, or None if only the hash was compared.
        overlap: The share of the larger frame that they have in common, or None.
    """

    leak: bool
    same_file: bool
    mirrored: bool
    correlation: float | None
    overlap: float | None


class Leaks(TypedDict):
    """The images that have a copy in an earlier source or split.

    Attributes:
        images: Their number in each source. drop.txt lists them.
        same_path: How many it leaves out, since they are the very files that are kept.
        searched: The number of images among which crops and mirrors were looked for.
        missing: Why the model for that could not be run, in words, or None.
        examples: The images of some pairs, two by two.
    """

    images: dict[str, int]
    same_path: int
    searched: int
    missing: str | None
    examples: list[Example]


class Axis(TypedDict, total=False):
    """A histogram's bins, by their `edges` or for a category by their `labels`."""

    edges: list[float]
    labels: list[str]


class Histogram(Axis):
    """Each source's counts in the bins, `before` and `after` its images were prepared."""

    before: list[list[int]]
    after: list[list[int]]


class Audit(TypedDict):
    """What besides content tells some sources apart.

    Attributes:
        format_version: The version of this layout.
        verdict: The findings in words, with a paragraph on each line.
        sources: The names of the sources.
        view: The view of them that was audited.
        images: The number of images of each.
        synthetic: Whether any source's images are made up.
        has_patients: Whether any image is of a known patient.
        commands: The command that compares these sources' pixels, if there is one.
        chance: The accuracy of a guess.
        metadata_method: How the metadata was tested: by compare's "cross_validation", or in format
            version 1 by one fit that was scored on the "validation_split".
        metadata_images: The number of each source's images that the test took.
        metadata_accuracy: With which all the metadata names the source. It is None if the images
            are too few for a test, and so are the next three.
        metadata_ci95: Its 95% interval.
        metadata_p_value: Its p-value.
        metadata_per_source: The accuracy on each source.
        metadata_separates: Whether the metadata surely tells the sources apart.
        field: The field that carries the difference, if one does.
        fields: The scores of each field alone.
        matched: What matching would leave.
        warnings: What the writer noticed in the sources, and how their storage differs.
        duplicate_counts: The numbers of all the pairs of duplicates.
        duplicates: Enough pairs to join the copies, with those across sources first.
        likenesses: What is known of each of those pairs.
        leaks: The copies across sources and splits, or None in an older audit.
        skipped: For each source that has any, the files that could not be used, by reason.
        written: Whether the sources were given as written ones, and not as paths.
        patient_overlap: The patients that one source trains on and another is validated on.
        labels: The link between source and label, or None if no source has labels.
        histograms: The histogram of each field, and of the grey levels.
        out: The folder in which this was saved.
    """

    format_version: int
    verdict: str
    sources: list[str]
    view: str
    images: dict[str, int]
    synthetic: bool
    has_patients: bool
    commands: list[str]
    chance: float
    metadata_method: Literal["cross_validation", "validation_split"]
    metadata_images: dict[str, int]
    metadata_accuracy: float | None
    metadata_ci95: list[float] | None
    metadata_p_value: float | None
    metadata_per_source: dict[str, float] | None
    metadata_separates: bool
    field: str | None
    fields: dict[str, FieldScores]
    matched: Matched
    warnings: list[str]
    duplicate_counts: DuplicateCounts
    duplicates: list[list[Duplicate]]
    likenesses: list[Likeness]
    leaks: Leaks | None
    skipped: dict[str, dict[str, int]]
    written: bool
    patient_overlap: list[PatientOverlap]
    labels: Labels | None
    histograms: dict[str, Histogram]
    out: str


def upgraded(stored: dict[str, Any], out: str) -> Audit:
    """Return an audit that any release stored in the folder `out`, in today's layout."""
    if stored["format_version"] == 1:
        # Early builds of release 0.1.0 stored none of these.
        stored = {"patient_overlap": [], "labels": None, "out": out} | stored
        interval = stored["matched"]["metadata_ci95"]
        separates = interval is not None and interval[0] > stored["chance"]
        stored["matched"] |= {"metadata_p_value": None, "metadata_separates": separates}
        for scores in stored["fields"].values():
            scores["p_value"] = None
        stored["metadata_method"] = "validation_split"
        stored["metadata_images"] = stored["images"]
        stored["metadata_p_value"] = None
        stored["format_version"] = 2
    if "leaks" not in stored:
        labels = stored["labels"] or {"patients": 0, "images": 0}
        stored["has_patients"] = (
            bool(stored["patient_overlap"]) or labels["patients"] < labels["images"]
        )
        stored |= {"likenesses": [], "leaks": None, "skipped": {}, "written": True, "commands": []}
    return cast(Audit, stored)
