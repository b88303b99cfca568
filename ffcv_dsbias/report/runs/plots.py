"""The plots of a run's or a sweep's results."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from matplotlib.ticker import EngFormatter, NullLocator

from ...runs.metrics_file import Rates
from ..parts.drawing import (
    BLUE,
    COLUMN_WIDTH,
    GREEN,
    GREY,
    LINE_HEIGHT,
    ORANGE,
    Plot,
    add_legend,
    figure_with_rows,
    line_style,
    new_figure,
    short_names,
    slanted,
    styled,
    to_plot,
    wrap,
)
from .cross_accuracy import accuracy_plots
from .cross_loss import loss_plots
from .study import PaperShare, ResultRow, Study

_CURVES_PER_PLOT = 20
_MATRICES_PER_PLOT = 8
_ROWS_PER_PLOT = 25
_MAX_CLASSES_SIDE_BY_SIDE = 4
_MAX_CLASSES_WITH_NUMBERS = 10
_MAX_CLASSES_WITH_NAMES = 20
_MIN_ACCURACY_SPAN = 10  # points, or one image more or less would look like a trend

_LabelledRun = tuple[str, ResultRow]
_Item = TypeVar("_Item")


def plots_of(study: Study) -> list[Plot]:
    """Draw every plot that the study has results for."""
    scored = [row for row in study.rows if row.is_scored]
    runs = _started_runs(study.rows)
    with styled():
        plots = _paged(_accuracy, scored, _ROWS_PER_PLOT, "accuracy")
        if scored and study.against:
            plots.append(_trend(scored, study.against))
        plots += accuracy_plots(study.rows)
        plots += loss_plots(study.rows)
        plots += _paged(_curves, runs, _CURVES_PER_PLOT, "curves")
        matrices_per_plot = _MATRICES_PER_PLOT if _matrices_across(scored) == 2 else 3
        plots += _paged(_confusion, scored, matrices_per_plot, "confusion")
        plots += _paged(_throughput, runs, _ROWS_PER_PLOT, "throughput")
    return plots


def _paged(
    draw: Callable[[Sequence[_Item], str], Plot], items: Sequence[_Item], per_plot: int, name: str
) -> list[Plot]:
    """Draw the items in as many plots as they need, named NAME, NAME-2 and so on."""
    plots = []
    for page, start in enumerate(range(0, len(items), per_plot), start=1):
        page_name = name if page == 1 else f"{name}-{page}"
        plots.append(draw(items[start : start + per_plot], page_name))
    return plots


def _started_runs(rows: Sequence[ResultRow]) -> list[_LabelledRun]:
    """Return each run that has logged a step, once, although many estimates may share it."""
    runs = {}
    for row in rows:
        if row.run.path in runs or not row.metrics("train"):
            continue
        label = row.name
        if row.is_estimate:
            parts = ["all sources, for the estimates", row.settings_but("sources")]
            label = ", ".join(filter(None, parts))
        runs[row.run.path] = (label, row)
    return list(runs.values())


def _accuracies_and_errors(rows: Sequence[ResultRow]) -> tuple[np.ndarray, np.ndarray]:
    """Return the accuracies in percent, and their distances to the ends of their intervals."""
    accuracies = 100 * np.array([row.scores["accuracy"] for row in rows])
    bounds = 100 * np.array([row.scores["ci95"] for row in rows]).T
    return accuracies, np.abs(bounds - accuracies)


def _paper_percents(rows: Sequence[ResultRow], key: PaperShare) -> np.ndarray:
    """Return one of the paper's figures for each row, with NaN where it gives no number."""
    shares = [row.paper_share(key) for row in rows]
    return np.array([100 * share if isinstance(share, float) else np.nan for share in shares])


def _paper_label(rows: Sequence[ResultRow], label: str = "the paper") -> str:
    differs = any(row.paper["differences"] for row in rows if row.paper)
    return f"{label} (another recipe or scale)" if differs else label


