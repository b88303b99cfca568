"""An audit's findings in plain words."""

from collections.abc import Iterator

from ...common.workspace import view_name
from ...report.parts.cells import p_text
from ...runs.patient_overlap import describe_overlap
from ...selection.class_matching import listed
from ...stats.significance import LEVEL
from ..compare.rungs.table import SURE_LEVEL
from ..groups import FEWEST_GROUPS
from ..metadata import FIELD_NAMES, IMAGES_COMPARED
from ..verdict import Verdict
from .result import Audit, DuplicateCounts, Labels
from .shortcut import FEWEST_PATIENTS

_SLIGHT_LEAD = 0.2  # of the way from chance to 100%


def verdict(audit: Audit) -> Verdict:
    """Return what an audit has found. A link to the label is the answer, or else the metadata."""
    labels = audit["labels"]
    opening = ["The images are synthetic."] if audit["synthetic"] else []
    on_labels = _on_labels(labels) if labels else None
    on_metadata = _on_metadata(audit)
    closing = [_on_duplicates(audit["duplicate_counts"])]
    closing += map(describe_overlap, audit["patient_overlap"])
    if on_labels and labels and labels["linked"]:
        main = on_labels
        closing = [*on_metadata.lines, *closing]
    else:
        main = on_metadata
        opening += on_labels.lines if on_labels else []
    return Verdict(main.answer, main.grounds, [*main.after, *closing], opening)


def _with_interval(accuracy: float, interval: list[float], p_value: float | None = None) -> str:
    tested = "" if p_value is None else f", {p_text(p_value, 'p ')}"
    return f"{accuracy:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%}{tested})"


def _on_metadata(audit: Audit) -> Verdict:
    chance = audit["chance"]
    field = audit["field"]
    p_value = audit["metadata_p_value"]
    if audit["metadata_accuracy"] is None or audit["metadata_ci95"] is None:
        is_capped = min(audit["metadata_images"].values()) < min(audit["images"].values())
        return Verdict(
            "Whether metadata tells these sources apart was not tested: they have too few "
            "independent images.",
            f"A test takes at least {FEWEST_GROUPS} different pictures or patients of each, and "
            "equal patient ids in two sources count as one patient. "
            + ("Raise --n." if is_capped else "Write larger sources."),
        )
    accuracy = _with_interval(audit["metadata_accuracy"], audit["metadata_ci95"], p_value)
    if audit["metadata_method"] == "cross_validation":
        accuracy += f" on {_images_tested(audit)}"
    if not audit["metadata_separates"]:
        return _on_no_sure_difference(audit, f"{accuracy}, where chance is {chance:.1%}")
    is_slight = audit["metadata_accuracy"] - chance < _SLIGHT_LEAD * (1 - chance)
    slightly = " a little" if is_slight else ""
    answer = (
        f"Metadata alone tells these sources apart{slightly}: without seeing a pixel, a "
        f"classifier names the source with an accuracy of {accuracy}, where chance is {chance:.1%}."
    )
    carrier = "No one field carries it."
    if field:
        alone = audit["fields"][field]["accuracy"]
        carrier = f"The field that carries it is the {FIELD_NAMES[field]}, with {alone:.1%} alone."
    grounds = (
        f"{carrier} Resizing and compression leave traces in the pixels, so a network's accuracy "
        "may come from how the files were made and not from what they show."
    )
    next_step = (
        f"`{_compare_command(audit, is_faint=is_slight)}` tells how much of this shows in the "
        "pixels and whether the content differs too. It also gives the dsb-write commands that "
        "store the sources alike."
    )
    return Verdict(answer, grounds, [_on_matching(audit), next_step])


def _images_tested(audit: Audit) -> str:
    tested = sum(audit["metadata_images"].values())
    total = sum(audit["images"].values())
    return f"all {total:,} images" if tested == total else f"{tested:,} of the {total:,} images"


