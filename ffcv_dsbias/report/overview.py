"""The one table of a report on several runs, probes, sweeps, audits and comparisons."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..selection.class_matching import listed
from .parts.cells import count_span, percent, percent_interval, share_span
from .parts.export import records_to_csv
from .parts.section import Score, Section
from .parts.table import Table
from .runs.answer import beats_chance, incomplete
from .runs.same_data import DataLetters
from .runs.study import DONE, ResultRow, Study
from .runs.tables import FORMAT_VERSION, notes_of, records, row_cells, without_idle_columns

if TYPE_CHECKING:
    from .parts.drawing import Plot

OVERVIEW = "overview"
_ROWS_PER_PLOT = 25
_PLAIN_INPUT = {"data.view": "plain", "data.corruption": "none", "data.cue": "none"}
_CAPTION = (
    "Accuracy in percent, as the mean over the sources or classes. For a run, n is the number of "
    "training images of each. For an audit or a comparison, it is the number of all their images."
)


@dataclass(frozen=True)
class _Line:
    """One result: its cells in the table, its record in the CSV, and whether it beats chance."""

    cells: dict[str, str]
    record: dict[str, Any]
    separates: bool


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

    def _add_row(self, folder: str, row: ResultRow, record: dict[str, Any]) -> None:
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
        record = record | {"name": row.name}
        self._rows.append(row)
        self._add(folder, cells, record, row.is_scored and beats_chance(row))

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
        record = {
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
        self._add(folder, cells, record, score.separates)

    def _add(
        self, folder: str, cells: dict[str, str], record: dict[str, Any], separates: bool
    ) -> None:
        record = record | {"folder": folder} | {key: cells[key] for key in ("data", "model", "n")}
        self._lines.append(_Line(cells, record, separates))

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

    def _scored(self) -> list[_Line]:
        return [line for line in self._lines if line.record["accuracy"] is not None]

    def _count_letters(self) -> int:
        return len({line.cells["data"] for line in self._lines} - {""})

    def _answer(self) -> str:
        scored = self._scored()
        if not scored:
            return f"None of these {len(self._lines)} results has an accuracy."
        count = sum(line.separates for line in scored)
        span = share_span(line.record["accuracy"] for line in scored)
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
            if any(line.cells["data"][-1:].isdigit() for line in self._lines):
                remarks.append("A number after the letter, as in A2, marks other training images.")
            if self._scores:
                remarks.append(
                    "An audit or a comparison is scored in its own way, and so has its own letter."
                )
            notes.append(" ".join(remarks))
        synthetic = [line.record["name"] for line in self._lines if line.record["synthetic"]]
        if synthetic:
            notes.append(f"The images of {listed(synthetic)} are synthetic.")
        on_runs = notes_of(Study("", self._rows))
        return notes + [note for note in on_runs if not note.endswith(" are synthetic.")]

    def _plots(self) -> list["Plot"]:
        scored = sorted(self._scored(), key=lambda line: line.cells["data"])
        starts = range(0, len(scored), _ROWS_PER_PLOT)
        return [_plot(scored[start : start + _ROWS_PER_PLOT]) for start in starts]


def _plot(lines: Sequence[_Line]) -> "Plot":
    from .parts.drawing import BLUE, GREY, add_legend, figure_with_rows, to_plot

    labels = [f"[{line.cells['data']}] {line.cells['result']}" for line in lines]
    figure, axes = figure_with_rows(labels, "[data] result")
    accuracies, lows, highs, chances = (
        [100 * line.record[key] for line in lines]
        for key in ("accuracy", "ci_low", "ci_high", "chance")
    )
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
