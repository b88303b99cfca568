"""Rows of text from a delimited, JSON Lines, Excel, parquet or SQLite file, and their filters."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import DsbError, did_you_mean
from ..places.local import Local
from ..places.streams import peek
from ..places.volumes import open_file, outer_file
from .filters import Filter
from .text import TextTable, clean_cell, read_text_table, text_lines, tidy
from .workbook import read_workbook

RowFilter = Callable[[Sequence[str]], str]  # the COLUMN=VALUE that rules a row out, or ""
_LONGEST_VALUE_SHOWN = 40
_OLD_WORKBOOK_START = b"\xd0\xcf\x11\xe0"


def open_parquet(stream: BinaryIO) -> Any:
    """Open a parquet file with a buffer, as a column's whole row group may be gigabytes."""
    return pq.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )


@contextmanager
def open_table(
    location: Local, key: str, wanted: Sequence[str], others: Sequence[str]
) -> Iterator[TextTable]:
    """Open a table of any format, whose header is the line that has one of `wanted`.

    Columns that are in neither `wanted` nor `others` may be left out.
    """
    useful = {tidy(name) for name in (*wanted, *others)}

    def is_header(table: TextTable) -> bool:
        return table.find(*wanted) is not None

    with open_file(location, key) as stream:
        start = peek(stream, 16)
        if start.startswith(b"PAR1"):
            yield _parquet(open_parquet(stream), useful, is_header)
        elif start.startswith(b"SQLite format 3"):
            if location.remote or outer_file(location, key) != key:
                raise DsbError(
                    f"{location.path(key)} is SQLite, which must be a local file of its own. "
                    "Download or unpack it."
                )
            address = f"{Path(location.path(key)).absolute().as_uri()}?mode=ro&immutable=1"
            with closing(sqlite3.connect(address, uri=True)) as database:
                database.text_factory = lambda text: text.decode(errors="surrogateescape")
                yield _sqlite(database, useful, is_header)
        elif start.startswith(b"PK\3\4"):
            yield read_workbook(stream, location.path(key), is_header)
        elif start.startswith(_OLD_WORKBOOK_START):
            raise DsbError(f"{location.path(key)} is an old or locked workbook. Save it as .xlsx.")
        elif key.lower().endswith(".jsonl"):
            yield _json_lines(stream, location.path(key))
        else:
            yield read_text_table(stream, location.path(key), is_header)


def _table_of(names: Sequence[str], rows: Any = ()) -> TextTable:
    return TextTable(list(names), len(names), "\t", enumerate(rows, 1))


def _parquet(parquet: Any, useful: set[str], is_header: Callable[[TextTable], bool]) -> TextTable:
    everything = _table_of(parquet.schema_arrow.names)
    if not is_header(everything):
        return everything
    names = [name for name in everything.names if tidy(name) in useful]

    def rows() -> Iterator[Any]:
        for batch in parquet.iter_batches(columns=names, use_threads=False):
            yield from zip(*(_texts(batch[name]) for name in names), strict=True)

    return _table_of(names, rows())


def _texts(column: Any) -> list[str]:
    if pa.types.is_nested(column.type):
        return list(map(_as_cell, column.to_pylist()))
    return column.cast(pa.string()).fill_null("").to_pylist()


def _as_cell(value: Any) -> str:
    """Return a value as text. A list's items are joined by |, as NIH's findings are."""
    if isinstance(value, list):
        return "|".join(map(_as_cell, value))
    return "" if value is None else str(value)


def _json_lines(stream: BinaryIO, where: str) -> TextTable:
    """Read a file with an object on each line, such as Hugging Face's metadata.jsonl."""
    records = {}
    for number, line in enumerate(text_lines(stream, where), 1):
        try:
            if line.strip():
                records[number] = {**json.loads(line)}
        except (ValueError, TypeError):
            raise DsbError(f"{where}, line {number}, is no JSON object. Correct it.") from None
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = ((n, [_as_cell(record.get(name)) for name in names]) for n, record in records.items())
    return TextTable(names, len(names), "\t", rows)


def _sqlite(database: Any, useful: set[str], is_header: Callable[[TextTable], bool]) -> TextTable:
    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    everything = _table_of([])
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    for (table,) in tables:
        described = database.execute(f"SELECT * FROM {quoted(table)} LIMIT 0").description
        everything = _table_of([column[0] for column in described])
        if is_header(everything):
            names = [name for name in everything.names if tidy(name) in useful]
            cells = ", ".join(f"CAST(IFNULL({quoted(name)}, '') AS TEXT)" for name in names)
            return _table_of(names, database.execute(f"SELECT {cells} FROM {quoted(table)}"))
    return everything


def require_column(table: TextTable, name: str, where: str, flag: str) -> int:
    """Return a column's index, or raise DsbError that says to name one with `flag`."""
    index = table.find(name)
    if index is None:
        shown = ", ".join(repr(name[:40]) for name in table.names[:30])
        has = f" It has {shown}." if shown else ""
        raise DsbError(
            f"{where} has no column {name!r}.{did_you_mean(name, table.names)}{has} "
            f"Name one with {flag}."
        )
    return index


def row_filter(table: TextTable, filters: Sequence[Filter], where: str) -> RowFilter:
    """Return the function that applies some filters to a table's rows."""
    tests = [
        (rule.column, require_column(table, rule.column, where, "--filter"), rule.test())
        for rule in filters
    ]

    def objection(row: Sequence[str]) -> str:
        for name, index, passes in tests:
            cell = row[index] if index < len(row) else None
            if cell is None or not passes(cell):
                return f"{name}={clean_cell(cell or '')[:_LONGEST_VALUE_SHOWN]}"
        return ""

    return objection