def _on_no_sure_difference(audit: Audit, figures: str) -> Verdict:
    finding = f"size, shape, format and compression give {figures}."
    is_capped = audit["metadata_images"] != audit["images"]
    more = " Raise --n to find a fainter difference in the metadata." if is_capped else ""
    p_value = audit["metadata_p_value"]
    clear_fields = "".join(_on_clear_fields(audit))
    if clear_fields or (p_value is not None and p_value <= LEVEL):
        return Verdict(
            "Metadata may tell these sources apart, but the sample is too small to be sure: "
            f"{finding}",
            f"{clear_fields}`{_compare_command(audit, is_faint=True)}` weighs this together with "
            f"what the pixels show.{more}",
        )
    return Verdict(
        f"Metadata does not tell these sources apart: {finding}",
        "If a network does much better, it is using something else, such as content, colour or "
        "earlier processing that the files do not record. "
        f"`{_compare_command(audit, is_faint=False)}` tests for those.{more}",
    )


def _on_clear_fields(audit: Audit) -> Iterator[str]:
    """Name each field that is clear alone, since the others' noise can hide it in the whole."""
    for name, scores in audit["fields"].items():
        p_value = scores["p_value"]
        if p_value is not None and p_value * len(audit["fields"]) <= SURE_LEVEL:
            figures = _with_interval(scores["accuracy"], scores["ci95"], p_value)
            yield f"The {FIELD_NAMES[name]} alone gives {figures}. "


def _compare_command(audit: Audit, is_faint: bool) -> str:
    """Return the command for these sources. A faint difference needs the audit's own images."""
    words = ["dsb compare", *(view_name(name, audit["view"]) for name in audit["sources"])]
    most = max(audit["metadata_images"].values())
    by_default = min(max(audit["images"].values()), IMAGES_COMPARED)
    if is_faint and audit["metadata_method"] == "cross_validation" and most != by_default:
        words.append(f"--n {most}")
    return " ".join(words)


def _on_matching(audit: Audit) -> str:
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
    if accuracy is None or not matched["metadata_ci95"]:
        return f"{text} That is too few to learn from."
    figures = _with_interval(accuracy, matched["metadata_ci95"], matched["metadata_p_value"])
    text += f" On those, metadata gives {figures}."
    if matched["metadata_separates"]:
        carrier = f", through the {FIELD_NAMES[matched['field']]}" if matched["field"] else ""
        text += (
            f" So matching does not remove the difference{carrier}, and a matched run that still "
            "scores well does not rule it out."
        )
    return text


def _on_duplicates(counts: DuplicateCounts) -> str:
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


def _on_labels(labels: Labels) -> Verdict:
    """Say whether the source tells the label, and what was left out of that test."""
    if len(labels["counts"]) < 2:
        return Verdict(
            f"Only {listed(list(labels['counts']))} has labels, so whether the source predicts "
            "the label was not tested.",
            "Write the others with --classes or --label-column.",
        )
    return Verdict(*_on_link(labels), list(_on_what_was_left_out(labels)))


def _on_what_was_left_out(labels: Labels) -> Iterator[str]:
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


def _on_link(labels: Labels) -> tuple[str, str]:
    """Return the answer to whether the source tells the label, and the rest of its paragraph."""
    accuracy = labels["accuracy"]
    interval = labels["ci95"]
    p_value = labels["p_value"]
    baseline = labels["baseline"]
    ceiling = labels["ceiling"]
    if accuracy is None or p_value is None or not (interval and baseline and ceiling):
        return (
            "Whether the source predicts the label was not tested.",
            f"That takes two classes, from two sources, with {FEWEST_PATIENTS} patients or "
            "unrelated images each.",
        )
    sample = f"{labels['images']:,} images"
    if labels["patients"] < labels["images"]:
        sample += f" of {labels['patients']:,} patients"
    figures = (
        "a guess from the source has a balanced accuracy of "
        f"{_with_interval(accuracy, interval)}, where a guess without it has "
        f"{baseline:.1%} ({p_text(p_value, 'p ')}, on {sample})."
    )
    if not labels["linked"] and p_value < LEVEL:
        doubt = "The source may predict the label, but the sample is too small to be sure"
        return f"{doubt}: {figures}", ""
    if not labels["linked"]:
        return f"No link between the source and the label was found: {figures}", ""
    grounds = (
        "A model that is trained on these sources together can score by recognising the source, "
        "and then fail elsewhere. Give each source the same shares of the classes, and score the "
        "model on each source alone."
    )
    if ceiling < 1:
        grounds = f"With so few sources, the most that it could have is {ceiling:.1%}. {grounds}"
    slightly = " a little" if accuracy - baseline < _SLIGHT_LEAD * (ceiling - baseline) else ""
    return f"The source alone predicts the label{slightly}: {figures}", grounds
