"""The section of `dsb audit`: what the metadata and the source give away, and the duplicates."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...common.files import read_json
from ...common.workspace import view_name
from ...report.parts.cells import ReportTable, count_span, p_text, percent, percent_interval
from ...report.parts.section import Score, Section, SectionFile
from ...report.parts.table import Table
from .result import FORMAT_VERSION, Audit, Duplicate, FieldScores, Labels, upgraded

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot

_AXIS_LABELS = {
    "resolution": "shorter side, px",
    "aspect": "width / height",
    "quality": "JPEG quality (0: none)",
    "bytes_per_pixel": "bytes per pixel",
    "format": "format",
    "grey_levels": "grey level",
}
_MODEL = "a classifier of the metadata"
_SYNTHETIC = "The images are synthetic."
_METHODS = {
    "cross_validation": "The metadata's accuracies are cross-validated on {images} images a "
    "source, as in `dsb compare`. Each is in percent, and is the mean over the sources.",
    "validation_split": "This audit is from release 0.1.0, which scored the metadata on the "
    "validation images alone. Repeat it to get the test that `dsb compare` uses.",
}
_LOGARITHMIC = ("resolution", "aspect", "bytes_per_pixel")
_MAX_PAIRS_SHOWN = 20
_MAX_CLASSES_SHOWN = 20
_HISTOGRAM_HEIGHT = 0.85  # where the sources' baselines are 1 apart


def _make_section(audit: Audit, _folder: Path, show_samples: bool) -> Section:
    from .verdict import verdict  # which other reports need not wait for

    notes = list(audit["warnings"])
    caveats = [_SYNTHETIC] if audit["synthetic"] else []
    sample = f"n = {count_span(audit['images'].values())} images a source"
    tables = []
    overall = _overall_scores(audit)
    if overall:
        tested = count_span(audit["metadata_images"].values())
        caption = (
            f"Accuracy in percent with which {_MODEL} names an image's source, on n = {tested} "
            f"images a source. Chance is {percent(audit['chance'])}."
        )
        tables.append(Table(_score_table(audit, overall), "audit", caption, caveats))
        notes.append(_METHODS[audit["metadata_method"]].format(images=tested))
    labels = audit["labels"]
    if labels and len(labels["counts"]) > 1:
        caption = f"Each class's share of each source, on {sample}."
        tables.insert(0, Table(_class_table(labels), "audit-classes", caption, caveats))
        if len(labels["classes"]) > _MAX_CLASSES_SHOWN:
            notes.append("The table has the classes that differ most. audit.json has them all.")
    pairs = audit["duplicates"]
    if pairs and show_samples:
        shown = pairs[:_MAX_PAIRS_SHOWN]
        caption = (
            f"{len(shown)} of the {len(pairs):,} pairs of duplicates in audit.json, on {sample}."
        )
        tables.append(Table(_duplicate_table(shown), "audit-duplicates", caption, caveats))
    found = verdict(audit)
    return Section(
        f"Audit of {', '.join(view_name(name, audit['view']) for name in audit['sources'])}",
        found.paragraphs,
        tables,
        notes,
        lambda: [_plot(audit)],
        score=_score(audit, overall) if overall else None,
        answer=found.answer,
    )


def _overall_scores(audit: Audit) -> FieldScores | None:
    """Return the scores of all the fields together, if they were tested."""
    accuracy = audit["metadata_accuracy"]
    interval = audit["metadata_ci95"]
    per_source = audit["metadata_per_source"]
    if accuracy is None or interval is None or per_source is None:
        return None
    return FieldScores(
        accuracy=accuracy, ci95=interval, p_value=audit["metadata_p_value"], per_source=per_source
    )


def _score(audit: Audit, overall: FieldScores) -> Score:
    return Score(
        kind="audit",
        model=_MODEL,
        images={view_name(name, audit["view"]): n for name, n in audit["metadata_images"].items()},
        accuracy=overall["accuracy"],
        ci95=overall["ci95"],
        separates=audit["metadata_separates"],
        synthetic=audit["synthetic"],
    )


def _score_table(audit: Audit, overall: FieldScores) -> ReportTable:
    """Return the accuracy from all the metadata, and then from each field, the best first."""
    from ..metadata import FIELD_NAMES

    ranked = sorted(audit["fields"].items(), key=lambda item: -item[1]["accuracy"])
    p_column = [] if overall["p_value"] is None else ["p-value"]
    table = [["source named from", "accuracy", "95% interval", *p_column, *audit["sources"]]]
    for name, scores in [("all the metadata", overall), *ranked]:
        table.append(
            [
                FIELD_NAMES.get(name, name),
                percent(scores["accuracy"]),
                percent_interval(scores["ci95"]),
                *([] if scores["p_value"] is None else [p_text(scores["p_value"])]),
                *map(percent, scores["per_source"].values()),
            ]
        )
    return table


def _class_table(labels: Labels) -> ReportTable:
    """Return each class's share of each source, with the classes that differ most first."""
    counts = np.array(list(labels["counts"].values()))
    shares = counts / counts.sum(axis=1, keepdims=True)
    order = np.argsort(-np.ptp(shares, axis=0).round(9), kind="stable")
    table = [["class, in % (and images) of", *labels["counts"]]]
    for label in order[:_MAX_CLASSES_SHOWN]:
        pairs = zip(shares[:, label], counts[:, label], strict=True)
        cells = [f"{percent(share)} ({count:,})" for share, count in pairs]
        table.append([labels["classes"][label], *cells])
    return table


