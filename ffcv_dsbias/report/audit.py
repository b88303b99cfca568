"""An audit's part of a report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..workspace import view_name
from .section import Findings, Section
from .tables import percent

if TYPE_CHECKING:
    from .figure import Plot

FIELD_NAMES = {
    "size": "original size",
    "aspect": "aspect ratio",
    "format": "file format",
    "jpeg_quality": "JPEG quality",
    "bytes_per_pixel": "number of bytes per pixel",
}
_AXES = {
    "resolution": "shorter side, px",
    "aspect": "width / height",
    "quality": "JPEG quality (0: not a JPEG)",
    "bytes_per_pixel": "bytes per pixel",
    "format": "format",
    "grey_levels": "grey level",
}
_MOST_PAIRS = 20


def _describe(audit: dict[str, Any], _folder: Path, images: bool) -> Section:
    overall = {name: audit[f"metadata_{name}"] for name in ("accuracy", "ci95", "per_source")}
    ranked = sorted(audit["fields"].items(), key=lambda pair: -pair[1]["accuracy"])
    scores = [["source named from", "accuracy", "95% interval", *audit["sources"]]]
    for name, found in [("all the metadata", overall), *ranked]:
        interval = " to ".join(map(percent, found["ci95"]))
        each = map(percent, found["per_source"].values())
        scores.append([FIELD_NAMES.get(name, name), percent(found["accuracy"]), interval, *each])
    tables, notes = [scores], list(audit["warnings"])
    if (pairs := audit["duplicates"]) and images:
        rows = [
            [f"{s['source']}, {s['split']}: {s['key']}" for s in p] for p in pairs[:_MOST_PAIRS]
        ]
        tables.append([["an image", "its duplicate"], *rows])
        notes += [f"audit.json lists {len(pairs):,} pairs."] * (len(pairs) > _MOST_PAIRS)
    title = f"Audit of {', '.join(view_name(name, audit['view']) for name in audit['sources'])}"
    return Section(title, audit["verdict"].split("\n"), tables, notes, lambda: [_plot(audit)])


def _plot(audit: dict[str, Any]) -> "Plot":
    from .figure import brief, finish, line_style, new_figure, plain_log_axis

    names = audit["sources"]
    figure = new_figure((0.6 + 0.2 * max(len(names), 3)) * len(_AXES) + 0.3)
    grid = figure.subplots(len(_AXES), 2, sharex="row", sharey=True)
    for (field, label), pair in zip(_AXES.items(), grid, strict=True):
        counted = audit["histograms"][field]
        edges = counted.get("edges") or np.arange(len(counted["labels"]) + 1) - 0.5
        for axes, when in zip(pair, ("before", "after"), strict=True):
            for number, counts in enumerate(counted[when]):
                tops = -number + 0.85 * np.array(counts) / max(*counts, 1)
                colour = line_style(number)["color"]
                axes.stairs(tops, edges, baseline=-number, fill=True, color=colour)
            if "labels" in counted:
                axes.set_xticks(range(len(counted["labels"])), counted["labels"])
            elif field in ("resolution", "aspect", "bytes_per_pixel"):
                plain_log_axis(axes)
            axes.set_yticks(-np.arange(len(names)), [brief(name, 20) for name in names], size=8)
            axes.set_xlabel(label)
            axes.grid(True, axis="y")
    grid[0, 0].set(title="as found", ylim=(0.9 - len(names), 1))
    grid[0, 1].set_title("as stored")
    caption = "Each source before and after its preparation, with every histogram at full height"
    return finish(figure, "audit", caption)


AUDIT = Findings("audit.json", _describe)
