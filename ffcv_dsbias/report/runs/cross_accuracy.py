"""Torralba and Efros's matrix: each labelled source's model, tested on every source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...common.errors import listed
from ..parts.cells import ReportTable, percent
from .cross_matrix import matrix_plot
from .study import ResultRow

if TYPE_CHECKING:
    from ..parts.drawing import Plot

_UNEQUAL_SIZES = 1.25  # the ratio of two training sets above which their sizes are pointed out


@dataclass(frozen=True)
class _Matrix:
    """The rows of a sweep that differ only in their source. `title` names their other settings."""

    title: str
    rows: list[ResultRow]

    @property
    def trained_on(self) -> list[str]:
        return [str(row.trained_on) for row in self.rows]

    @property
    def tested_on(self) -> list[str]:
        return list(self.rows[0].tested_on)

    def accuracies(self) -> np.ndarray:
        """Return the accuracy of each row on each source, or NaN where it is not known."""
        return np.array([[_accuracy(row, name) for name in self.tested_on] for row in self.rows])


def _matrices(rows: Sequence[ResultRow]) -> list[_Matrix]:
    """Return the matrices in which any row has its scores."""
    groups: dict[str, list[ResultRow]] = {}
    for row in rows:
        if row.tested_on:
            groups.setdefault(row.settings_but("sources"), []).append(row)
    return [
        _Matrix(title, group)
        for title, group in groups.items()
        if any(row.transfer for row in group)
    ]


def _accuracy(row: ResultRow, source: str) -> float:
    accuracy = row.transfer[source]["accuracy"] if source in row.transfer else None
    return np.nan if accuracy is None else accuracy


def _summary(row: ResultRow) -> tuple[float, float, float]:
    """Return the accuracy on a row's own source, the mean on the others, and the relative drop."""
    own = _accuracy(row, str(row.trained_on))
    others = np.mean([_accuracy(row, name) for name in row.tested_on if name != row.trained_on])
    return own, float(others), float(1 - others / own) if own else np.nan


def _cell(share: float) -> str:
    return "" if np.isnan(share) else percent(share)


def cross_fields(row: ResultRow, sources: Sequence[str]) -> dict[str, str | float | None]:
    """Return the columns that results.csv gains if its sweep tests runs on some `sources`."""
    if not sources:
        return {}
    own, others, drop = _summary(row) if row.tested_on else (np.nan,) * 3
    values = {"self": own, "mean_others": others, "percent_drop": 100 * drop}
    values |= {f"accuracy_on_{name}": _accuracy(row, name) for name in sources}
    known = {name: None if np.isnan(value) else value for name, value in values.items()}
    return {"trained_on": row.trained_on, **known}


def cross_answer(rows: Sequence[ResultRow]) -> str | None:
    """Say how much accuracy the models lose on other sources, if any has been tested on them."""
    summaries = np.array([_summary(row)[:2] for row in rows if row.transfer]).reshape(-1, 2)
    summaries = summaries[np.isfinite(summaries).all(axis=1)]
    if not len(summaries):
        return None
    own, others = summaries.mean(axis=0)
    return (
        f"On average, a model has an accuracy of {own:.1%} on the source that it was trained on, "
        f"and {others:.1%} on the others"
    )


def accuracy_tables(rows: Sequence[ResultRow]) -> list[ReportTable]:
    """Return each matrix, with each model's summary on its right and each source's below it."""
    tables = []
    for matrix in _matrices(rows):
        corner = "trained on \\ tested on" + (f" ({matrix.title})" if matrix.title else "")
        table = [[corner, *matrix.tested_on, "self", "mean of others", "percent drop"]]
        accuracies = matrix.accuracies()
        for name, row, line in zip(matrix.trained_on, matrix.rows, accuracies, strict=True):
            table.append([name, *map(_cell, [*line, *_summary(row)])])
        is_other = np.array(matrix.trained_on)[:, None] != np.array(matrix.tested_on)
        by_others = accuracies.mean(axis=0, where=is_other)
        table.append(["mean of others", *map(_cell, by_others), "", "", ""])
        tables.append(table)
    return tables


def accuracy_plots(rows: Sequence[ResultRow]) -> list["Plot"]:
    """Draw each matrix."""
    caption = "Accuracy in percent: bold is a column's highest, and darker is further below it"
    return [
        matrix_plot(
            {matrix.title: matrix.accuracies()},
            matrix.trained_on,
            matrix.tested_on,
            _cell,
            caption,
            higher_is_better=True,
        )
        for matrix in _matrices(rows)
    ]


def cross_notes(rows: Sequence[ResultRow]) -> list[str]:
    """Return what the matrices leave out, and what besides the sources could explain them."""
    notes = [note for matrix in _matrices(rows) for note in _notes_on(matrix)]
    return list(dict.fromkeys(notes))


def _notes_on(matrix: _Matrix) -> Iterator[str]:
    rows = [row for row in matrix.rows if row.transfer]
    classes = rows[0].sources
    yield (
        f"The matrix has the mean accuracy over {len(classes):,} classes: {listed(classes)}. The "
        "percent drop is 100 (self - mean of others) / self."
    )
    for name, scores in rows[0].transfer.items():
        if scores["only_in_target"]:
            yield f"Left out of {name}: the images of {listed(scores['only_in_target'])}."
    sizes = {row.trained_on: sum(row.train_counts) for row in rows}
    if max(sizes.values()) > _UNEQUAL_SIZES * min(sizes.values()):
        counts = ", ".join(f"{size:,} of {name}" for name, size in sizes.items())
        yield f"The models had unequal numbers of training images ({counts}). data.n limits them."
    for row in rows:
        for scores in row.transfer.values():
            yield from (f"Trained on {row.trained_on}: {text}" for text in scores["warnings"])
