"""What compare.json holds, and `compare` returns."""

from typing import Literal, NotRequired, TypedDict

from ...stats.outcomes import AccuracyTest

Cause = Literal["history", "content"]
"""How the files were made, or what the images show."""


class RungScores(AccuracyTest):
    """A rung's test. `adjusted_p_value` allows for the other rungs, by Holm's method."""

    adjusted_p_value: float


class Judgement(TypedDict):
    """Whether some sources differ, and why.

    Attributes:
        cause: What they differ in.
        evidence: For each cause, the names of the tests that show it.
        rungs: The scores of each rung that was run, by name.
    """

    cause: Literal["none", "history", "content", "both"]
    evidence: dict[Cause, list[str]]
    rungs: dict[str, RungScores]


class Subset(Judgement):
    """The judgement of a pair or a triple of the `sources`."""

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


class Example(TypedDict):
    """An image's path within its dataset, and the number of its copy in compare-pictures.zip."""

    key: str
    picture: int


class Typical(TypedDict, total=False):
    """Each source's `images` that a `rung` names most surely. It is empty if they do not differ."""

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
        shared_images: How many images have a duplicate in another source.
        shared_patients: How many patients' ids are in several sources.
        synthetic: Whether any source's images are made up.
        caveats: The counts in each source's manifest. Older comparisons lack this.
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
        size_curve: Where history shows, the traces at common sizes, the largest first.
        short_side: The size that was chosen from that curve.
        commands: The commands that store the sources at that size, if it would help.
        commands_note: What to know before running them.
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
    shared_images: int
    shared_patients: int
    synthetic: bool
    caveats: NotRequired[dict[str, dict[str, int]]]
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
    size_curve: list[SizePoint]
    short_side: int | None
    commands: list[str]
    commands_note: str | None
    model: str | None
    phrases: list[Phrase] | None
    missing: dict[str, str]
    out: str