def _duplicate_table(pairs: list[list[Duplicate]]) -> ReportTable:
    table = [["an image", "its duplicate"]]
    for pair in pairs:
        table.append([f"{image['source']}, {image['split']}: {image['key']}" for image in pair])
    return table


def _plot(audit: Audit) -> "Plot":
    from ...report.parts.drawing import line_style, new_figure, plain_log_axis, shorten, to_plot

    names = audit["sources"]
    panel_height = 0.45 + 0.13 * max(len(names), 3)
    figure = new_figure(panel_height * len(_AXIS_LABELS) + 0.2)
    grid = figure.subplots(len(_AXIS_LABELS), 2, sharex="row", sharey=True)
    for (field, label), panels in zip(_AXIS_LABELS.items(), grid, strict=True):
        histogram = audit["histograms"][field]
        is_categorical = "labels" in histogram
        if is_categorical:
            edges = np.arange(len(histogram["labels"]) + 1) - 0.5
        else:
            edges = np.array(histogram["edges"])
        for axes, stage in zip(panels, (histogram["before"], histogram["after"]), strict=True):
            for number, counts in enumerate(stage):
                tops = -number + _HISTOGRAM_HEIGHT * np.array(counts) / max(*counts, 1)
                colour = line_style(number)["color"]
                axes.stairs(tops, edges, baseline=-number, fill=True, color=colour)
            if is_categorical:
                formats = histogram["labels"]
                axes.set_xticks(
                    range(len(formats)), formats, rotation=90 if len(formats) > 3 else 0
                )
            elif field in _LOGARITHMIC:
                plain_log_axis(axes)
            else:
                axes.locator_params("x", nbins=3)
            axes.set_xlabel(label)
            axes.grid(True, axis="y")
    grid[0, 0].set_yticks(-np.arange(len(names)), [shorten(name, 14) for name in names])
    figure.supylabel("images of each source")
    grid[0, 0].set(title="as found", ylim=(0.9 - len(names), 1))
    grid[0, 1].set_title("as stored")
    caption = "Each source before and after its preparation, with every histogram at full height"
    return to_plot(figure, "audit", caption)


class _AuditFile(SectionFile[Audit]):
    def load(self, folder: Path) -> Audit:
        """Return the audit in `folder`, whichever release stored it."""
        return upgraded(read_json(folder / self.name, self.format_version), str(folder))


AUDIT_FILE = _AuditFile("audit.json", _make_section, FORMAT_VERSION)
