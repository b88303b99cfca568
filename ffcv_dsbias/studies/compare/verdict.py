"""A comparison's findings in plain words."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...report.parts.cells import p_text
from ...stats.significance import LEVEL
from ..audit.section import FIELD_NAMES
from .section import RUNG_NAMES

_CAUSES = {
    "history": "in how their files were made",
    "content": "in what they show, and no clear difference shows in how their files were made",
    "both": "both in what they show and in how their files were made",
}
_MOST_NAMED = 3
Comparison = dict[str, Any]


def verdict(comparison: Comparison) -> str:
    """Return what a comparison has found, with one paragraph on each line and the answer first."""
    if comparison["cause"] == "none":
        paragraphs = [_on_no_difference(comparison), _on_what_could_be_missed(comparison)]
    else:
        paragraphs = [_on_the_difference(comparison), *_on_the_causes(comparison)]
    paragraphs += _on_phrases(comparison)
    paragraphs += comparison["missing"].values()
    paragraphs += _caveats(comparison)
    return "\n".join(paragraphs)


def _listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _headline(comparison: Comparison) -> str:
    rung = comparison["headline"]
    scores = comparison["rungs"][rung]
    low, high = scores["ci95"]
    return (
        f"From {RUNG_NAMES[rung]}, a classifier names an image's source with an accuracy of "
        f"{scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}, "
        f"{p_text(scores['p_value'], 'p ')}), where chance is {comparison['chance']:.1%}."
    )


def _on_no_difference(comparison: Comparison) -> str:
    return (
        f"No difference was found between {_listed(comparison['sources'])}. "
        f"{_headline(comparison)} No classifier beats chance by more than luck would allow."
    )


def _on_what_could_be_missed(comparison: Comparison) -> str:
    accuracy = comparison["detectable_accuracy"]
    count = sum(comparison["images"].values())
    if accuracy == 1:
        return f"But these {count:,} images are too few to tell: any difference could be missed."
    text = (
        f"With these {count:,} images, a difference that gives less "
        f"than {accuracy:.0%} accuracy could have been missed. A larger one is found four times "
        "in five, if these classifiers can see it."
    )
    if len(comparison["sources"]) == 2:
        text += (
            f" That is as if {2 * accuracy - 1:.0%} of one source's images were plainly unlike "
            "all the others."
        )
    return f"{text} More images would lower that limit."


def _on_the_difference(comparison: Comparison) -> str:
    names = _listed(comparison["sources"])
    cause = comparison["cause"]
    if any(comparison["evidence"].values()):
        text = f"{names} differ {_CAUSES[cause]}"
        if cause == "history" and "content" in comparison["rungs"]:
            text += ", and no clear difference shows in their content"
        text += "."
    else:
        likeliest = "how their files were made" if cause == "history" else "what they show"
        text = f"{names} differ. The cause is not clear, but is more likely {likeliest}."
    text += f" {_headline(comparison)}"
    rungs = comparison["rungs"]
    if rungs[comparison["headline"]]["adjusted_p_value"] > LEVEL:
        best = min(rungs, key=lambda name: rungs[name]["p_value"])
        text += f" The difference shows in {RUNG_NAMES[best]}, with {rungs[best]['accuracy']:.1%}."
    return text


def _on_the_causes(comparison: Comparison) -> Iterator[str]:
    if comparison["cause"] in ("history", "both"):
        yield " ".join(_on_history(comparison))
    elif comparison["field"]:
        yield _on_the_field(comparison)
    if "content" in comparison["rungs"]:
        yield " ".join(_on_content(comparison))
    if comparison["properties"]:
        remarks = [
            f"{item['property']} ({item['source']} is {item['words']})"
            for item in comparison["properties"][:_MOST_NAMED]
        ]
        yield f"Appearance: they differ most in {_listed(remarks)}."


def _on_the_field(comparison: Comparison) -> str:
    field = comparison["field"]
    accuracy = comparison["fields"][field]["accuracy"]
    return f"In the metadata, the {FIELD_NAMES[field]} tells most, with {accuracy:.1%} alone."


def _on_history(comparison: Comparison) -> Iterator[str]:
    traces = comparison["rungs"]["traces"]
    side = comparison["short_side"]
    at_side = next(point for point in comparison["size_curve"] if point["side"] == side)
    if traces["adjusted_p_value"] > LEVEL:
        yield (
            "History: the stored pixels show no trace of it, though a network may find one. The "
            "metadata describes the originals, so no way of storing them changes it."
        )
    else:
        yield (
            f"History: traces of resizing and compression in the stored pixels give "
            f"{traces['accuracy']:.1%}, and {at_side['accuracy']:.1%} once every image is stored "
            f"at {side} px."
        )
        if not comparison["commands"]:
            yield "So storing the sources at one size would not remove it."
    if comparison["field"]:
        yield _on_the_field(comparison)


def _on_content(comparison: Comparison) -> Iterator[str]:
    accuracy = comparison["rungs"]["content"]["accuracy"]
    yield (
        f"Content: at {comparison['content_side']} px, which hides most of a file's history, a "
        f"pretrained model's features give {accuracy:.1%}."
    )
    if comparison["cause"] == "both" and comparison["size_curve"][-1]["ci95"][0] > accuracy:
        yield (
            "The traces tell more than that even in so small a view. So what counts as content "
            "here may be history too, as when thumbnails have been enlarged."
        )


def _on_phrases(comparison: Comparison) -> Iterator[str]:
    phrases = comparison["phrases"]
    if phrases is None:
        return
    if not phrases:
        yield f"In words: none of {comparison['phrases_tried']:,} phrases fits one source better."
        return
    remarks = []
    for name in comparison["sources"]:
        quoted = [f'"{item["phrase"]}"' for item in phrases if item["source"] == name]
        if quoted:
            remarks.append(f"{name} has more of {_listed(quoted[:_MOST_NAMED])}.")
    if comparison["cause"] == "none":
        remarks.append("A phrase can find a small subject that the classifiers miss.")
    yield f"In words: {' '.join(remarks)}"


def _caveats(comparison: Comparison) -> Iterator[str]:
    if comparison["shared_images"]:
        yield (
            f"{comparison['shared_images']:,} of the images have a duplicate in another source. "
            "Duplicates are always scored together, so memory cannot answer for them."
        )
    if comparison["shared_patients"]:
        yield (
            f"Patient ids that are in more than one source: {comparison['shared_patients']:,}. "
            "Each is taken for one patient, which makes the tests more cautious if it is not."
        )
    if comparison["synthetic"]:
        yield "The images are synthetic."
    yield "Every accuracy is a lower bound: a better classifier or more images may find more."
