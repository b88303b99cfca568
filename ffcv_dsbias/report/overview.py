"""The one table of a report on several runs, probes, sweeps, audits and comparisons."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .parts.cells import count_span, percent, percent_interval, share_span
from .parts.export import records_to_csv
from .parts.section import Score, Section
from .parts.table import Table
from .runs.answer import beats_chance, incomplete
from .runs.same_data import DataLetters
from .runs.study import DONE, ResultRow, Study
from .runs.tables import (
    FORMAT_VERSION,
    Record,
    describe_synthetic,
    notes_on_runs,
    records,
    row_cells,
    without_idle_columns,
)

if TYPE_CHECKING:
    from .parts.drawing import Plot

OVERVIEW = "overview"
_ROWS_PER_PLOT = 25
_PLAIN_INPUT = {"data.view": "plain", "data.corruption": "none", "data.cue": "none"}
_CAPTION = (
    "Accuracy in percent, as the mean over the sources or classes. For a run, n is the number of "
    "training images of each. For an audit or a comparison, it is the number that its test used."
)


class _Point(NamedTuple):
    """A result's accuracy, and whether that is clearly above chance."""

    accuracy: float
    ci95: list[float]
    chance: float
    separates: bool


@dataclass(frozen=True)
class _Line:
    """One result: its cells in the table, its record in the CSV, and its accuracy if it has one."""

    name: str
    cells: dict[str, str]
    record: Mapping[str, object]
    point: _Point | None
    is_synthetic: bool


class Overview:
    """Gathers several folders' results. Both arguments go by a short name for the folder."""

    def __init__(self, studies: Mapping[str, Study], scores: Sequence[tuple[str, Score]]) -> None:
        self._letters = DataLetters()
        self._scores = scores
        self._rows: list[ResultRow] = []
        self._lines: list[_Line] = []
        self.letters_of: dict[str, list[str]] = {}
        """The letter for the data of each row of each study."""
        for folder, study in studies.items():
            for row, record in zip(study.rows, records(study), strict=True):
                self._add_row(folder, row, record)
        for folder, score in scores:
            self._add_score(folder, score)

    def _add_row(self, folder: str, row: ResultRow, record: Mapping[str, object]) -> None:
        letter = self._letters.of_run(row.record, row.sources) if row.record else ""
        self.letters_of.setdefault(folder, []).append(letter)
        # A cross sweep's notes stay with its matrix.
        row = dataclasses.replace(row, name=f"{folder}: {row.name}", tested_on={})
        cells = {"result": row.title, "data": letter, **row_cells(row)}
        if row.record:
            config = row.record.config.flat()
            for key, plain in _PLAIN_INPUT.items():
                if config[key] != plain and key not in row.varied:
                    cells["model"] += f", {key} {config[key]}"
        point = None
        if row.is_scored:
            scores = row.scores
            point = _Point(scores["accuracy"], scores["ci95"], scores["chance"], beats_chance(row))
        self._rows.append(row)
        record = _with_place({**record, "name": row.name}, folder, cells)
        self._lines.append(_Line(row.name, cells, record, point, row.is_synthetic))

    def _add_score(self, folder: str, score: Score) -> None:
        name = f"{folder}: {score.kind} of {'+'.join(score.images)}"
        chance = 1 / len(score.images)
        cells = {
            "result": name,
            "data": self._letters.of_unknown_data(),
            "accuracy": percent(score.accuracy),
            "95% interval": percent_interval(score.ci95),
            "chance": percent(chance),
            "n": count_span(score.images.values()),
            "model": score.model,
            "status": DONE,
        }
        record: Record = {
            "name": name,
            "sources": ",".join(score.images),
            "accuracy": score.accuracy,
            "ci_low": score.ci95[0],
            "ci_high": score.ci95[1],
            "method": score.kind,
            "status": DONE,
            "chance": chance,
            "synthetic": score.synthetic,
            "format_version": FORMAT_VERSION,
        }
        point = _Point(score.accuracy, score.ci95, chance, score.separates)
        placed = _with_place(record, folder, cells)
        self._lines.append(_Line(name, cells, placed, point, score.synthetic))

    def section(self) -> Section:
        """Return the section that the page opens with."""
        notes = self._notes()
        lines = without_idle_columns([line.cells for line in self._lines])
        csv = records_to_csv([line.record for line in self._lines])
        return Section(
            "All the results",
            tables=[Table(lines, OVERVIEW, _CAPTION, notes, csv=csv)],
            notes=notes,
            draw_plots=self._plots,
            answer=f"{self._answer()} {incomplete(self._rows)}".rstrip(),
        )

    def _count_letters(self) -> int:
        return len({line.cells["data"] for line in self._lines} - {""})

    def _answer(self) -> str:
        scored = [line.point for line in self._lines if line.point]
        if not scored:
            return f"None of these {len(self._lines)} results has an accuracy."
        count = sum(point.separates for point in scored)
        span = share_span(point.accuracy for point in scored)
        data = "all on the same images"
        if self._count_letters() > 1:
            data = "but not all on the same images"
        return (
            f"The sources or classes are clearly told apart in {count} of {len(scored)} results, "
            f"with accuracies of {span}, {data}."
        )

    def _notes(self) -> list[str]:
        notes = []
        if self._count_letters() > 1:
            remarks = [
                "The rows were not all made on the same data. Only those with the same letter were "
                "scored on the same images, so compare only those."
            ]
            if self._letters.has_numbers():
                remarks.append("A number after the letter, as in A2, marks other training images.")
            if self._scores:
                remarks.append(
                    "An audit or a comparison is scored in its own way, and so has its own letter."
                )
            notes.append(" ".join(remarks))
        synthetic = [line.name for line in self._lines if line.is_synthetic]
        if synthetic:
            notes.append(describe_synthetic(synthetic))
        return notes + notes_on_runs(self._rows)

    def _plots(self) -> list["Plot"]:
        scored = [line for line in self._lines if line.point]
        scored.sort(key=lambda line: line.cells["data"])
        starts = range(0, len(scored), _ROWS_PER_PLOT)
        return [_plot(scored[start : start + _ROWS_PER_PLOT]) for start in starts]


def _with_place(
    record: Mapping[str, object], folder: str, cells: dict[str, str]
) -> dict[str, object]:
    """Add the columns that only the overview's CSV has."""
    return {**record, "folder": folder, **{key: cells[key] for key in ("data", "model", "n")}}


def _plot(lines: Sequence[_Line]) -> "Plot":
    from .parts.drawing import BLUE, GREY, add_legend, figure_with_rows, to_plot

    labels = [f"[{line.cells['data']}] {line.cells['result']}" for line in lines]
    figure, axes = figure_with_rows(labels, "[data] result")
    points = [line.point for line in lines if line.point]
    accuracies = [100 * point.accuracy for point in points]
    lows, highs = ([100 * point.ci95[end] for point in points] for end in (0, 1))
    chances = [100 * point.chance for point in points]
    positions = range(len(lines))
    axes.hlines(positions, lows, highs, color=BLUE)
    axes.plot(accuracies, positions, "o", color=BLUE, label="with its 95% interval")
    axes.plot(chances, positions, "|", color=GREY, markersize=9, label="chance")
    for position in positions[1:]:
        if lines[position].cells["data"] != lines[position - 1].cells["data"]:
            axes.axhline(position - 0.5, color="black", linewidth=0.5)
    axes.set(xlim=(0, 103), xlabel="accuracy, %")
    add_legend(figure, *axes.get_legend_handles_labels())
    return to_plot(figure, OVERVIEW, "Accuracy, with a line between results on different data")
