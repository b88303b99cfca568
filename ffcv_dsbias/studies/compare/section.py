"""The section of `dsb compare`: the verdict, the ladder, and the images behind them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...report.parts.cells import ReportTable, count_span, p_text, percent, percent_interval
from ...report.parts.section import Score, Section, SectionFile, Strip
from ...report.parts.table import Table
from ...stats.outcomes import AccuracyTest
from ...store.caveats import describe_caveats
from ..pictures import load_pictures
from ..verdict import in_words
from .result import FORMAT_VERSION, SUBGROUP, Comparison, Phrase, Subset, TellingProperty, upgraded

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot
    from .rungs.rung import Rung

PICTURES = "compare-pictures.zip"
_AUROC = (
    "An AUROC is the chance that an image of that source has more of it than another image, so "
    "0.50 is no difference."
)
_PHRASES_IN_THE_TABLE = 5  # for each source
_PHRASES_WITH_PICTURES = 3  # for each source


def _make_section(comparison: Comparison, folder: Path, show_samples: bool) -> Section:
    from ..labels.wording import class_table  # which other reports need not wait for
    from .rungs.table import MODEL_RUNGS, RUNGS
    from .verdict import verdict

    sample = f"on n = {count_span(comparison['images'].values())} images a source."
    setting = sample
    if comparison["model"]:
        rungs = in_words([name for name in comparison["rungs"] if name in MODEL_RUNGS])
        setting += f" The features for {rungs} are those of {comparison['model']}."
    caveats = ["The images are synthetic."] if comparison["synthetic"] else []
    for name, counts in comparison["caveats"].items():
        caveats += describe_caveats(name, counts)

    caption = (
        "Accuracy in percent of each rung's classifier, cross-validated and as the mean over the "
        f"sources, where chance is {percent(comparison['chance'])}, {setting}"
    )
    if comparison["p_value"]:
        caption += " The p-values of the pixels are the permutation test's, adjusted together."
    lines = _ladder_table(comparison, RUNGS)
    tables = [Table(lines, "ladder", caption, caveats, heading="What tells them apart")]
    if comparison["labels"] and len(comparison["labels"]["counts"]) > 1:
        tables.append(class_table(comparison["labels"], "classes", caveats))
    if comparison["properties"]:
        lines = _property_table(comparison["properties"])
        caption = f"The properties that differ most, {sample} {_AUROC}"
        tables.append(Table(lines, "properties", caption, caveats, heading="Appearance"))
    if comparison["phrases"]:
        caption = (
            f"The phrases that fit one source better by SigLIP, {sample} They were chosen on half "
            "of the images and tested on the other half, at a false discovery rate of 5%. The "
            f"shipped vocabulary is model-written. {_AUROC}"
        )
        lines, shown = _phrase_table(comparison["phrases"])
        tables.append(Table(lines, "phrases", caption, caveats, heading="In words", shown=shown))
    long_tables = []
    for kind, subsets in (("pair", comparison["pairs"]), ("triple", comparison["triples"])):
        if len(subsets) > 1:
            adjusted = "adjusted for their number" if comparison["p_value"] else "tested alone"
            caption = (
                f"Accuracy in percent for each {kind}, the most alike first, where chance is "
                f"{percent(1 / len(subsets[0]['sources']))}, {setting} The interval is that of "
                f"{comparison['headline']}, and the causes are {adjusted}."
            )
            lines = _subset_table(kind, subsets, comparison["headline"])
            long_tables.append(Table(lines, f"{kind}s", caption, caveats, heading=f"Each {kind}"))
    found = verdict(comparison)
    paragraphs = found.paragraphs
    commands = comparison["commands"] if show_samples else []  # they hold the user's paths
    if commands and comparison["commands_note"]:
        paragraphs.append(comparison["commands_note"])
    elif comparison["cause"] == "content":
        paragraphs.append("`dsb compare --describe` says in words what each source shows more of.")
    return Section(
        f"Comparison of {', '.join(comparison['sources'])}",
        paragraphs,
        tables,
        [text for text in caveats if text not in found.paragraphs],
        draw_plots=lambda: _plots(comparison),
        commands=commands,
        strips=_strips(comparison, folder) if show_samples else [],
        long_tables=long_tables,
        score=_score(comparison, RUNGS[comparison["headline"]]),
        answer=found.answer,
    )


def _score(comparison: Comparison, rung: "Rung") -> Score:
    features = f" ({comparison['model']})" if rung.needs_model else ""
    return Score(
        kind="comparison",
        model=f"a classifier of the {rung.name}{features}",
        images=comparison["images"],
        accuracy=comparison["rungs"][rung.name]["accuracy"],
        ci95=comparison["rungs"][rung.name]["ci95"],
        separates=comparison["cause"] != "none",
        synthetic=comparison["synthetic"],
    )


def _ladder_table(comparison: Comparison, rungs: dict[str, "Rung"]) -> ReportTable:
    table = [["rung", "accuracy", "95% interval", "p-value"]]
    for name, scores in comparison["rungs"].items():
        table.append(
            [
                f"{name}: {rungs[name].wording}",
                percent(scores["accuracy"]),
                percent_interval(scores["ci95"]),
                p_text(scores["adjusted_p_value"] if comparison["p_value"] else scores["p_value"]),
            ]
        )
    return table


def _property_table(properties: list[TellingProperty]) -> ReportTable:
    rows = [
        [f"{item['property']}: {item['source']} is {item['words']}", f"{item['auroc']:.2f}"]
        for item in properties
    ]
    return [["property", "AUROC"], *rows]


def _phrase_table(phrases: list[Phrase]) -> tuple[ReportTable, int]:
    """Return all the phrases with each source's clearest first, and the number of those."""
    best, rest = [], []
    for source in dict.fromkeys(item["source"] for item in phrases):
        own = (item for item in phrases if item["source"] == source)
        rows = [[item["phrase"], source, f"{item['auroc']:.2f}"] for item in own]
        best += rows[:_PHRASES_IN_THE_TABLE]
        rest += rows[_PHRASES_IN_THE_TABLE:]
    return [["phrase", "fits better", "AUROC"], *best, *rest], len(best)


