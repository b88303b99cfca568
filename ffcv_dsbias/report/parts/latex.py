"""A table as a LaTeX float that needs only booktabs. A user's text stays text."""

import math
import re
import textwrap
import unicodedata

from .cells import ReportTable

_ESCAPES = {
    "#": r"\#",
    "$": r"\$",
    "%": r"\%",
    "&": r"\&",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    # The \\ that ends a line would take these for its own options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
# The accents that pdfLaTeX's default font can put on a letter.
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_ALSO_IN_PDFLATEX = "ßæÆøØœŒłŁ–—‘’“”…×µ°"  # noqa: RUF001
_LONG_WORD = re.compile(r"\S{13,}")

# Widths are in characters of the table's font.
_COLUMN_WIDTH = 52
_PAGE_WIDTHS = {"footnotesize": 82, "scriptsize": 92}
_GAP = 2
_LONGEST_UNBROKEN = 16
_LONGEST_HEADING_WORD = 12
_MOST_LINES = 40  # in the larger font, which leaves a page room for the caption
_LINES_ON_A_PAGE = 52  # in the smaller font
_MOST_FLOATS_WAITING = 10


def to_latex(table: ReportTable, caption: str) -> str:
    """Return a booktabs table under its caption, in as many floats as it needs pages.

    One too wide for a column spans the page. Floats, unlike longtable, work in two columns too.
    """
    header, *body = table
    widths = [_width(column) for column in zip(*table, strict=True)]
    is_wide = sum(widths) + _GAP * len(widths) > _COLUMN_WIDTH
    environment = "table*" if is_wide else "table"
    font = "footnotesize"
    if _count_lines(body, widths, _PAGE_WIDTHS[font]) > _MOST_LINES:
        font = "scriptsize"
    shares = _paragraph_shares(widths, _PAGE_WIDTHS[font])
    alignment = [
        f"p{{{share:.2f}\\linewidth}}" if share else "r" if number else "l"
        for number, share in enumerate(shares)
    ]
    headings = [
        _cell(text, share) if share else _heading(text, width, side)
        for text, width, share, side in zip(header, widths, shares, alignment, strict=True)
    ]
    lines = []
    for number, rows in enumerate(_pages(body, widths, _PAGE_WIDTHS[font])):
        if number and not number % _MOST_FLOATS_WAITING:
            lines.append(r"\clearpage")
        lines += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            r"\addtocounter{table}{-1}\caption[]{Continued.}"
            if number
            else rf"\caption{{{_breakable(caption)}}}",
            r"\smallskip",
            rf"\{font}",
            r"\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{''.join(alignment)}}}",
            r"\toprule",
            " & ".join(headings) + r" \\",
            r"\midrule",
            *(" & ".join(map(_cell, line, shares)) + r" \\" for line in rows),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _pages(body: ReportTable, widths: list[int], page_width: int) -> list[ReportTable]:
    """Divide the rows into runs that each fit a page."""
    pages: list[ReportTable] = [[]]
    used = 0
    for row in body:
        lines = _count_lines([row], widths, page_width)
        if pages[-1] and used + lines > _LINES_ON_A_PAGE:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += lines
    return pages


def _width(column: tuple[str, ...]) -> int:
    """Return the width that a column needs, if its heading takes several lines."""
    heading, *cells = column
    longest_word = max(map(len, heading.split()), default=1)
    # A space or a point is half as wide as a digit.
    lengths = [len(cell) - (cell.count(" ") + cell.count(".")) // 2 for cell in cells]
    return max([min(longest_word, _LONGEST_HEADING_WORD), *lengths])


def _count_lines(body: ReportTable, widths: list[int], page_width: int) -> int:
    """Return about how many lines the rows take, once their long cells are wrapped."""
    rooms = [share * page_width or math.inf for share in _paragraph_shares(widths, page_width)]
    lines = 0
    for row in body:
        lines += 1 + max(int(len(cell) / room) for cell, room in zip(row, rooms, strict=True))
    return lines


def _paragraph_shares(widths: list[int], page_width: int) -> list[float]:
    """Return the share of the page for each column that must be wrapped, and 0 for the others."""
    excess = sum(widths) + _GAP * len(widths) - page_width
    long_widths = [width if width > _LONGEST_UNBROKEN else 0 for width in widths]
    if excess <= 0 or not any(long_widths):
        return [0.0] * len(widths)
    room = (sum(long_widths) - excess) / page_width
    roots = [width**0.5 for width in long_widths]  # so that one long name starves no column
    return [max(room * root / sum(roots), 0.14) if root else 0.0 for root in roots]


def _heading(text: str, width: int, side: str) -> str:
    lines = [_escape(line) for line in textwrap.wrap(text, width)]
    if len(lines) < 2:
        return "".join(lines)
    return rf"\shortstack[{side}]{{" + r"\\".join(lines) + "}"


def _cell(text: str, share: float) -> str:
    if share:
        # \raggedright would redefine the \\ that ends the line.
        return rf"\rightskip=0pt plus 1fil\relax {_breakable(text)}"
    # After a rule or a line's end, booktabs would take a bracket for an option.
    return f"{{}}{_escape(text)}" if text.lstrip().startswith("(") else _escape(text)


def _breakable(text: str) -> str:
    """Escape text, and let a line end inside its long words."""
    words = []
    for word in text.split():
        pieces = (
            re.findall(r"[^_+/]{1,12}[_+/]*|[_+/]+", word) if _LONG_WORD.match(word) else [word]
        )
        words.append(r"\allowbreak{}".join(map(_escape, pieces)))
    return " ".join(words)


def _escape(text: str) -> str:
    one_line = unicodedata.normalize("NFC", " ".join(text.split()))
    escaped = "".join(_escape_character(char) for char in one_line if char.isprintable())
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _escape_character(char: str) -> str:
    """Escape one character. pdfLaTeX shows the code of one that it lacks, and does not stop."""
    if char in _ESCAPES or char.isascii() or char in _ALSO_IN_PDFLATEX:
        return _ESCAPES.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if char < "\u0180" and letter.isascii() and all(mark in _ACCENTS for mark in marks):
        return char
    return rf"\ifdefined\Umathchar {char}\else(U+{ord(char):04X})\fi{{}}"
