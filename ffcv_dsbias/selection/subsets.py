"""The images that a run keeps with `data.drop_duplicates` and `data.match`."""

from collections.abc import Sequence

import numpy as np

from ..common.errors import DsbError
from ..store.source import Source
from .originals import Originals

_CELLS_PER_DOUBLING = 8  # so steps of 9%


def selected(
    sources: Sequence[Source], split: str, drop_duplicates: bool, match: Sequence[str]
) -> list[np.ndarray]:
    """Return, for each source, the positions in its split's file of the images that are kept."""
    table = Originals(sources)
    in_split = table.is_val if split == "val" else ~table.is_val
    rows_of_sources = [in_split & (table.source == number) for number in range(len(sources))]
    kept = table.without_duplicates() if drop_duplicates else np.ones(len(table), bool)
    for source, rows in zip(sources, rows_of_sources, strict=True):
        if rows.any() and not kept[rows].any():
            raise DsbError(
                f"Every {split} image of {source.name} is a duplicate, so data.drop_duplicates "
                "leaves none. See `dsb audit`, and leave that source out."
            )
    if match:
        kept = matched(table, match, kept)
        if not kept[in_split].any():
            raise DsbError(
                f"No {split} images remain when matched on {' and '.join(match)}: these sources "
                "have no value in common, so that alone tells them apart. See `dsb audit`. Match "
                "on less, or choose other sources."
            )
    return [table.index[kept & rows] for rows in rows_of_sources]


def matched(table: Originals, traits: Sequence[str], among: np.ndarray) -> np.ndarray:
    """Return a mask of those rows of the mask `among` that remain when matched on the traits.

    In each split and each cell of the traits, every source keeps as many as the poorest has.
    """
    rows = np.flatnonzero(among)
    cells = _cells(table, traits, rows)
    source_count = len(table.sources)
    buckets = cells * source_count + table.source[rows]  # one source's images in one cell
    sizes = np.bincount(buckets, minlength=(cells.max(initial=0) + 1) * source_count)
    order = np.argsort(buckets, kind="stable")
    bucket_starts = np.cumsum(sizes) - sizes
    rank = np.arange(len(rows)) - bucket_starts[buckets[order]]
    available = sizes[buckets[order]]
    wanted = sizes.reshape(-1, source_count).min(axis=1)[cells[order]]

    def kept_of_first(count: np.ndarray) -> np.ndarray:
        """Return count * wanted / available, rounded."""
        return (2 * count * wanted + available) // (2 * available)

    # Evenly spaced, not the first, so that the first `data.n` of them are matched too.
    is_chosen = kept_of_first(rank + 1) > kept_of_first(rank)
    kept = np.zeros(len(among), bool)
    kept[rows[order[is_chosen]]] = True
    return kept


def _cells(table: Originals, traits: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Number the rows so that those of one split that are alike in the traits share a number."""
    columns = {name: table.trait(name)[rows] for name in traits}
    if "resolution" in traits:
        columns["longer side"] = np.maximum(table["width"], table["height"])[rows]
    cells = table.is_val[rows].astype(np.int64)
    for name, values in columns.items():
        if name not in ("quality", "format"):
            values = np.round(_CELLS_PER_DOUBLING * np.log2(values))
        levels = np.unique(values, return_inverse=True)[1]
        cells = np.unique(cells * len(rows) + levels, return_inverse=True)[1]
    return cells
