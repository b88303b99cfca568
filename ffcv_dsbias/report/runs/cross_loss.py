"""The losses of pre-training runs on every source, as a table and as a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..parts.cells import ReportTable
from .cross_matrix import matrix_plot
from .study import ResultRow

if TYPE_CHECKING:
    from ..parts.drawing import Plot


@dataclass(frozen=True)
class _Losses:
    """Two matrices of runs by columns, with NaN where a loss is unknown."""

    runs: list[str]
    columns: list[str]  # the sources, and then their average
    ours: np.ndarray
    paper: np.ndarray


def _collect(rows: Sequence[ResultRow]) -> _Losses:
    rows = [row for row in rows if row.is_pretrained]
    sources = list(dict.fromkeys(name for row in rows for name in row.losses["per_source_loss"]))

    def with_average(by_source: Mapping[str, float | None]) -> list[float]:
        losses = [by_source.get(name) or np.nan for name in sources]
        return [*losses, sum(losses) / len(losses)]

    return _Losses(
        runs=[row.name for row in rows],
        columns=[*sources, "average"],
        ours=np.array([with_average(row.losses["per_source_loss"]) for row in rows]),
        paper=np.array(
            [with_average(row.paper["per_source_loss"] if row.paper else {}) for row in rows]
        ),
    )


def _cell(ours: float, paper: float = np.nan) -> str:
    """Format a loss, with the paper's in brackets. Only a positive loss is shown."""
    if ours > 0 and paper > 0:
        return f"{ours:.3f} ({paper:.3f})"
    return f"{ours:.3f}" if ours > 0 else ""


def loss_table(rows: Sequence[ResultRow]) -> ReportTable:
    """Return each pre-training run's loss on each source, or an empty table if there is none."""
    losses = _collect(rows)
    if not losses.runs:
        return []
    corner = "trained on \\ loss on"
    if np.isfinite(losses.paper).any():
        corner += " (and the paper's)"
    table = [[corner, *losses.columns]]
    for name, ours, paper in zip(losses.runs, losses.ours, losses.paper, strict=True):
        table.append([name, *map(_cell, ours, paper)])
    return table


def loss_plots(rows: Sequence[ResultRow]) -> list["Plot"]:
    """Draw our matrix above the paper's. Fewer than two pre-training runs give no plot."""
    losses = _collect(rows)
    if len(losses.runs) < 2:
        return []
    matrices = {"ours": losses.ours, "the paper's": losses.paper}
    panels = {title: matrix for title, matrix in matrices.items() if np.isfinite(matrix).any()}
    caption = "Validation loss: bold is a column's lowest, and darker is further above it"
    return [matrix_plot(panels, losses.runs, losses.columns, _cell, caption)]
