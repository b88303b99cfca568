"""A comparison's findings in plain words."""

from collections.abc import Iterator

from ...report.parts.cells import p_text
from ...stats.significance import LEVEL
from ..verdict import Verdict, in_words
from .result import Comparison
from .rungs.table import RUNGS

_CAUSES = {
    "history": "in how their files were made",
    "content": "in what they show, and no clear difference shows in how their files were made",
    "both": "both in what they show and in how their files were made",
}
_MOST_NAMED = 3


def verdict(comparison: Comparison) -> Verdict:
    """Return what a comparison has found."""
    if comparison["cause"] == "none":
        answer = f"No difference was found between {in_words(comparison['sources'])}."
        grounds = (
            f"{_headline(comparison)} No classifier beats chance by more than luck would allow."
        )
        paragraphs = [_on_what_could_be_missed(comparison)]
    else:
        answer = _on_the_difference(comparison)
        grounds = _on_its_size(comparison)
        paragraphs = list(_on_the_causes(comparison))
    paragraphs += _on_phrases(comparison)
    paragraphs += comparison["missing"].values()
    paragraphs += _caveats(comparison)
    return Verdict(answer, grounds, paragraphs)


def _headline(comparison: Comparison) -> str:
    rung = comparison["headline"]
    scores = comparison["rungs"][rung]
    low, high = scores["ci95"]
    return (
        f"From {RUNGS[rung].wording}, a classifier names an image's source with an accuracy of "
        f"{scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}, "
        f"{p_text(scores['p_value'], 'p ')}), where chance is {comparison['chance']:.1%}."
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
    names = in_words(comparison["sources"])
    cause = comparison["cause"]
    if not any(comparison["evidence"].values()):
        likeliest = "how their files were made" if cause == "history" else "what they show"
        return f"{names} differ. The cause is not clear, but is more likely {likeliest}."
    text = f"{names} differ {_CAUSES[cause]}"
    if cause == "history" and comparison["model"]:
        text += ", and no clear difference shows in their content"
    return f"{text}."


def _on_its_size(comparison: Comparison) -> str:
    text = _headline(comparison)
    rungs = comparison["rungs"]
    if rungs[comparison["headline"]]["adjusted_p_value"] > LEVEL:
        best = min(rungs, key=lambda name: rungs[name]["p_value"])
        accuracy = rungs[best]["accuracy"]
        text += f" The difference shows in {RUNGS[best].wording}, with {accuracy:.1%}."
    return text


def _on_the_causes(comparison: Comparison) -> Iterator[str]:
    for name in comparison["rungs"]:
        yield from RUNGS[name].remarks(comparison)
    if comparison["properties"]:
        remarks = [
            f"{item['property']} ({item['source']} is {item['words']})"
            for item in comparison["properties"][:_MOST_NAMED]
        ]
        yield f"Appearance: they differ most in {in_words(remarks)}."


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
            remarks.append(f"{name} has more of {in_words(quoted[:_MOST_NAMED])}.")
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
