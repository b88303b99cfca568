"""Delimited text as people and their tools save it."""

import csv
import io
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import webencodings

from ...common.errors import DsbError
from ..places.streams import decompressed

_DELIMITERS = "\t,;|"
_SCHEMES = ("http://", "https://")
LINES_SEARCHED = 50  # for the header
_LINES_IN_A_RECORD = 500
_LONGEST_LINE = 32 << 20
_CHUNK_BYTES = 1 << 16
# What may surround a cell, beside the white space that str.strip knows.
_PADDING = ' "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}'

csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))  # a cell may hold an outline


def clean_cell(cell: str) -> str:
    """Return a cell without the white space and the quotes around it."""
    return cell.strip().strip(_PADDING).strip()


def tidy(name: str) -> str:
    """Return a column's name as it is compared: without case, spaces, `_` or `-`."""
    return "".join(clean_cell(name).casefold().replace("_", " ").replace("-", " ").split())


def is_url(cell: str) -> bool:
    """Return whether a clean cell starts as an http or https URL does."""
    # The first test settles most cells, and is quicker.
    return cell.startswith(_SCHEMES) or cell[:8].lower().startswith(_SCHEMES)


@dataclass(frozen=True)
class TextTable:
    """A table that is being read.

    `rows` gives each row with its line number. A table with no header has no `names`.
    """

    names: list[str]
    width: int
    delimiter: str
    rows: Iterator[tuple[int, list[str]]]

    def find(self, *wanted: str) -> int | None:
        """Return the index of the first of the `wanted` columns that the table has."""
        names = list(map(tidy, self.names))
        return next((names.index(tidy(name)) for name in wanted if tidy(name) in names), None)


def text_lines(stream: BinaryIO, name: str) -> Iterator[str]:
    """Yield the lines of a file, which may be compressed, with each line ending made a newline."""
    start = ""  # of a line that goes on in the next chunk
    for text in _text_chunks(decompressed(stream)):
        *lines, rest = text.split("\n")
        for line in lines:
            yield f"{start}{line}\n"
            start = ""
        start += rest
        if len(start) >= _LONGEST_LINE:
            raise DsbError(f"{name} has a line of over 32 MB, so it is no table. Leave it out.")
    if start:
        yield start


def _text_chunks(stream: Any) -> Iterator[str]:
    """Decode UTF-8, or what a BOM names. A caption in another encoding must not stop the job."""
    decoder = webencodings.IncrementalDecoder("utf-8", errors="surrogateescape")
    with_newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while chunk := stream.read1(_CHUNK_BYTES):
        yield with_newlines.decode(chunk)
    yield with_newlines.decode(b"", final=True)


def _quoted(text: str, delimiter: str) -> list[str] | None:
    """Return the cells of one record by CSV's rules for quotes, or None if it breaks them."""
    try:
        rows = list(csv.reader([text], delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None
    return rows[0] if len(rows) == 1 else None


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n")
    quoted = _quoted(line, delimiter) if '"' in line else None
    return [clean_cell(cell) for cell in quoted or line.split(delimiter)]


def _records(
    lines: Iterator[str], number: int, delimiter: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with its line's number. `number` lines precede `lines`."""
    ahead: deque[str] = deque()  # lines that were read in search of a record's end
    while line := ahead.popleft() if ahead else next(lines, ""):
        number += 1
        start = number
        cells = None
        if '"' in line:
            cells = _quoted(line, delimiter)
            if cells is None:
                cells, extra_lines = _multiline_record(line, ahead, lines, delimiter, width)
                number += extra_lines
        cells = cells or line.split(delimiter)
        # The first test settles most rows, and is quicker.
        if cells[0][:1].isalnum() or any(map(clean_cell, cells)):
            yield start, cells


def _multiline_record(
    line: str, ahead: deque[str], lines: Iterator[str], delimiter: str, width: int
) -> tuple[list[str] | None, int]:
    """Return the cells of a record that goes on after `line`, and how many more lines it takes.

    WIT has line breaks inside quotes, and CC12M has captions that open a quote and never close it.
    So a record goes on over lines only if that completes it, and swallows no line that is a row.
    Lines that are read and not taken are left in `ahead`.
    """
    for count in range(1, _LINES_IN_A_RECORD + 1):
        if len(ahead) < count:
            ahead.append(next(lines, ""))
        following = ahead[count - 1]
        if not following or (following.count(delimiter) >= width - 1 and is_url(following)):
            break
        if '"' not in following:
            continue
        cells = _quoted("".join([line, *itertools.islice(ahead, count)]), delimiter)
        if not cells:
            continue
        if len(cells) != width:
            break
        for _ in range(count):
            ahead.popleft()
        return cells, count
    return None, 0


def read_text_table(
    stream: BinaryIO, name: str, is_header: Callable[[TextTable], bool]
) -> TextTable:
    """Open a table at the first line that `is_header` accepts, or else that has a URL for a cell.

    With neither, it is returned with no rows, and its likeliest header for a message.
    """
    lines = text_lines(stream, name)
    first = list(itertools.islice(lines, LINES_SEARCHED))
    readings = list(_readings_as_header(first))
    for number, table in readings:
        if is_header(table):
            header = table.names
            skipped = number + 1
            delimiter = table.delimiter if table.width > 1 else "\t"
            break
    else:
        with_urls = [number for number, table in readings if any(map(is_url, table.names))]
        if not with_urls:
            tables = (table for _, table in readings)
            empty = TextTable([], 0, "\t", iter(()))
            return max(tables, key=lambda table: table.width, default=empty)
        header = []
        skipped = with_urls[0]
        delimiter = _delimiter_without_header([first[number] for number in set(with_urls)])
        above = _cells(first[skipped - 1], delimiter) if skipped else []
        if all(above) and len(above) == len(_cells(first[skipped], delimiter)) > 1:
            header = above  # of names that we do not know
    width = len(header or _cells(first[skipped], delimiter))
    rest = itertools.chain(first[skipped:], lines)
    return TextTable(header, width, delimiter, _records(rest, skipped, delimiter, width))


def _readings_as_header(lines: list[str]) -> Iterator[tuple[int, TextTable]]:
    """Yield each line's index and the table it would head, by each delimiter, commonest first."""
    for number, line in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            names = _cells(line, delimiter)
            yield number, TextTable(names, len(names), delimiter, iter(()))


def _delimiter_without_header(lines: list[str]) -> str:
    """Return a delimiter that every line has, so that bare URLs are not split at their commas."""
    for delimiter in _DELIMITERS:
        if all(len(_cells(line, delimiter)) > 1 for line in lines):
            return delimiter
    return "\t"
