"""An audit's findings in plain words."""

from collections.abc import Iterator

from ...runs.patient_overlap import describe_overlap
from ...stats.significance import LEVEL
from ..labels.wording import on_labels
from ..metadata import FIELD_NAMES, IMAGES_COMPARED, SURE_LEVEL
from ..related.groups import FEWEST_GROUPS
from ..verdict import SLIGHT_LEAD, UNREAD, Verdict, in_words, on_skipped, with_interval
from .result import Audit, Leaks

LEAKS = "Leaks"
LABELS = "Source and label"
METADATA = "Metadata"


def findings(audit: Audit) -> dict[str, Verdict]:
    """Return each part of what an audit has found, by its heading. The gravest is the first."""
    labels = audit["labels"]
    parts = {LEAKS: _on_leaks(audit)}
    if len(audit["sources"]) > 1:
        parts |= {LABELS: on_labels(labels, audit["has_patients"])} if labels else {}
        parts[METADATA] = _on_metadata(audit)
    leaks = audit["leaks"]
    if leaks and (any(leaks["images"].values()) or not audit["written"] or METADATA not in parts):
        first = LEAKS
    else:
        first = LABELS if labels and labels["linked"] else METADATA
    return {first: parts[first]} | parts


def verdict(audit: Audit) -> Verdict:
    """Return all that an audit has found, in one text."""
    main, *others = findings(audit).values()
    synthetic = ["The images are synthetic."] if audit["synthetic"] else []
    rest = [line for part in others for line in part.lines]
    return Verdict(main.answer, main.grounds, [*main.after, *rest, *synthetic])


def _on_leaks(audit: Audit) -> Verdict:
    leaks = audit["leaks"]
    after = [*map(describe_overlap, audit["patient_overlap"]), *on_skipped(audit["skipped"])]
    if not leaks:
        return Verdict(
            _on_duplicates(audit) or "No exact or near duplicates were found.", "", after
        )
    after = [*filter(None, [_on_duplicates(audit)]), *after]
    if leaks["same_path"]:
        after.append(
            f"drop.txt leaves out {leaks['same_path']:,} of the leaks, which are the very files of "
            "an earlier dataset. Take them off the later one's list."
        )
    if any("duplicate" in reasons for reasons in audit["skipped"].values()):
        after.append(
            "A written source holds equal files once. To find them all among its originals, audit "
            "their path."
        )
    search = _on_the_search(leaks, sum(audit["images"].values()))
    counts = [
        f"{count:,} of the {audit['images'][name]:,} images of {name}"
        for name, count in leaks["images"].items()
        if count
    ]
    part = "source or split" if audit["written"] else "dataset"
    if not counts:
        return Verdict(f"No leak was found: no picture is in more than one {part}.", search, after)
    earlier = f"an earlier {part}"
    if len(audit["sources"]) == 2 and not audit["written"]:
        earlier = audit["sources"][0]
    return Verdict(
        f"Leaks were found: {in_words(counts)} have a copy in {earlier}.",
        f"drop.txt lists them, and duplicates.csv has every pair. {search}",
        after,
    )


def why_not_whole(audit: Audit) -> str | None:
    """Return why the search for leaks could not run as far as it was asked to, or None."""
    leaks = audit["leaks"]
    assert leaks  # which only an older audit lacks
    if leaks["missing"]:
        return "The model could not run"
    if 0 < leaks["searched"] < sum(audit["images"].values()):
        return "Only some of the images were aligned, which a larger --n mends"
    if any(reasons.keys() & UNREAD for reasons in audit["skipped"].values()):
        return "Some files that may hold images could not be read"
    return None


def _on_the_search(leaks: Leaks, total: int) -> str:
    edits = "cropped, mirrored or captioned"
    if not leaks["searched"]:
        text = f"Only the hash was compared, so copies that were {edits} were not looked for."
        return f"{text} {leaks['missing'] or ''}".rstrip()
    if leaks["searched"] < total:
        return (
            f"Copies that were {edits} were looked for among only {leaks['searched']:,} of the "
            f"{total:,} images. Raise --n to search more."
        )
    return f"The search covers copies that were compressed, resized, stamped, {edits}."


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
    accuracy = with_interval(audit["metadata_accuracy"], audit["metadata_ci95"], p_value)
    if audit["metadata_method"] == "cross_validation":
        accuracy += f" on {_images_tested(audit)}"
    if not audit["metadata_separates"]:
        return _on_no_sure_difference(audit, f"{accuracy}, where chance is {chance:.1%}")
    is_slight = audit["metadata_accuracy"] - chance < SLIGHT_LEAD * (1 - chance)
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
        "`dsb compare` tells how much of this shows in the "
        "pixels and whether the content differs too."
    )
    return Verdict(
        answer, grounds, [_on_matching(audit), next_step] if audit["written"] else [next_step]
    )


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
            f"{clear_fields}`dsb compare` tests whether the pixels differ.{more}",
        )
    return Verdict(
        f"Metadata does not tell these sources apart: {finding}",
        "If a network does much better, it is using something else, such as content, colour or "
        "earlier processing that the files do not record. "
        f"`dsb compare` tests for those.{more}",
    )


def _on_clear_fields(audit: Audit) -> Iterator[str]:
    """Name each field that is clear alone, since the others' noise can hide it in the whole."""
    for name, scores in audit["fields"].items():
        p_value = scores["p_value"]
        if p_value is not None and p_value * len(audit["fields"]) <= SURE_LEVEL:
            figures = with_interval(scores["accuracy"], scores["ci95"], p_value)
            yield f"The {FIELD_NAMES[name]} alone gives {figures}. "


def images_to_compare(audit: Audit) -> int | None:
    """Return compare's --n where a faint difference needs the audit's own images, or else None."""
    accuracy, p_value = audit["metadata_accuracy"], audit["metadata_p_value"]
    if accuracy is None or p_value is None or p_value > LEVEL:
        return None
    is_faint = not audit["metadata_separates"] or accuracy - audit["chance"] < SLIGHT_LEAD * (
        1 - audit["chance"]
    )
    most = max(audit["metadata_images"].values())
    return most if is_faint and most > IMAGES_COMPARED else None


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
    figures = with_interval(accuracy, matched["metadata_ci95"], matched["metadata_p_value"])
    text += f" On those, metadata gives {figures}."
    if matched["metadata_separates"]:
        carrier = f", through the {FIELD_NAMES[matched['field']]}" if matched["field"] else ""
        text += (
            f" So matching does not remove the difference{carrier}, and a matched run that still "
            "scores well does not rule it out."
        )
    return text


def _on_duplicates(audit: Audit) -> str:
    counts = audit["duplicate_counts"]
    pairs = counts["exact"] + counts["near"]
    if not pairs:
        return ""
    text = (
        f"Pairs of images that are the same picture: {pairs:,}, of which {counts['exact']:,} are "
        "the same file."
    )
    if not audit["written"]:
        return (
            f"{text} {pairs - counts['across_sources']:,} lie within one dataset, and are no leak."
        )
    return (
        f"{text} {counts['across_sources']:,} lie in two sources, so that their label is "
        f"ambiguous, and {counts['across_splits']:,} in both training and validation. A run scores "
        "no image that its hash shows to be such a copy, and --data.drop_duplicates true takes "
        f"{counts['images_dropped']:,} of them out of training too."
    )
