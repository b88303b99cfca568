"""What `dsb views` stores, and its section: the share of an X-ray that each class covers."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from ...common.workspace import shipped
from ...report.parts.cells import count_span
from ...report.parts.section import Section, SectionFile
from ...report.parts.table import Table
from ...store.manifest import ClassShare, ImageCounts

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot

_GROUP_WIDTH = 0.8  # of one class's bars together, where classes are 1 apart


class Anatomy(TypedDict):
    """The content of anatomy.json.

    Attributes:
        masks: The name of what made the masks.
        synthetic: The sources that are synthetic.
        images: Each source's counts.
        shares: By source, and then by class.
    """

    masks: str
    synthetic: list[str]
    images: dict[str, ImageCounts]
    shares: dict[str, dict[str, ClassShare]]


def _paper_means(sources: list[str]) -> dict[tuple[str, str], str]:
    """Return the paper's "mean ± deviation" by source and class."""
    with (shipped("train") / "figures" / "anatomy.csv").open() as file:
        return {
            (line["source"], line["class"]): f"{line['mean']} ± {line['deviation']}"
            for line in csv.DictReader(file)
            if line["source"] in sources
        }


def _make_section(anatomy: Anatomy, _folder: Path, _show_samples: bool) -> Section:
    shares = anatomy["shares"]
    paper_means = _paper_means([name for name in shares if name not in anatomy["synthetic"]])
    table = [["source, class", "mean", "deviation", "median", "IQR", "the paper's mean"]]
    for source, classes in shares.items():
        for name, stats in classes.items():
            figures = stats["mean"], stats["deviation"], stats["median"], stats["iqr"]
            cells = [f"{100 * figure:.2f}" for figure in figures]
            table.append([f"{source}, {name}", *cells, paper_means.get((source, name), "")])
    if paper_means:
        notes = ["The paper's figures are from Dack and Dai, Table 2, on 100,000 images a source."]
    else:
        notes = []
        table = [line[:-1] for line in table]

    counts = "; ".join(
        f"{name}: {count['kept']:,} images, and {count['skipped']:,} skipped"
        for name, count in anatomy["images"].items()
    )
    text = (
        f"The percentage of an image that each class's mask covers, by {anatomy['masks']}. Masks "
        f"may overlap, and the background is what none covers. {counts}."
    )
    n = count_span(count["kept"] for count in anatomy["images"].values())
    caption = (
        f"Percentage of an image in each class, by {anatomy['masks']}, on n = {n} images a source."
    )
    tables = [Table(table, "anatomy", caption, notes, heading="The shares of the image")]
    return Section(
        "Anatomy", [text], tables, notes, lambda: [_plot(shares)], answer=_answer(shares)
    )


def _answer(shares: dict[str, dict[str, ClassShare]]) -> str:
    """Name the class in which the sources differ most, or the largest class of a single source."""
    means: dict[str, dict[str, float]] = {}
    for source, classes in shares.items():
        for name, stats in classes.items():
            means.setdefault(name, dict.fromkeys(shares, 0.0))[source] = stats["mean"]
    if len(means) > 1:
        means.pop("background", None)
    if len(shares) == 1:
        (source,) = shares
        name = max(means, key=lambda name: means[name][source])
        return (
            f"The largest class in {source} is {name}, with {means[name][source]:.1%} of an image."
        )
    name = max(means, key=lambda name: np.ptp(list(means[name].values())))
    least, *_, most = sorted(shares, key=lambda source: means[name][source])
    if means[name][least] == means[name][most]:
        return "Every class covers the same share of an image in all the sources."
    return (
        f"The sources differ most in the class {name}, which covers {means[name][most]:.1%} of an "
        f"image in {most} and {means[name][least]:.1%} in {least}."
    )


def _plot(shares: dict[str, dict[str, ClassShare]]) -> "Plot":
    from ...report.parts.drawing import add_legend, figure_with_rows, line_style, to_plot

    classes = list(dict.fromkeys(name for by_class in shares.values() for name in by_class))
    figure, axes = figure_with_rows(classes, "class")
    figure.set_figheight(max(figure.get_figheight(), 0.5 + 0.06 * len(classes) * len(shares)))
    bar_width = _GROUP_WIDTH / len(shares)
    bars = []
    for number, by_class in enumerate(shares.values()):
        means = [100 * by_class[name]["mean"] if name in by_class else 0 for name in classes]
        positions = np.arange(len(classes)) - _GROUP_WIDTH / 2 + (number + 0.5) * bar_width
        bars.append(axes.barh(positions, means, bar_width, color=line_style(number)["color"]))
    axes.set_xlabel("mean share of the pixels, %")
    axes.grid(False, axis="y")
    add_legend(figure, bars, list(shares))
    return to_plot(figure, "anatomy", "Pixel share of each anatomical class")


ANATOMY_FILE = SectionFile("anatomy.json", _make_section)
