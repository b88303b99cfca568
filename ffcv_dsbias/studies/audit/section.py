"""The section of `dsb audit`: what the metadata and the source give away, and the duplicates."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...common.files import read_json
from ...common.workspace import view_name
from ...report.parts.cells import ReportTable, count_span, p_text, percent, percent_interval
from ...report.parts.section import Score, Section, SectionFile, Strip
from ...report.parts.table import Table
from ..pictures import load_pictures
from .result import FORMAT_VERSION, Audit, FieldScores, upgraded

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
_TITLES = {
    "resolution": "sizes",
    "aspect": "shapes",
    "quality": "JPEG qualities",
    "bytes_per_pixel": "bytes per pixel",
    "format": "formats",
    "grey_levels": "grey levels",
}
PICTURES = "audit-pictures.zip"
_MODEL = "a classifier of the metadata"
_SYNTHETIC = "The images are synthetic."
_METHODS = {
    "cross_validation": (
        "It is cross-validated on n = {images} images a source, as in `dsb compare`."
    ),
    "validation_split": "This audit is from release 0.1.0, which scored the metadata on the "
    "validation images alone. Repeat it to get the test that `dsb compare` uses.",
}
_LOGARITHMIC = ("resolution", "aspect", "bytes_per_pixel")
_MAX_PAIRS_SHOWN = 20
_HISTOGRAM_HEIGHT = 0.85  # where the sources' baselines are 1 apart


def _make_section(audit: Audit, folder: Path, show_samples: bool) -> Section:
    from ..labels.wording import class_table  # which other reports need not wait for
    from .verdict import LABELS, LEAKS, METADATA, findings

    caveats = [_SYNTHETIC] if audit["synthetic"] else []
    found = findings(audit)
    parts = {heading: Section(heading, part.lines, answer="") for heading, part in found.items()}
    if audit["duplicates"] and show_samples:
        parts[LEAKS].long_tables.append(_duplicate_table(audit, caveats))
        if audit["leaks"]:
            pictures = load_pictures(folder / PICTURES, audit["leaks"]["examples"])
            parts[LEAKS].strips.append(Strip("Some of the pairs", pictures, in_pairs=True))
    labels = audit["labels"]
    if labels and len(labels["counts"]) > 1:
        parts[LABELS].tables.append(class_table(labels, "audit-classes", caveats))
    if show_samples and METADATA in parts:  # they hold the user's paths
        parts[METADATA].commands.extend(audit["commands"])
    overall = _overall_scores(audit)
    if overall:
        method = _METHODS[audit["metadata_method"]]
        caption = (
            f"Accuracy in percent with which {_MODEL} names an image's source, as the mean over "
            f"the sources, where chance is {percent(audit['chance'])}. "
            + method.format(images=count_span(audit["metadata_images"].values()))
        )
        lines = _score_table(audit, overall)
        parts[METADATA].tables.append(Table(lines, "audit", caption, caveats, heading="Each field"))
    # The warnings in an older audit may name files.
    warnings = audit["warnings"] if show_samples or audit["leaks"] else []
    files = Section("The files", notes=warnings, draw_plots=lambda: _plots(audit), answer="")
    heading, main = next(iter(found.items()))
    parts[heading].paragraphs[:] = main.paragraphs
    return Section(
        f"Audit of {', '.join(view_name(name, audit['view']) for name in audit['sources'])}",
        caveats,
        parts=[*parts.values(), files],
        score=_score(audit, overall) if overall else None,
        answer=main.answer,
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


def _duplicate_table(audit: Audit, caveats: list[str]) -> Table:
    lines = [["an image", "its duplicate"]]
    for pair in audit["duplicates"]:
        splits = [f", {image['split']}" if audit["written"] else "" for image in pair]
        lines.append(
            [
                f"{one['source']}{split}: {one['key']}"
                for one, split in zip(pair, splits, strict=True)
            ]
        )
    if audit["likenesses"]:
        lines[0] += ["leak", "mirrored", "correlation", "overlap"]
    for line, facts in zip(lines[1:], audit["likenesses"], strict=False):
        line += ["yes" if fact else "no" for fact in (facts["leak"], facts["mirrored"])]
        line += ["" if x is None else f"{x:.2f}" for x in (facts["correlation"], facts["overlap"])]
    caption = (
        f"The {len(lines) - 1:,} pairs that join the duplicates among "
        f"{sum(audit['images'].values()):,} images, with the leaks first."
    )
    return Table(
        lines, "audit-duplicates", caption, caveats, heading="The pairs", shown=_MAX_PAIRS_SHOWN
    )


def _plots(audit: Audit) -> list["Plot"]:
    return [_plot(audit, field, label) for field, label in _AXIS_LABELS.items()]


def _plot(audit: Audit, field: str, label: str) -> "Plot":
    from ...report.parts.drawing import line_style, new_figure, plain_log_axis, short_names, to_plot

    names = audit["sources"]
    figure = new_figure(0.75 + 0.15 * max(len(names), 3))
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    histogram = audit["histograms"][field]
    formats = histogram.get("labels")
    edges = np.arange(len(formats) + 1) - 0.5 if formats else np.array(histogram["edges"])
    stages = {"as found": histogram["before"], "as stored": histogram["after"]}
    for axes, (title, stage) in zip(panels, stages.items(), strict=True):
        for number, counts in enumerate(stage):
            tops = -number + _HISTOGRAM_HEIGHT * np.array(counts) / max(*counts, 1)
            axes.stairs(tops, edges, baseline=-number, fill=True, color=line_style(number)["color"])
        if formats:
            axes.set_xticks(range(len(formats)), formats, rotation=90 if len(formats) > 3 else 0)
        elif field in _LOGARITHMIC:
            plain_log_axis(axes)
        else:
            axes.locator_params("x", nbins=3)
        axes.set(xlabel=label, title=title, ylim=(0.9 - len(names), 1))
        axes.grid(True, axis="y")
    panels[0].set_yticks(-np.arange(len(names)), short_names(names, 14))
    panels[0].set_ylabel("images")
    return to_plot(figure, f"audit-{field}", f"Each source's {_TITLES[field]}")


class _AuditFile(SectionFile[Audit]):
    def load(self, folder: Path) -> Audit:
        """Return the audit in `folder`, whichever release stored it."""
        return upgraded(read_json(folder / self.name, self.format_version), str(folder))


AUDIT_FILE = _AuditFile("audit.json", _make_section, FORMAT_VERSION)
