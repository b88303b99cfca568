"""What compare.json holds, and `compare` returns."""

from typing import Any, Literal, TypedDict, cast

from ...stats.outcomes import AccuracyTest
from ..labels.result import Labels
from ..pictures import Example

FORMAT_VERSION = 2
SUBGROUP = "subgroup"

Cause = Literal["history", "content"]
"""How the files were made, or what the images show."""


class RungScores(AccuracyTest):
    """A rung's accuracy, and its `adjusted_p_value` in the permutation test, which decides.

    The metadata takes no part in that test, and has its own p-value times five. Format version 1
    has Holm's adjustment of every `p_value`.
    """

    adjusted_p_value: float


class Judgement(TypedDict):
    """Whether some sources differ, and why.

    Attributes:
        cause: What they differ in.
        p_value: Of the permutation test, or None in a result of format version 1.
        evidence: For each cause, the names of the tests that show it.
        rungs: The scores of each rung that was run, by name.
    """

    cause: Literal["none", "history", "content", "both"]
    p_value: float | None
    evidence: dict[Cause, list[str]]
    rungs: dict[str, RungScores]


class Subset(Judgement):
    """The judgement of a pair or a triple of the `sources`, adjusted for their number."""

    sources: list[str]


class TellingProperty(TypedDict):
    """A property of appearance in which a source stands out from the rest.

    Attributes:
        property: Its name.
        source: The source in which it stands out most.
        words: How that source's images are, such as "darker".
        auroc: The chance that an image of that source has more of it than another image.
        p_value: Of the two-sided test.
        adjusted_p_value: That, adjusted for all the properties and sources.
    """

    property: str
    source: str
    words: str
    auroc: float
    p_value: float
    adjusted_p_value: float


class Typical(TypedDict, total=False):
    """Each source's `images` that a `rung` names most surely, or those of the SUBGROUP.

    It is empty if the sources do not differ.
    """

    rung: str
    images: dict[str, list[Example]]


class SizePoint(AccuracyTest):
    """The test of the traces when every image is stored at this shorter `side`."""

    side: int


class Phrase(TypedDict):
    """A phrase that fits one source better than the others.

    Attributes:
        phrase: Its words.
        source: The source that it fits.
        auroc: On the half of the images on which it was not chosen.
        p_value: On that half.
        z: Its z-score over both halves, by which the phrases are ordered.
        q_value: The lowest false discovery rate at which it holds.
        examples: The source's images that it fits best.
    """

    phrase: str
    source: str
    auroc: float
    p_value: float
    z: float
    q_value: float
    examples: list[Example]


class _WhenDescribed(TypedDict, total=False):
    phrases_tried: int


class Comparison(Judgement, _WhenDescribed):
    """The judgement of all the sources, and what lies behind it.

    Attributes:
        format_version: The version of this layout.
        verdict: The findings in words, with a paragraph on each line.
        sources: The names of the compared datasets.
        images: The number of images of each.
        groups: The number of independent pictures or patients among them all.
        look_alikes: Whether the groups also join images that only look alike.
        within_class: Whether each source was cut down to the same shares of the classes.
        labels: The link between source and label, or None without classes.
        skipped: For each source that has any, the files that could not be used, by reason.
        shared_images: How many images have a duplicate in another source.
        shared_patients: How many patients' ids are in several sources.
        synthetic: Whether any source's images are made up.
        has_patients: Whether any image is of a known patient.
        caveats: The counts in each source's manifest.
        chance: The accuracy of a guess.
        headline: The rung whose accuracy is quoted first.
        accuracy: That accuracy.
        detectable_accuracy: The accuracy that would be found four times in five.
        content_side: The side of the model's small view, or None without a model.
        pairs: The judgement of each pair, if there are more than two sources.
        triples: That of each triple.
        field: The field of the metadata that carries the difference, if one does.
        fields: The test of each field alone, if the metadata differs.
        properties: The properties that differ, the clearest first.
        typical: Each source's most typical images.
        layout_map: How far the sources differ in each cell of the frame, row by row.
        size_curve: Where history shows, the traces at common sizes, the largest first.
        short_side: The size of those that the verdict quotes.
        commands: The commands to run next.
        commands_note: What they do.
        model: The pretrained model, or None if it could not be downloaded.
        phrases: The phrases that hold, the clearest first, or None if none were tried.
        phrases_tried: Their number. The key is there only if some were.
        missing: Why the "model" or the "phrases" could not be run, in words.
        out: The folder in which this was saved.
    """

    format_version: int
    verdict: str
    sources: list[str]
    images: dict[str, int]
    groups: int
    look_alikes: bool
    within_class: bool
    labels: Labels | None
    skipped: dict[str, dict[str, int]]
    shared_images: int
    shared_patients: int
    synthetic: bool
    has_patients: bool
    caveats: dict[str, dict[str, int]]
    chance: float
    headline: str
    accuracy: float
    detectable_accuracy: float
    content_side: int | None
    pairs: list[Subset]
    triples: list[Subset]
    field: str | None
    fields: dict[str, AccuracyTest]
    properties: list[TellingProperty]
    typical: Typical
    layout_map: list[list[float]]
    size_curve: list[SizePoint]
    short_side: int | None
    commands: list[str]
    commands_note: str | None
    model: str | None
    phrases: list[Phrase] | None
    missing: dict[str, str]
    out: str


def upgraded(stored: dict[str, Any]) -> Comparison:
    """Return a comparison that any release stored, in today's layout."""
    if stored["format_version"] == 1:
        lacking = {"look_alikes": False, "within_class": False, "labels": None, "p_value": None}
        stored = {**lacking, "skipped": {}, "caveats": {}, "layout_map": [], **stored}
        stored["has_patients"] = bool(stored["shared_patients"])
        for subset in [*stored["pairs"], *stored["triples"]]:
            subset["p_value"] = None
        stored["format_version"] = 2
    return cast(Comparison, stored)
