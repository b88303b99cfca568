"""An audit's findings in plain words."""

from collections.abc import Iterator
from typing import Any

from ...common.workspace import view_name
from ...report.parts.cells import p_text
from ...runs.patient_overlap import describe_overlap
from ...selection.class_matching import listed
from ...stats.significance import LEVEL
from .section import FIELD_NAMES
from .shortcut import FEWEST_PATIENTS

_SLIGHT_LEAD = 0.2  # of the way from chance to 100%


def _with_interval(accuracy: float, interval: list[float]) -> str:
    return f"{accuracy:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def _on_metadata(audit: dict[str, Any]) -> Iterator[str]:
    chance = audit["chance"]
    field = audit["field"]
    accuracy = _with_interval(audit["metadata_accuracy"], audit["metadata_ci95"])
    if not audit["metadata_separates"]:
        yield (
            f"Metadata does not tell these sources apart: size, shape, format and compression "
            f"give {accuracy}, where chance is {chance:.1%}. If a network does much better, it is "
            "using something else, such as content, colour or earlier processing that the files "
            f"do not record. `{_compare_command(audit)}` tests for those."
        )
        return
    is_slight = audit["metadata_accuracy"] - chance < _SLIGHT_LEAD * (1 - chance)
    slightly = " a little" if is_slight else ""
    text = (
        f"Metadata alone tells these sources apart{slightly}: without seeing a pixel, a "
        f"classifier names the source with an accuracy of {accuracy}, where chance is "
        f"{chance:.1%}. "
    )
    if field:
        alone = audit["fields"][field]["accuracy"]
        text += f"The field that carries it is the {FIELD_NAMES[field]}, with {alone:.1%} alone. "
    else:
        text += "No one field carries it. "
    yield text + (
        "Resizing and compression leave traces in the pixels, so a network's accuracy may come "
        "from how the files were made and not from what they show."
    )
    yield _on_matching(audit)
    yield (
        f"`{_compare_command(audit)}` tells how much of this shows in the pixels and whether the "
        "content differs too. It also gives the dsb-write commands that store the sources alike."
    )


def _compare_command(audit: dict[str, Any]) -> str:
    return " ".join(["dsb compare", *(view_name(name, audit["view"]) for name in audit["sources"])])


def _on_matching(audit: dict[str, Any]) -> str:
    matched = audit["matched"]
    if not (matched["train"] and matched["val"]):
        return (
            "Too few images of these sources share a resolution and a JPEG quality to train on "
            f"matched subsets ({matched['train']:,} training and {matched['val']:,} validation "
            "images of each)."
        )
    text = (
        f"--data.match resolution,quality trains on subsets that are alike in both: "
        f"{matched['train']:,} training and {matched['val']:,} validation images of each source "
        "remain."
    )
    accuracy = matched["metadata_accuracy"]
    if accuracy is None:
        return f"{text} That is too few to learn from."
    text += f" On those, metadata gives {_with_interval(accuracy, matched['metadata_ci95'])}."
    if matched["metadata_ci95"][0] > audit["chance"]:
        carrier = f", through the {FIELD_NAMES[matched['field']]}" if matched["field"] else ""
        text += (
            f" So matching does not remove the difference{carrier}, and a matched run that still "
            "scores well does not rule it out."
        )
    return text


def _on_duplicates(counts: dict[str, int]) -> str:
    pairs = counts["exact"] + counts["near"]
    if not pairs:
        return "No exact or near duplicates were found."
    return (
        f"Pairs of images that are the same picture: {pairs:,}, of which {counts['exact']:,} are "
        f"the same file. {counts['across_sources']:,} lie in two sources, so that their label is "
        f"ambiguous, and {counts['across_splits']:,} in both training and validation, so that "
        "memory can answer for them. --data.drop_duplicates true leaves them out, which takes "
        f"{counts['images_dropped']:,} images."
    )


def _on_labels(labels: dict[str, Any]) -> Iterator[str]:
    """Say whether the source tells the label, and what was left out of that test."""
    if len(labels["counts"]) < 2:
        yield (
            f"Only {listed(list(labels['counts']))} has labels, so whether the source predicts "
            "the label was not tested. Write the others with --classes or --label-column."
        )
        return
    if labels["accuracy"] is None:
        yield (
            "Whether the source predicts the label was not tested. That takes two classes, from "
            f"two sources, with {FEWEST_PATIENTS} patients or unrelated images each."
        )
    else:
        yield _on_link(labels)
    remarks = []
    for source, counts in labels["counts"].items():
        absent = [name for name, count in zip(labels["classes"], counts, strict=True) if not count]
        if absent:
            remarks.append(f"{source} has no {listed(absent)}.")
    if remarks:
        remarks.append("Classes are matched by name, so give one class the same name everywhere.")
    if labels["too_rare"]:
        remarks.append(f"Left out as too rare: {listed(labels['too_rare'])}.")
    if labels["unlabelled"]:
        remarks.append(f"Left out for lack of labels: {listed(labels['unlabelled'])}.")
    if remarks:
        yield " ".join(remarks)


def _on_link(labels: dict[str, Any]) -> str:
    baseline = labels["baseline"]
    sample = f"{labels['images']:,} images"
    if labels["patients"] < labels["images"]:
        sample += f" of {labels['patients']:,} patients"
    figures = (
        "a guess from the source has a balanced accuracy of "
        f"{_with_interval(labels['accuracy'], labels['ci95'])}, where a guess without it has "
        f"{baseline:.1%} ({p_text(labels['p_value'], 'p ')}, on {sample})."
    )
    if not labels["linked"] and labels["p_value"] < LEVEL:
        return (
            f"The source may predict the label, but the sample is too small to be sure: {figures}"
        )
    if not labels["linked"]:
        return f"No link between the source and the label was found: {figures}"
    if labels["ceiling"] < 1:
        figures += f" With so few sources, the most that it could have is {labels['ceiling']:.1%}."
    is_slight = labels["accuracy"] - baseline < _SLIGHT_LEAD * (labels["ceiling"] - baseline)
    return (
        f"The source alone predicts the label{' a little' if is_slight else ''}: {figures} A "
        "model that is trained on these sources together can score by recognising the source, "
        "and then fail elsewhere. Give each source the same shares of the classes, and score the "
        "model on each source alone."
    )


def verdict(audit: dict[str, Any]) -> str:
    """Return what an audit has found, with one paragraph on each line."""
    paragraphs = ["The images are synthetic."] if audit["synthetic"] else []
    if audit["labels"]:
        paragraphs += _on_labels(audit["labels"])
    paragraphs += [*_on_metadata(audit), _on_duplicates(audit["duplicate_counts"])]
    paragraphs += map(describe_overlap, audit["patient_overlap"])
    return "\n".join(paragraphs)
