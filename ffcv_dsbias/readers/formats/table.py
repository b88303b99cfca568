"""Tables of URLs, and Kaggle's WIT tables, whose rows hold the image itself in base64."""

import base64
import binascii
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from ...common.errors import Unusable
from ..items import VALUE_MET, Columns, Item, LeftOut, Listing
from ..labels import as_label
from ..places.local import Local
from ..splits import SPLIT_COLUMNS, stated_split
from ..tables.filters import Filter
from ..tables.rows import RowFilter, open_table, require_column, row_filter
from ..tables.text import TextTable, clean_cell, is_url
from .base import Context

_URL_COLUMNS = ("image_url", "downloadurl", "url", "img_url", "image_link", "link")
_YFCC_URL_BY_WIDTH = {23: 14, 25: 16}  # the last of its columns is 1 for a video
_BASE64_STARTS = ("/9j/", "iVBORw0K", "R0lGOD", "UklGR")  # JPEG, PNG, GIF and WebP
_IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".gif", ".webp")


def _opened(location: Local, file: str, columns: Columns) -> AbstractContextManager[TextTable]:
    wanted = [columns.url] if columns.url else _URL_COLUMNS
    others = ["marker", "status", "error_message", *(rule.column for rule in columns.filters)]
    others += [*SPLIT_COLUMNS, *filter(None, [columns.label])]
    return open_table(location, file, wanted, others)


def list_images(context: Context, file: str, cursor: int) -> Listing:
    """List each row's URL, or the row itself if it holds an image.

    The key is the URL, so neither the rows' order nor a repeated row changes the sample.
    """
    columns = context.columns
    where = context.location.path(file)
    with _opened(context.location, file, columns) as table:
        if not table.names:
            yield from _without_header(table, file, cursor, columns, where)
            return
        first = list(itertools.islice(table.rows, 1))
        first_cells = first[0][1] if first else []
        column = _url_column(table, first_cells, columns, where)
        if column is None:
            shown = ", ".join(repr(name[:40]) for name in table.names[:12])
            warning = f"{file} has no clear column of URLs among {shown}. --url-column names one."
            yield LeftOut("table_without_urls", warning), 0
            return
        filters = list(columns.filters)
        if table.find("downloadurl") is not None and table.find("marker") is not None:
            filters.append(Filter("marker", ("0", "")))  # YFCC's photographs
        if table.find("status") is not None and table.find("error_message") is not None:
            filters.append(Filter("status", ("success",)))  # what img2dataset could download
        objection = row_filter(table, filters, where) if filters else None
        labels = None
        if columns.label:
            labels = require_column(table, columns.label, where, "--label-column")
        rows = itertools.chain(first, table.rows)
        yield from _rows(table, rows, file, cursor, column, objection, labels, columns.filters)


def holds_images(context: Context, file: str) -> bool:
    """Return whether a table's rows hold images, and not only their URLs."""
    with _opened(context.location, file, Columns()) as table:
        first = None if table.names else next(table.rows, None)
    return first is not None and _has_image(first[1])


