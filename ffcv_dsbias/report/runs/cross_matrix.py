"""Draws a matrix whose rows are what was trained on, and whose columns are what was scored."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..parts.drawing import Plot

_MAX_COLUMNS_WITH_NUMBERS = 7  # with more, a dot marks the best, and the table has the numbers


def matrix_plot(
    panels: Mapping[str, np.ndarray],
    rows: Sequence[str],
    columns: Sequence[str],
    cell: Callable[[float], str],
    caption: str,
    higher_is_better: bool = False,
) -> "Plot":
    """Draw some matrices one above another. Bold is a column's best, and darker is further from it.

    Args:
        panels: Each matrix by its title, with NaN for what is unknown.
        rows: What each row's model was trained on.
        columns: What it was scored on.
        cell: Formats a value, or NaN.
        caption: The text under the plot.
        higher_is_better: True for accuracies, and False for losses.
    """
    from ..parts.drawing import new_figure, short_names, shorten, slanted, to_plot

    figure = new_figure(0.7 + len(panels) * (0.3 + 0.22 * len(rows)))
    x_labels = short_names(columns, 14)
    y_labels = short_names(rows, 14)
    has_room = len(columns) <= _MAX_COLUMNS_WITH_NUMBERS
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)
    for axes, (title, matrix) in zip(grid.flat, panels.items(), strict=True):
        costs = -matrix if higher_is_better else matrix
        lowest = np.nan_to_num(costs, nan=np.inf).min(axis=0)
        excess = np.nan_to_num(costs - lowest)
        darkest = 1.5 * excess.max() or 1
        axes.imshow(
            excess, cmap="Oranges", vmin=0, vmax=darkest, aspect="auto", interpolation="none"
        )
        for (y, x), value in np.ndenumerate(matrix):
            is_best = costs[y, x] == lowest[x]
            if has_room or is_best:
                text = cell(value) if has_room else "•"
                weight = "bold" if is_best else "normal"
                axes.text(x, y, text, ha="center", va="center", size=7.5, weight=weight)
        axes.set_xticks(range(len(x_labels)), x_labels, **slanted(len(x_labels)))
        axes.set_yticks(range(len(y_labels)), y_labels)
        axes.set(title=shorten(title, 40), ylabel="trained on")
    axes.set_xlabel("validated on")
    return to_plot(figure, "cross", caption)
