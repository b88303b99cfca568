"""Tables as CSV and Markdown. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .cells import ReportTable

# Where a cell may begin, whichever of the usual separators a spreadsheet splits at.
_SPREADSHEET_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])|^(?=[\t\r])')
_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~$!#:@])")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


def to_csv(lines: Iterable[Iterable[Any]]) -> str:
    """Return lines of cells as CSV."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerows(map(_escape_formula, line) for line in lines)
    return file.getvalue()


def records_to_csv(records: Sequence[Mapping[str, object]]) -> str:
    """Return the records as CSV, with a column for each key that any of them has."""
    header = list(dict.fromkeys(key for record in records for key in record))
    return to_csv([header, *(map(record.get, header) for record in records)])


def to_markdown(tables: Sequence[ReportTable], notes: Sequence[str]) -> str:
    """Return the tables and then the notes as Markdown."""
    blocks = []
    for table in tables:
        header, *body = ([_escape_markdown(cell) for cell in line] for line in table)
        alignment = ["---"] + ["---:"] * (len(header) - 1)
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in [header, alignment, *body]))
    blocks += map(_escape_markdown, notes)
    return "\n\n".join(blocks) + "\n"


def _escape_formula(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and not _SIGNED_NUMBER.fullmatch(value):
        return _SPREADSHEET_FORMULA.sub(lambda match: f"{match[0]}'", value)
    return value


def _escape_markdown(text: str) -> str:
    one_line = " ".join(text.split())
    return _MARKDOWN_SPECIAL.sub(r"\\\1", one_line)