def _accuracy(rows: Sequence[ResultRow], name: str) -> Plot:
    figure, axes = figure_with_rows([row.title for row in rows], "run")
    positions = np.arange(len(rows))
    accuracies, errors = _accuracies_and_errors(rows)
    are_estimates = rows[0].is_estimate
    label = f"{'estimate' if are_estimates else 'validation'}, with its 95% interval"
    fill = "white" if are_estimates else BLUE
    axes.errorbar(accuracies, positions, xerr=errors, fmt="o", color=BLUE, mfc=fill, label=label)
    chance = [100 / len(row.sources) for row in rows]
    axes.plot(chance, positions, "|", color=GREY, markersize=9, label="chance")
    training = np.array([100 * row.scores.get("train_accuracy", np.nan) for row in rows])
    for percents, marker, colour, label in (
        (_paper_percents(rows, "accuracy"), "D", ORANGE, _paper_label(rows)),
        (_paper_percents(rows, "macro_f1"), "D", ORANGE, _paper_label(rows, "the paper's F1")),
        (training, "s", GREEN, "training images"),
        (_paper_percents(rows, "train_accuracy"), "x", ORANGE, _paper_label(rows, "the paper's")),
    ):
        if np.isfinite(percents).any():
            axes.plot(percents, positions, marker, color=colour, markersize=3.5, label=label)
    axes.set(xlim=(0, 103), xlabel="accuracy, %")
    add_legend(figure, *axes.get_legend_handles_labels())
    return to_plot(figure, name, "Accuracy")


def _trend(rows: Sequence[ResultRow], against: str) -> Plot:
    """Draw accuracy against the size of the data or of the model, a line for each other setting."""
    by_data_size = against == "train_images"
    x_key = "data.n" if by_data_size else "model.arch"
    x_label = "training images a source" if by_data_size else "parameters"

    def x_of(row: ResultRow) -> int:
        return min(row.train_counts) if by_data_size else row.scores["parameters"]

    series: dict[str, list[ResultRow]] = {}
    for row in rows:
        series.setdefault(row.settings_but(x_key) or "ours", []).append(row)

    figure = new_figure(2.1)
    axes = figure.subplots()
    handles = {}
    for number, (name, members) in enumerate(series.items()):
        members.sort(key=x_of)
        xs = [x_of(row) for row in members]
        accuracies, errors = _accuracies_and_errors(members)
        style = line_style(number)
        label = members[0].marked(name)
        handles[label] = axes.errorbar(xs, accuracies, errors, marker="o", capsize=2, **style)
        paper = _paper_percents(members, "accuracy")
        if np.isfinite(paper).any():
            (marks,) = axes.plot(xs, paper, "D", color=style["color"], mfc="white")
            handles.setdefault(_paper_label(members), marks)
    for chance in {100 / len(row.sources) for row in rows}:
        handles["chance"] = axes.axhline(chance, color=GREY, linewidth=1)
    axes.set(xscale="log", xlabel=x_label, ylabel="accuracy, %")
    axes.set_xticks(_spaced_out(sorted({x_of(row) for row in rows})))
    axes.xaxis.set(major_formatter=_two_digits)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(True)
    add_legend(figure, list(handles.values()), list(handles))
    return to_plot(figure, "trend", f"Accuracy by {x_label}")


def _spaced_out(ticks: list[int]) -> list[int]:
    """Drop the ticks of a logarithmic axis whose labels would touch the one before."""
    least_ratio = (ticks[-1] / ticks[0]) ** 0.11
    kept = ticks[:1]
    for tick in ticks[1:]:
        if tick / kept[-1] >= least_ratio:
            kept.append(tick)
    return kept


def _two_digits(value: float, _position: int) -> str:
    """Format a tick with two significant digits, as in 28M."""
    return EngFormatter(sep="")(float(f"{value:.2g}"))