def _has_image(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and clean_cell(cells[1]).startswith(_BASE64_STARTS)


def _url_column(
    table: TextTable, first_cells: Sequence[str], columns: Columns, where: str
) -> int | None:
    """Return the column that the user named, else one with a usual name, else the only likely."""
    if columns.url:
        return require_column(table, columns.url, where, "--url-column")
    usual = table.find(*_URL_COLUMNS)
    if usual is not None:
        return usual
    with_urls = [i for i, cell in enumerate(first_cells) if is_url(clean_cell(cell))]
    return with_urls[0] if len(with_urls) == 1 else None


def _without_header(
    table: TextTable, file: str, cursor: int, columns: Columns, where: str
) -> Listing:
    """List a table whose layout must be told from its first row."""
    if columns.url or columns.filters:
        require_column(table, columns.url or columns.filters[0][0], where, "a header row")
    first = next(table.rows, None)
    if first is None:
        return
    rows = itertools.chain([first], table.rows)
    cells = list(map(clean_cell, first[1]))
    yfcc_column = _YFCC_URL_BY_WIDTH.get(len(cells))
    if _has_image(cells):
        for line, _ in rows:
            if line >= cursor:
                yield Item(f"{file}/{line}", file, (line, 0)), line
    elif yfcc_column is not None and is_url(cells[yfcc_column]):
        yield from _rows(table, rows, file, cursor, yfcc_column, _video_marker)
    else:
        column = next((i for i, cell in enumerate(cells) if is_url(cell)), 0)
        yield from _rows(table, rows, file, cursor, column, None)


def _video_marker(row: Sequence[str]) -> str:
    """Rule out the videos in YFCC's table."""
    return "marker=1" if row[-1].strip() == "1" else ""


def _rows(
    table: TextTable,
    rows: Iterable[tuple[int, list[str]]],
    file: str,
    cursor: int,
    column: int,
    objection: RowFilter | None,
    labels: int | None = None,
    filters: Sequence[Filter] = (),
) -> Listing:
    """List the URLs in one column, from the line `cursor` on. `labels` is the classes' column.

    The first row that has each of the values of `filters` is reported.
    """
    unmet = {
        f"{rule.column}={value}": (table.find(rule.column), has)
        for rule in filters
        for value, has in rule.each_value().items()
    }
    splits = table.find(*SPLIT_COLUMNS)
    for number, row in rows:
        if number < cursor:
            continue
        if unmet:
            for name in [name for name, (at, has) in unmet.items() if has(_cell(table, row, at))]:
                del unmet[name]
                yield LeftOut(VALUE_MET, example=name), number
        url = clean_cell(row[column]) if column < len(row) else ""
        if len(row) > table.width and table.delimiter != "\t":
            url = _with_its_commas(table, row, column)
            if not url:
                warning = f"{file} has rows with more cells than columns. Quote their cells."
                yield LeftOut("ambiguous_row", warning), number
                continue
        if not is_url(url):
            yield LeftOut("not_http"), number
        elif objection and (value := objection(row)):
            yield LeftOut("filtered", example=value), number
        elif labels is None and splits is None:
            yield Item(url), number
        else:
            label = as_label(_cell(table, row, labels))
            stated = "" if splits is None else stated_split(_cell(table, row, splits))
            yield Item(url, label=label, stated=stated), number


def _cell(table: TextTable, row: Sequence[str], column: int | None) -> str:
    """Return a row's cell, or "" if the row's length leaves it in doubt."""
    is_there = column is not None and column < len(row) <= table.width
    return clean_cell(row[column or 0]) if is_there else ""


def _with_its_commas(table: TextTable, row: Sequence[str], column: int) -> str:
    """Return the URL in a row with unquoted delimiters, or "" if its end cannot be told."""
    cells = list(row[column:])
    while len(cells) > 1 and not clean_cell(cells[-1]):
        cells.pop()
    if column == table.width - 1:
        return clean_cell(table.delimiter.join(cells))
    if column + len(cells) <= table.width:  # only empty cells were in excess
        return clean_cell(cells[0])
    excess = column + len(cells) - table.width
    for count in range(1, excess + 2):
        url = clean_cell(table.delimiter.join(cells[:count]))
        if url.lower().endswith(_IMAGE_ENDINGS) or cells[count].startswith(" "):
            return url
    return ""


def read_images(context: Context, items: Sequence[Item]) -> Iterator[bytes | Unusable]:
    """Yield the images that rows hold in base64. URLs are left to the downloader."""
    with _opened(context.location, items[0].file, Columns()) as table:
        for item in items:
            row: list[str] = next((cells for n, cells in table.rows if n == item.place[0]), [])
            try:
                data = base64.b64decode(row[1])
            except (IndexError, binascii.Error, ValueError):
                data = b""
            yield Unusable("too_large") if len(data) > context.limits.bytes else data
