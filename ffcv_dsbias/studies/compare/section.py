"""The section of `dsb compare`: the verdict, the ladder, and the images behind them."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageOps

from ...common.files import atomic_path
from ...report.parts.cells import ReportTable, count_span, p_text, percent, percent_interval
from ...report.parts.section import Picture, Score, Section, SectionFile, Strip
from ...report.parts.table import Table
from ...stats.outcomes import AccuracyTest
from ...store.caveats import describe_caveats
from ..verdict import in_words
from .result import Comparison, Phrase, Subset, TellingProperty

if TYPE_CHECKING:
    from ...report.parts.drawing import Plot
    from .rungs.rung import Rung

PICTURES = "compare-pictures.zip"
_PICTURE_SIDE = 112
_PHRASES_IN_THE_TABLE = 5  # for each source
_PHRASES_WITH_PICTURES = 3  # for each source


def save_pictures(folder: Path, images: Iterable[tuple[int, Image.Image]]) -> None:
    """Save small whole copies of numbered images, so that the report needs no workspace."""
    with atomic_path(folder / PICTURES) as partial, zipfile.ZipFile(partial, "w") as archive:
        for number, image in images:
            file = io.BytesIO()
            ImageOps.pad(image, (_PICTURE_SIDE,) * 2, color="#eee").save(file, "JPEG", quality=85)
            archive.writestr(zipfile.ZipInfo(f"{number}.jpg"), file.getvalue())


def _make_section(comparison: Comparison, folder: Path, show_samples: bool) -> Section:
    from .rungs.table import MODEL_RUNGS, RUNGS  # which other reports need not wait for
    from .verdict import verdict

    setting = f"on n = {count_span(comparison['images'].values())} images a source."
    if comparison["model"]:
        rungs = in_words([name for name in comparison["rungs"] if name in MODEL_RUNGS])
        setting += f" The features for {rungs} are those of {comparison['model']}."
    caveats = ["The images are synthetic."] if comparison["synthetic"] else []
    for name, counts in comparison.get("caveats", {}).items():
        caveats += describe_caveats(name, counts)

    def table(lines: ReportTable, name: str, what: str) -> Table:
        return Table(lines, name, f"{what}, {setting}", caveats)

    chance = percent(comparison["chance"])
    what = f"Accuracy in percent of each rung's classifier, where chance is {chance}"
    tables = [table(_ladder_table(comparison, RUNGS), "ladder", what)]
    notes = [
        "Accuracies are in percent. Each is cross-validated, and is the mean over the sources."
    ]
    if comparison["properties"]:
        lines = _property_table(comparison["properties"])
        tables.append(table(lines, "properties", "The properties that differ most"))
    if comparison["phrases"]:
        lines = _phrase_table(comparison["phrases"])
        tables.append(table(lines, "phrases", "The phrases that fit one source better"))
    if comparison["properties"] or comparison["phrases"]:
        notes.append(
            "An AUROC is the chance that an image of that source has more of it than another "
            "image, so 0.50 is no difference."
        )
    if comparison["phrases"] is not None:
        notes.append(
            "Phrases were chosen on half of the images and tested on the other half, at a false "
            "discovery rate of 5%. The shipped vocabulary is model-written."
        )
    long_tables = []
    if comparison["pairs"]:
        lines = _subset_table("pair", comparison["pairs"])
        long_tables.append(table(lines, "pairs", "Accuracy in percent for each pair"))
        notes.append("Each pair and triple below is a test of its own, at the 5% level.")
    if len(comparison["triples"]) > 1:
        lines = _subset_table("triple", comparison["triples"])
        long_tables.append(table(lines, "triples", "Accuracy in percent for each triple"))
    found = verdict(comparison)
    paragraphs = found.paragraphs
    commands = comparison["commands"] if show_samples else []  # they hold the user's paths
    if commands and comparison["commands_note"]:
        paragraphs.append(comparison["commands_note"])
    return Section(
        f"Comparison of {', '.join(comparison['sources'])}",
        paragraphs,
        tables,
        notes,
        lambda: _plots(comparison),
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
                p_text(scores["p_value"]),
            ]
        )
    return table


def _property_table(properties: list[TellingProperty]) -> ReportTable:
    rows = [
        [f"{item['property']}: {item['source']} is {item['words']}", f"{item['auroc']:.2f}"]
        for item in properties
    ]
    return [["property", "AUROC"], *rows]


def _phrase_table(phrases: list[Phrase]) -> ReportTable:
    rows = []
    for source in dict.fromkeys(item["source"] for item in phrases):
        best = [item for item in phrases if item["source"] == source][:_PHRASES_IN_THE_TABLE]
        rows += [[item["phrase"], source, f"{item['auroc']:.2f}"] for item in best]
    return [["phrase", "fits better", "AUROC"], *rows]


def _subset_table(heading: str, subsets: list[Subset]) -> ReportTable:
    table = [[heading, "cause", *subsets[0]["rungs"]]]
    for subset in subsets:
        accuracies = [percent(scores["accuracy"]) for scores in subset["rungs"].values()]
        table.append([", ".join(subset["sources"]), subset["cause"], *accuracies])
    return table


def _strips(comparison: Comparison, folder: Path) -> list[Strip]:
    titled = []
    typical = comparison["typical"]
    for name, entries in typical.get("images", {}).items():
        titled.append((f"Most typical of {name}, by its {typical['rung']}", entries))
    for name in comparison["sources"]:
        phrases = [item for item in comparison["phrases"] or () if item["source"] == name]
        for item in phrases[:_PHRASES_WITH_PICTURES]:
            titled.append((f'"{item["phrase"]}", in {name}', item["examples"]))
    try:
        with zipfile.ZipFile(folder / PICTURES) as archive:
            return [
                Strip(
                    title, [Picture(archive.read(f"{e['picture']}.jpg"), e["key"]) for e in entries]
                )
                for title, entries in titled
            ]
    except (OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{PICTURES}: {error}") from None


def _plots(comparison: Comparison) -> list["Plot"]:
    plots = [_ladder_plot(comparison)]
    if comparison["size_curve"]:
        plots.append(_size_plot(comparison))
    return plots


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


COMPARE_FILE = SectionFile("compare.json", _make_section)
