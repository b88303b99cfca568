"""The share of an X-ray that each anatomical class covers."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..workspace import shipped
from .section import Findings, Section

if TYPE_CHECKING:
    from .figure import Plot


def _papers(sources: list[str]) -> dict[tuple[str, str], str]:
    with (shipped("train") / "figures" / "anatomy.csv").open() as file:
        return {
            (row["source"], row["class"]): f"{row['mean']} ± {row['deviation']}"
            for row in csv.DictReader(file)
            if row["source"] in sources
        }


def _describe(anatomy: dict[str, Any], _folder: Path, _images: bool) -> Section:
    shares = anatomy["shares"]
    papers = _papers([name for name in shares if name not in anatomy["synthetic"]])
    rows = [["source, class", "mean", "deviation", "median", "IQR", "the paper's mean"]]
    for source, classes in shares.items():
        for name, found in classes.items():
            cells = [f"{100 * found[key]:.2f}" for key in ("mean", "deviation", "median", "iqr")]
            rows.append([f"{source}, {name}", *cells, papers.get((source, name), "")])
    counts = "; ".join(
        f"{name}: {count['kept']:,} images, and {count['skipped']:,} skipped"
        for name, count in anatomy["images"].items()
    )
    text = (
        f"The percentage of an image that each class's mask covers, by {anatomy['masks']}. Masks "
        f"may overlap, and the background is what none covers. {counts}."
    )
    notes = ["The paper's figures are from Dack and Dai, Table 2, on 100,000 images a source."]
    table = rows if papers else [row[:-1] for row in rows]
    return Section("Anatomy", [text], [table], notes * bool(papers), lambda: [_plot(shares)])


def _plot(shares: dict[str, dict[str, Any]]) -> "Plot":
    from .figure import brief, finish, line_style, new_figure

    classes = list(dict.fromkeys(name for own in shares.values() for name in own))
    figure, width = new_figure(3.8), 0.8 / len(shares)
    axes, bars = figure.subplots(), []
    for number, own in enumerate(shares.values()):
        means = [100 * own[name]["mean"] if name in own else 0 for name in classes]
        places = np.arange(len(classes)) - 0.4 + (number + 0.5) * width
        bars.append(axes.bar(places, means, width, color=line_style(number)["color"]))
    axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right")
    axes.set_ylabel("mean share of the pixels, %")
    axes.grid(True, axis="y")
    figure.legend(bars, map(brief, shares), loc="outside upper center", ncols=6)
    return finish(figure, "anatomy", "Pixel share of each anatomical class")


ANATOMY = Findings("anatomy.json", _describe)
