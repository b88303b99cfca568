"""The rows of an Excel workbook."""

import itertools
from collections.abc import Callable, Iterator
from typing import BinaryIO

from ...common.errors import DsbError
from .text import LINES_SEARCHED, TextTable, clean_cell


def read_workbook(stream: BinaryIO, name: str, is_header: Callable[[TextTable], bool]) -> TextTable:
    """Open the sheet that has a row which `is_header` accepts, or else return the widest row."""
    import openpyxl  # which takes a third of a second

    try:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    except KeyError:
        raise DsbError(
            f"{name} is an archive. Name the table inside it, as in data.zip/table.csv."
        ) from None
    tables = {}
    widest = TextTable([], 0, "\t", iter(()))
    for sheet in sheets:
        sheet.reset_dimensions()  # which some programs state wrongly
        texts = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
        rows = ((n, cells) for n, cells in enumerate(texts, 1) if any(map(clean_cell, cells)))
        for _, names in itertools.islice(rows, LINES_SEARCHED):
            table = _table_of(names, rows)
            if is_header(table):
                tables[sheet.title] = table
                break
            widest = max(widest, _table_of(names, iter(())), key=lambda table: table.width)
    if len(tables) > 1:
        raise DsbError(
            f"In {name}, the sheets {' and '.join(tables)} all have that column. Save the one "
            "that is meant as a file of its own."
        )
    return next(iter(tables.values()), widest)


def _table_of(names: list[str], rows: Iterator[tuple[int, list[str]]]) -> TextTable:
    """Return a table whose rows are as wide as its header. A sheet leaves out empty cells."""
    width = len(names)
    filled = ((number, (cells + [""] * width)[:width]) for number, cells in rows)
    return TextTable(list(map(clean_cell, names)), width, "\t", filled)
