"""Matplotlib figures in one style, without pyplot's global state."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from warnings import catch_warnings, filterwarnings

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

OURS, PAPERS, QUIET = "#1f6fb2", "#d9730d", "#777777"
WIDTH = 9
_STYLE: Any = {
    "text.parse_math": False,  # a name may have a $ in it
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    png: bytes


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(height: float, width: float = WIDTH) -> Any:
    return Figure(figsize=(width, height), layout="constrained")


def finish(figure: Figure, name: str, caption: str) -> Plot:
    figure.savefig(file := io.BytesIO(), format="png", dpi=120, metadata={"Software": None})
    return Plot(name, caption, file.getvalue())


def brief(name: str, most: int = 56) -> str:
    """For a label. Its end is kept, which is where an estimate is marked."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"


def line_style(number: int) -> dict[str, Any]:
    colour = mpl.colormaps["tab10"](number % 10)
    return {"color": colour, "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def plain_log_axis(axes: Any) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1, 1.5, 2, 3, 4, 5, 7) if high / low < 12 else (1, 2, 5)
    locator = LogLocator(subs=steps) if high / low > 3 else MaxNLocator(6)
    axes.xaxis.set(major_locator=locator, major_formatter="{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
