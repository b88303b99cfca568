"""What the tables of a report are made of."""

from collections.abc import Iterable

ReportTable = list[list[str]]
"""Lines of formatted cells. The first line is the header."""


def percent(share: float | str | None) -> str:
    """Format a share as a percentage with no sign. A word, such as a paper's "fail", is kept."""
    if share is None:
        return ""
    if isinstance(share, str):
        return share
    return f"{100 * share:.1f}"


def percent_interval(bounds: list[float]) -> str:
    """Format an interval of shares, as in "81.2 to 84.0"."""
    return " to ".join(map(percent, bounds))


def p_text(p_value: float, prefix: str = "") -> str:
    """Format a p-value. Below 0.0001 its approximation is too rough for the digits to count.

    With a prefix such as "p ", the text is an equation or an inequality.
    """
    if p_value < 1e-4:
        return f"{prefix}< 0.0001"
    return f"{prefix}= {p_value:.2g}" if prefix else f"{p_value:.2g}"


def count_span(counts: Iterable[int]) -> str:
    """Format the range of some counts, as in "900 to 1,000", or as one count if they are equal."""
    ordered = sorted(set(counts))
    return " to ".join(f"{count:,}" for count in dict.fromkeys([ordered[0], ordered[-1]]))


def share_span(shares: Iterable[float]) -> str:
    """Format the range of some shares, as in "81.2% to 84.0%", or as one if they are equal."""
    ordered = sorted(shares)
    return " to ".join(dict.fromkeys([f"{ordered[0]:.1%}", f"{ordered[-1]:.1%}"]))
