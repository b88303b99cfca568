"""The link between source and label, in words and as a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...common.errors import listed
from ...report.parts.cells import count_span, p_text, percent
from ...report.parts.table import Table
from ...stats.significance import LEVEL
from ..verdict import SLIGHT_LEAD, Verdict, with_interval
from .link import FEWEST_PATIENTS
from .result import Labels

_CLASSES_SHOWN = 20


def class_table(labels: Labels, name: str, caveats: Sequence[str]) -> Table:
    """Return each class's share of each source, with the classes that differ most first."""
    counts = np.array(list(labels["counts"].values()))
    shares = counts / counts.sum(axis=1, keepdims=True)
    order = np.argsort(-np.ptp(shares, axis=0).round(9), kind="stable")
    lines = [["class, in % (and images) of", *labels["counts"]]]
    for label in order:
        pairs = zip(shares[:, label], counts[:, label], strict=True)
        cells = [f"{percent(share)} ({count:,})" for share, count in pairs]
        lines.append([labels["classes"][label], *cells])
    caption = (
        f"Each class's share of each source, on n = {count_span(counts.sum(axis=1))} images a "
        "source."
    )
    return Table(lines, name, caption, caveats, heading="The classes", shown=_CLASSES_SHOWN)


def on_labels(labels: Labels, has_patients: bool) -> Verdict:
    """Say whether the source tells the label, and what was left out of that test."""
    if len(labels["counts"]) < 2:
        return Verdict(
            f"Only {listed(list(labels['counts']))} has labels, so whether the source predicts "
            "the label was not tested.",
            "Write the others with --classes or --label-column.",
        )
    return Verdict(*_on_link(labels, has_patients), list(_on_what_was_left_out(labels)))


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


def _on_link(labels: Labels, has_patients: bool) -> tuple[str, str]:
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
        sample += f" of {labels['patients']:,} {'patients' if has_patients else 'scenes'}"
    figures = (
        "a guess from the source has a balanced accuracy of "
        f"{with_interval(accuracy, interval)}, where a guess without it has "
        f"{baseline:.1%} ({p_text(p_value, 'p ')}, on {sample})."
    )
    if not labels["linked"] and p_value < LEVEL:
        doubt = "The source may predict the label, but the sample is too small to be sure"
        return f"{doubt}: {figures}", ""
    if not labels["linked"]:
        return f"No link between the source and the label was found: {figures}", ""
    grounds = (
        "A model that is trained on these sources together can score by recognising the source, "
        "and then fail elsewhere. `dsb repair` gives each source the same shares of the classes."
    )
    if ceiling < 1:
        grounds = f"With so few sources, the most that it could have is {ceiling:.1%}. {grounds}"
    slightly = " a little" if accuracy - baseline < SLIGHT_LEAD * (ceiling - baseline) else ""
    return f"The source alone predicts the label{slightly}: {figures}", grounds
