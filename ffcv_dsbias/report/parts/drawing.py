"""Matplotlib figures in one style, without pyplot's global state.

Every figure is as wide as a column of a paper. That is also about the width of a phone, so one
layout serves the PDF, the page and the PNG.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from warnings import catch_warnings, filterwarnings

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

BLUE = "#1f6fb2"  # our results
ORANGE = "#d9730d"  # the paper's results
GREY = "#777777"  # chance
GREEN = "#2e8b57"  # any other comparison
COLUMN_WIDTH = 3.25  # inches
LINE_HEIGHT = 0.14  # inches, of a line of text
CHARACTERS_ACROSS = 52  # of a legend, with room to spare

_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "text.parse_math": False,  # a name may have a $ in it
    "text.usetex": False,
    # Both come with Matplotlib. STIX matches a paper's Times, and is far quicker to embed in a PDF.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 8.5,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # to place a title itself, Matplotlib would measure every tick again
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "figure.labelsize": "medium",
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # TrueType, as publishers refuse the default Type 3
    "svg.hashsalt": "report",  # the ids are otherwise random
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
# Without dates, the same results give the same files.
_METADATA: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}
_DPI = 200
_WORD = re.compile(r"[^ +]+[ +]*|[ +]+")


@dataclass(frozen=True)
class Plot:
    """A finished figure. A page shows it as SVG, and plots/ has it as NAME.pdf and NAME.png."""

    name: str
    caption: str
    figure: Figure
    _files: dict[str, bytes] = field(default_factory=dict)

    def render(self, file_format: str) -> bytes:
        """Return the content of a "png", "pdf" or "svg" file."""
        if file_format not in self._files:
            file = io.BytesIO()
            metadata = _METADATA[file_format]
            with styled():
                self.figure.savefig(file, format=file_format, dpi=_DPI, metadata=metadata)
            self._files[file_format] = file.getvalue()
        return self._files[file_format]


@contextmanager
def styled() -> Iterator[None]:
    """Give the report's style to the figures that are drawn in the block."""
    with mpl.rc_context(_STYLE), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(height: float) -> Any:
    """Return an empty figure of a column's width, and of that height in inches."""
    return Figure(figsize=(COLUMN_WIDTH, height), layout="constrained")


def to_plot(figure: Any, name: str, caption: str) -> Plot:
    """Lay a figure out once for all its formats, since that takes longer than drawing it."""
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    return Plot(name, caption, figure)


def shorten(label: str, max_length: int = CHARACTERS_ACROSS) -> str:
    """Cut the middle out of a long label. Its end is kept, which is where an estimate is marked."""
    label = "".join(filter(str.isprintable, " ".join(label.split())))
    if len(label) <= max_length:
        return label
    return f"{label[: max_length // 2 - 1]}…{label[-max_length // 2 :]}"


def short_names(names: Sequence[str], max_length: int) -> list[str]:
    """Shorten some names, and keep them distinct by showing the part in which they differ."""
    short = [shorten(name, max_length) for name in names]
    for cut in set(short):
        alike = [name for name, own in zip(names, short, strict=True) if own == cut]
        if len(set(alike)) < 2:
            continue
        start = _common_length(alike)
        end = _common_length([name[start:][::-1] for name in alike])
        spare = max(max_length - 2 - (max(map(len, alike)) - start - end), 0)
        start, end = max(start - (spare + 1) // 2, 0), max(end - spare // 2, 0)
        for number, name in enumerate(names):
            if name in alike:
                middle = name[start : len(name) - end]
                short[number] = shorten("…" * bool(start) + middle + "…" * bool(end), len(name) + 2)
    return short


def _common_length(texts: Sequence[str]) -> int:
    """Return the number of characters with which all the texts begin."""
    differs = [len(set(letters)) > 1 for letters in zip(*texts, strict=False)]
    return [*differs, True].index(True)


def wrap(label: str, width: int, max_lines: int = 4) -> str:
    """Break a label after its spaces and plus signs. A word that is too long loses its middle."""
    lines = [""]
    for word in _WORD.findall(shorten(label, len(label))):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    if len(lines) > max_lines:
        lines = [*lines[: max_lines - 1], f"…{lines[-1]}"]
    return "\n".join(shorten(line, width) for line in lines)


def slanted(count: int) -> dict[str, Any]:
    """Return the style in which so many names fit along an x axis."""
    if count > 10:
        return {"rotation": 90}
    return {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def add_legend(figure: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put a legend under a figure, in as many columns as fit. The figure grows to hold it."""
    labels = [wrap(label, CHARACTERS_ACROSS - 4, max_lines=2) for label in labels]
    handle_length = 6  # in characters
    columns = max(1, CHARACTERS_ACROSS // (max(map(len, labels)) + handle_length))
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def figure_with_rows(labels: Sequence[str], y_label: str) -> tuple[Any, Any]:
    """Return a figure and its axes, with the labels down the y axis."""
    labels = [wrap(label, 24) for label in labels]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = new_figure(0.6 + len(labels) * (0.05 + LINE_HEIGHT * lines))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels, linespacing=1)
    axes.set(ylim=(len(labels) - 0.4, -0.6), ylabel=y_label)
    axes.grid(True)
    return figure, axes


def line_style(number: int) -> dict[str, Any]:
    """Return the colour and the dashes of a series. The dashes change when the colours run out."""
    colours = mpl.colormaps["tab10"]
    cycle, colour = divmod(number, colours.N)
    return {"color": colours(colour), "linestyle": _DASHES[cycle % len(_DASHES)]}


def plain_log_axis(axes: Any) -> None:
    """Make the x axis logarithmic, with round numbers for ticks in place of powers of ten."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high / low < 20 else (1,)
    locator = LogLocator(subs=steps) if high / low > 5 else MaxNLocator(3)
    axes.xaxis.set(major_locator=locator, major_formatter="{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
