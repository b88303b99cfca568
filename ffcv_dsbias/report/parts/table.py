"""A table with all that it needs to stand alone in a file."""

import functools
from collections.abc import Callable, Sequence

from .cells import ReportTable
from .export import to_csv, to_markdown
from .latex import to_latex

_MOST_TYPESET = 2000  # rows. A longer table is only a CSV.


class Table(list[list[str]]):
    """Lines of formatted cells, of which the first is the header.

    Args:
        lines: The cells.
        name: Its files are NAME.csv, NAME.md and NAME.tex.
        caption: What the figures are, with the model and the number of images behind them.
        caveats: Sentences that must go wherever the figures do.
        heading: What a page writes above it.
        shown: The most rows that a page or a terminal shows. Its files have them all.
        **fuller: The text of its `csv` or `md` file, where that holds more than the cells.
    """

    def __init__(
        self,
        lines: ReportTable,
        name: str,
        caption: str,
        caveats: Sequence[str] = (),
        *,
        heading: str = "",
        shown: int | None = None,
        **fuller: str,
    ) -> None:
        super().__init__(lines if shown is None else lines[: shown + 1])
        self._lines = lines
        self.heading = heading
        self.rows_left_out = len(lines) - len(self)
        self.name = name
        self.caption = caption
        self._caveats = caveats
        self._fuller = fuller

    def mapped(self, change: Callable[[str], str]) -> "Table":
        """Return the table with all its text passed through a function."""
        return Table(
            [list(map(change, line)) for line in self._lines],
            self.name,
            change(self.caption),
            list(map(change, self._caveats)),
            heading=self.heading,
            shown=len(self) - 1,
            **{kind: change(text) for kind, text in self._fuller.items()},
        )

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        texts = {"csv": to_csv(self._lines)}
        if len(self._lines) <= _MOST_TYPESET:
            texts["md"] = to_markdown([self._lines], [self.caption, *self._caveats])
            texts["tex"] = to_latex(self._lines, " ".join([self.caption, *self._caveats]))
        return texts | self._fuller

    def files(self, name: str | None = None) -> dict[str, str]:
        """Return the text of each of its files by the file's name, or under another `name`."""
        return {f"{name or self.name}.{suffix}": text for suffix, text in self._texts.items()}
