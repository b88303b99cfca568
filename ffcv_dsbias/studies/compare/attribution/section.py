"""What attribution.json holds, and its section of a report."""

from pathlib import Path
from typing import TypedDict

from ....report.parts.cells import percent, percent_interval
from ....report.parts.section import Section, SectionFile, Strip
from ....report.parts.table import Table
from ...pictures import Example, load_pictures
from ...verdict import in_words, on_skipped

PICTURES = "attribution-pictures.zip"
UNLIKE = "unlike any"
_FILES_SHOWN = 20
_LOW_ACCURACY = 0.25  # as a share of the way from chance to 100%


class Share(TypedDict):
    """A source's part of the images that are like any source.

    Attributes:
        share: Its estimate, corrected for the classifier's errors.
        ci95: Its 95% interval.
        named: The number of images that were given this source's name.
    """

    share: float
    ci95: list[float]
    named: int


class Attributed(TypedDict):
    """One image of the pile.

    Attributes:
        file: Its whole path.
        key: Its path within the pile.
        source: Its likeliest source, or None if it is unlike any.
        probabilities: Of each source, given the pile's mixture.
    """

    file: str
    key: str
    source: str | None
    probabilities: dict[str, float]


class Attribution(TypedDict):
    """Where a pile of images came from.

    Attributes:
        pile: Its name.
        images: The number of its usable images.
        unlike_any: How many of them are unlike every source.
        mixture: Each source's share of the others. It is empty if there are none.
        accuracy: The classifier's, on the held-out images of the comparison.
        sources: The compared sources.
        has_patients: Whether the pile or those have patients.
        skipped: The files that could not be used, by the pile's name and their reason.
        files: Each image's result.
        examples: Some images of each source's name, and of those that are unlike any.
        out: The folder in which this was saved.
    """

    pile: str
    images: int
    unlike_any: int
    mixture: dict[str, Share]
    accuracy: float
    sources: list[str]
    has_patients: bool
    skipped: dict[str, dict[str, int]]
    files: list[Attributed]
    examples: dict[str, list[Example]]
    out: str


def _answer(found: Attribution) -> str:
    images = f"{found['images']:,} images of {found['pile']}"
    unlike = found["unlike_any"]
    if 2 * unlike > found["images"]:
        return f"Of the {images}, {unlike:,} are unlike any of {in_words(found['sources'])}."
    ranked = sorted(found["mixture"].items(), key=lambda item: -item[1]["share"])
    shares = in_words([f"{part['share']:.0%} {name}" for name, part in ranked])
    if not unlike:
        return f"The {images} are about {shares}."
    return (
        f"Of the {images}, the {found['images'] - unlike:,} that are like a source are about "
        f"{shares}."
    )


def _paragraphs(found: Attribution) -> list[str]:
    chance = 1 / len(found["sources"])
    text = (
        f"The classifier names {found['accuracy']:.1%} of the comparison's held-out images "
        "rightly, "
        "and the shares are corrected for its errors. About one image in fifty of a known source "
        "is taken to be unlike any. An unknown source that resembles a known one is taken for it."
    )
    if found["accuracy"] - chance < _LOW_ACCURACY * (1 - chance):
        text += " These sources can hardly be told apart, so heed the intervals."
    return [text, *on_skipped(found["skipped"])]


def _make_section(found: Attribution, folder: Path, show_samples: bool) -> Section:
    lines = [["source", "share", "95% interval", "images named"]]
    for name, part in found["mixture"].items():
        lines.append(
            [name, percent(part["share"]), percent_interval(part["ci95"]), f"{part['named']:,}"]
        )
    lines.append([UNLIKE, "", "", f"{found['unlike_any']:,}"])
    known = found["images"] - found["unlike_any"]
    caption = (
        f"Each source's share in percent of the n = {known:,} images that are like any source."
    )
    section = Section(
        f"Sources of {found['pile']}",
        _paragraphs(found),
        [Table(lines, "mixture", caption, heading="The mixture")],
        answer=_answer(found),
    )
    if show_samples:
        lines = [["file", "source", *found["sources"]]]
        for file in found["files"]:
            shares = map(percent, file["probabilities"].values())
            lines.append([file["key"], file["source"] or UNLIKE, *shares])
        caption = "Each file's source, and its probabilities in percent."
        section.long_tables.append(
            Table(lines, "files", caption, heading="Each file", shown=_FILES_SHOWN)
        )
        for name, examples in found["examples"].items():
            title = "Unlike any source" if name == UNLIKE else f"Most surely of {name}"
            section.strips.append(Strip(title, load_pictures(folder / PICTURES, examples)))
    return section


ATTRIBUTION_FILE = SectionFile("attribution.json", _make_section)
