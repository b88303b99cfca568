"""An audit's part of a report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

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
    title = f"Audit of {', '.join(audit['sources'])}"
    return Section(title, audit["verdict"].split("\n"), tables, notes, lambda: [_plot(audit)])


def _plot(audit: dict[str, Any]) -> "Plot":
    from .figure import brief, finish, line_style, new_figure, plain_log_axis

    names = audit["sources"]
    figure = new_figure(1.75 * len(_AXES) + 0.5)
    grid = figure.subplots(len(_AXES), 2, sharex="row")
    for (field, label), pair in zip(_AXES.items(), grid, strict=True):
        counted = audit["histograms"][field]
        for axes, when in zip(pair, ("before", "after"), strict=True):
            for number, counts in enumerate(counted[when]):
                shares, style = 100 * np.array(counts) / max(sum(counts), 1), line_style(number)
                if labels := counted.get("labels"):
                    width = 0.8 / len(names)
                    places = np.arange(len(labels)) - 0.4 + (number + 0.5) * width
                    axes.bar(places, shares, width, color=style["color"])
                    axes.set_xticks(range(len(labels)), labels)
                else:
                    axes.stairs(shares, counted["edges"], linewidth=1.3, alpha=0.85, **style)
            if field in ("resolution", "aspect", "bytes_per_pixel"):
                plain_log_axis(axes)
            axes.set_xlabel(label)
        pair[0].set_ylabel("% of pixels" if field == "grey_levels" else "% of images")
    grid[0, 0].set_title("as found")
    grid[0, 1].set_title("as stored")
    figure.legend(grid[0, 0].patches, map(brief, names), loc="outside upper center", ncols=6)
    return finish(figure, "audit", "Each source before and after its preparation")


AUDIT = Findings("audit.json", _describe)