def _subset_table(heading: str, subsets: list[Subset], headline: str) -> ReportTable:
    table = [[heading, "cause", *subsets[0]["rungs"], "95% interval"]]
    for subset in sorted(subsets, key=lambda subset: subset["rungs"][headline]["accuracy"]):
        accuracies = [percent(scores["accuracy"]) for scores in subset["rungs"].values()]
        interval = percent_interval(subset["rungs"][headline]["ci95"])
        table.append([", ".join(subset["sources"]), subset["cause"], *accuracies, interval])
    return table


def _strips(comparison: Comparison, folder: Path) -> list[Strip]:
    titled = []
    typical = comparison["typical"]
    for name, entries in typical.get("images", {}).items():
        title = f"Most typical of {name}, by its {typical['rung']}"
        if typical["rung"] == SUBGROUP:
            title = f"The similar images that {name} has and the others lack"
        titled.append((title, entries))
    for name in comparison["sources"]:
        phrases = [item for item in comparison["phrases"] or () if item["source"] == name]
        for item in phrases[:_PHRASES_WITH_PICTURES]:
            titled.append((f'"{item["phrase"]}", in {name}', item["examples"]))
    return [Strip(title, load_pictures(folder / PICTURES, entries)) for title, entries in titled]


def _plots(comparison: Comparison) -> list["Plot"]:
    plots = [_ladder_plot(comparison)]
    if comparison["layout_map"]:
        plots.append(_layout_plot(comparison))
    if len(comparison["size_curve"]) > 1:
        plots.append(_size_plot(comparison))
    return plots


def _layout_plot(comparison: Comparison) -> "Plot":
    from ...report.parts.drawing import new_figure, to_plot

    figure = new_figure(2.5)
    axes = figure.subplots()
    heat = np.array(comparison["layout_map"]).clip(min=0)
    drawn = axes.imshow(heat, cmap="magma", extent=(0, 100, 100, 0), interpolation="none")
    axes.set(xlabel="from the left, % of the width", ylabel="from the top, % of the height")
    figure.colorbar(drawn, label="mean squared z-score, less 1")
    return to_plot(figure, "layout", "Where in the frame the sources differ")


def _with_errors(points: Iterable[AccuracyTest]) -> tuple[list[float], list[list[float]]]:
    """Return accuracies in percent, and how far their intervals reach below and above."""
    values = []
    errors: list[list[float]] = [[], []]
    for point in points:
        low, high = point["ci95"]
        values.append(100 * point["accuracy"])
        errors[0].append(100 * (point["accuracy"] - low))
        errors[1].append(100 * (high - point["accuracy"]))
    return values, errors


def _ladder_plot(comparison: Comparison) -> "Plot":
    from ...report.parts.drawing import BLUE, GREY, add_legend, new_figure, to_plot

    rungs = comparison["rungs"]
    figure = new_figure(0.6 + 0.2 * len(rungs))
    axes = figure.subplots()
    values, errors = _with_errors(rungs.values())
    axes.errorbar(values, list(rungs), xerr=errors, fmt="o", color=BLUE, capsize=2, clip_on=False)
    axes.axvline(100 * comparison["chance"], color=GREY, linewidth=1, label="chance")
    axes.set(xlim=(0, 100), ylim=(len(rungs) - 0.5, -0.5), xlabel="accuracy, %", ylabel="rung")
    axes.grid(True)
    add_legend(figure, *axes.get_legend_handles_labels())
    return to_plot(figure, "ladder", "Each rung's accuracy, with its 95% interval")


def _size_plot(comparison: Comparison) -> "Plot":
    from ...report.parts.drawing import BLUE, GREEN, GREY, add_legend, new_figure, to_plot

    curve = comparison["size_curve"]
    rungs = comparison["rungs"]
    figure = new_figure(2.0)
    axes = figure.subplots()
    labels = ["as now", *(str(point["side"]) for point in curve)]
    values, errors = _with_errors([rungs["traces"], *curve])
    axes.errorbar(labels, values, errors, marker="o", color=BLUE, capsize=2, label="traces")
    if "content" in rungs:
        label = f"content, at {comparison['content_side']} px"
        axes.axhline(100 * rungs["content"]["accuracy"], color=GREEN, linestyle="--", label=label)
    axes.axhline(100 * comparison["chance"], color=GREY, linewidth=1, label="chance")
    axes.set(ylim=(0, 102), xlabel="shorter side of every image, px", ylabel="accuracy, %")
    axes.grid(True)
    add_legend(figure, *axes.get_legend_handles_labels())
    return to_plot(figure, "sizes", "Accuracy when all the sources are stored at one size")


COMPARE_FILE = SectionFile("compare.json", _make_section, FORMAT_VERSION, upgraded)
