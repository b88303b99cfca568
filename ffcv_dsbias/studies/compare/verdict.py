"""A comparison's findings in plain words."""

from collections.abc import Iterator

from ...report.parts.cells import p_text
from ...stats.significance import LEVEL
from ..labels.wording import on_labels
from ..verdict import Verdict, in_words, on_skipped, with_interval
from .result import SUBGROUP, Comparison, Subset
from .rungs.metadata import METADATA, on_the_field
from .rungs.table import RUNGS

_HISTORY = "in how their files were made"
_CAUSES = {
    "history": "{history}",
    "content": f"in what they show, and no clear difference shows {_HISTORY}",
    "both": "both in what they show and {history}",
}
_MOST_NAMED = 3


def verdict(comparison: Comparison) -> Verdict:
    """Return what a comparison has found."""
    if comparison["cause"] == "none":
        answer = f"No difference was found between {in_words(comparison['sources'])}"
        answer += " within their classes." if comparison["within_class"] else "."
        grounds = _headline(comparison)
        paragraphs = [*_on_metadata_alone(comparison), _on_what_could_be_missed(comparison)]
    else:
        answer = _on_the_difference(comparison)
        grounds = _on_its_size(comparison)
        paragraphs = [*_on_the_pairs(comparison), *_on_the_causes(comparison)]
    if comparison["labels"] and len(comparison["labels"]["counts"]) > 1:
        paragraphs += on_labels(comparison["labels"], comparison["has_patients"]).lines
    paragraphs += _on_phrases(comparison)
    paragraphs += comparison["missing"].values()
    paragraphs += _caveats(comparison)
    return Verdict(answer, grounds, paragraphs)


def _headline(comparison: Comparison) -> str:
    rung = comparison["headline"]
    scores = comparison["rungs"][rung]
    p_value = comparison["p_value"]
    accuracy = with_interval(
        scores["accuracy"], scores["ci95"], None if p_value else scores["p_value"]
    )
    text = (
        f"From {RUNGS[rung].wording}, a classifier names an image's source with an accuracy of "
        f"{accuracy}, where chance is {comparison['chance']:.1%}."
    )
    if p_value:
        count = comparison["groups"]
        units = "images"
        if count < sum(comparison["images"].values()):
            units = f"groups of {'similar' if comparison['look_alikes'] else 'related'} images"
        text += f" A permutation test on the {count:,} {units} gives {p_text(p_value, 'p ')}."
    return text


def _on_metadata_alone(comparison: Comparison) -> Iterator[str]:
    scores = comparison["rungs"][METADATA.name]
    if scores["adjusted_p_value"] <= LEVEL:
        text = (
            "The original files do differ in their size, format or quality, which gives "
            f"{scores['accuracy']:.1%}. That left no trace that was found in the stored pixels."
        )
        yield " ".join([text, *on_the_field(comparison)])


def _on_the_pairs(comparison: Comparison) -> Iterator[str]:
    def accuracy(pair: Subset) -> float:
        return pair["rungs"][comparison["headline"]]["accuracy"]

    def described(pair: Subset) -> str:
        alike = ", and no difference was found" if pair["cause"] == "none" else ""
        return f"{in_words(pair['sources'])} ({accuracy(pair):.1%}{alike})"

    if pairs := sorted(comparison["pairs"], key=accuracy):
        yield (
            f"The most alike pair is {described(pairs[0])}, and the least alike is "
            f"{described(pairs[-1])}, where chance is 50.0%."
        )


def _on_what_could_be_missed(comparison: Comparison) -> str:
    accuracy = comparison["detectable_accuracy"]
    count = sum(comparison["images"].values())
    if accuracy == 1:
        return f"But these {count:,} images are too few to tell: any difference could be missed."
    return (
        f"With these {count:,} images, a difference that gives less than {accuracy:.0%} accuracy "
        "could have been missed. A larger one is found four times in five, if these classifiers "
        "can see it. More images would lower that limit."
    )


def _on_the_difference(comparison: Comparison) -> str:
    names = in_words(comparison["sources"])
    cause = comparison["cause"]
    if comparison["within_class"]:
        names = f"Within their classes, {names}"
    # Only the metadata can tell history from a texture that is too fine for the small view.
    is_recorded = any(not test.startswith("traces") for test in comparison["evidence"]["history"])
    history = _HISTORY if is_recorded else f"{_HISTORY} or in fine texture"
    if not any(comparison["evidence"].values()):
        likeliest = history if cause == "history" else "in what they show"
        return f"{names} differ. The cause is not clear, but is more likely {likeliest}."
    text = f"{names} differ {_CAUSES[cause].format(history=history)}"
    if cause == "history" and comparison["model"]:
        text += ", and no clear difference shows in their content"
    return f"{text}."


def _on_its_size(comparison: Comparison) -> str:
    text = _headline(comparison)
    rungs = comparison["rungs"]
    typical = comparison["typical"]
    if typical["rung"] == SUBGROUP:
        (source,) = typical["images"]
        text += (
            f" The clearest sign is a small set of similar images in {source} that the others "
            "lack, which moves an accuracy little. The report shows them."
        )
    elif rungs[comparison["headline"]]["p_value"] > LEVEL:
        text += (
            f" The difference is too slight or too rare for that accuracy to show. It lies in "
            f"{RUNGS[typical['rung']].wording}."
        )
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
    yield from on_skipped(comparison["skipped"])
    if comparison["look_alikes"] and comparison["cause"] == "none":
        yield (
            "Many images have a look-alike in their own source, as one patient's films or one "
            "slide's tiles do, so each such set was counted once. If you know the patients, write "
            "the sources with --table. If the images are surely independent, give --independent."
        )
    if comparison["shared_images"]:
        yield (
            f"{comparison['shared_images']:,} of the images have a duplicate in another source, or "
            "another view of their scene. They are tested as pairs, which finds a small edit, and "
            "are scored together, so that memory cannot answer for them."
        )
    if comparison["shared_patients"]:
        yield (
            f"Patient ids that are in more than one source: {comparison['shared_patients']:,}. "
            "Each is taken for one patient."
        )
    if comparison["synthetic"]:
        yield "The images are synthetic."
    yield "Every accuracy is a lower bound: a better classifier or more images may find more."