def _curves(runs: Sequence[_LabelledRun], name: str) -> Plot:
    labels = [label for label, _ in runs]
    rows = [row for _, row in runs]
    figure = new_figure(2.9)
    train_axes, val_axes = figure.subplots(2, 1, sharex=True)
    has_accuracy = all("accuracy" in record for row in rows for record in row.metrics("val"))
    lines = []
    for number, row in enumerate(rows):
        style = line_style(number)
        train = row.metrics("train")
        losses = [record["loss"] for record in train]
        lines += train_axes.plot([record["step"] for record in train], losses, **style)
        val = row.metrics("val")
        if has_accuracy:
            values = [100 * record["accuracy"] for record in val]
        else:
            values = [record["loss"] for record in val]
        val_axes.plot([record["step"] for record in val], values, marker=".", **style)

    val_label = "validation accuracy, %" if has_accuracy else "validation loss"
    train_axes.set(ylabel="training loss")
    val_axes.set(xlabel="step", ylabel=val_label)
    val_axes.locator_params("x", nbins=5, integer=True)
    low, high = val_axes.get_ylim()
    if has_accuracy:
        span = min(max(high - low, _MIN_ACCURACY_SPAN), 101)
        top = min(max((low + high + span) / 2, span - 0.5), 100.5)
        val_axes.set_ylim(top - span, top)
    train_axes.grid(True)
    val_axes.grid(True)
    if len(runs) > 1 or rows[0].is_estimate:
        add_legend(figure, lines, labels)
    caption = f"Training loss and validation {'accuracy' if has_accuracy else 'loss'}"
    return to_plot(figure, name, caption)


def _confusion(rows: Sequence[ResultRow], name: str) -> Plot:
    n_classes = max(len(row.sources) for row in rows)
    across = _matrices_across(rows)
    down = math.ceil(len(rows) / across)
    titles = [""]
    if len(rows) > 1 or rows[0].is_estimate:
        titles = [wrap(row.title, 40 if across == 1 else 17, max_lines=3) for row in rows]
    title_height = LINE_HEIGHT * max(len(title.splitlines()) for title in titles)
    side = min(COLUMN_WIDTH / across - 0.1, 1.3 + n_classes / 4)
    figure = new_figure(down * (side + title_height) + 0.2)
    for number, (row, title) in enumerate(zip(rows, titles, strict=True), start=1):
        axes = figure.add_subplot(down, across, number)
        counts = np.array(row.scores["confusion"])
        percents = 100 * counts / counts.sum(axis=1, keepdims=True)
        image = axes.imshow(
            percents, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="none"
        )
        if len(row.sources) <= _MAX_CLASSES_WITH_NUMBERS:
            for (y, x), value in np.ndenumerate(percents):
                colour = "white" if value > 55 else "black"
                text = f"{value:.0f}"
                axes.text(x, y, text, ha="center", va="center", color=colour, in_layout=False)
        else:
            figure.colorbar(image, label="%")
        if len(row.sources) <= _MAX_CLASSES_WITH_NAMES:
            ticks = short_names(row.sources, 16 if across == 1 else 10)
            axes.set_xticks(range(len(ticks)), ticks, **slanted(len(ticks)))
            axes.set_yticks(range(len(ticks)), ticks)
        axes.set_title(title, loc="right", linespacing=1)  # a long one has room on its left
    figure.supxlabel("named as")
    figure.supylabel("true source or class")
    caption = "Confusion: the percentage of each row's source named as each column"
    return to_plot(figure, name, caption)


def _matrices_across(rows: Sequence[ResultRow]) -> int:
    """Return how many of these confusion matrices fit across a column."""
    are_small = all(len(row.sources) <= _MAX_CLASSES_SIDE_BY_SIDE for row in rows)
    return 2 if are_small and len(rows) > 1 else 1


def _throughput(runs: Sequence[_LabelledRun], name: str) -> Plot:
    figure, axes = figure_with_rows([label for label, _ in runs], "run")
    rates = []
    bar_labels = []
    for _, row in runs:
        latest: Rates = row.result or row.metrics("train")[-1]
        rate = latest.get("images_per_second", 0)
        rates.append(rate)
        bar_labels.append(f" {rate:,.0f} ({latest['data_wait_fraction']:.0%})" if rate else "")
    bars = axes.barh(range(len(runs)), rates, 0.6, color=BLUE)
    axes.bar_label(bars, bar_labels)
    axes.locator_params("x", nbins=3)
    axes.set(xlim=(0, 1.7 * max(*rates, 1)), xlabel="training images a second")
    return to_plot(figure, name, "Throughput (and the share of the time spent waiting for data)")
