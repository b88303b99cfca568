"""A study's findings in plain words."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..config.write_keys import as_flag
from ..report.parts.cells import p_text

UNREAD = ("damaged_shard", "failed_download", "nested_too_deep", "unopened")
"""The reasons for which files that may hold images were not read."""
SLIGHT_LEAD = 0.2
"""An accuracy is only a little above chance up to this share of the way to its most."""


@dataclass(frozen=True)
class Verdict:
    """An answer and some paragraphs, which are made from a stored result's facts.

    Attributes:
        answer: The main finding, with which the terminal and the page open.
        grounds: The rest of the answer's paragraph, if there is any.
        after: The paragraphs that follow it.
        before: Those that precede it in `lines`. They too follow it in `paragraphs`.
    """

    answer: str
    grounds: str
    after: Sequence[str] = ()
    before: Sequence[str] = ()

    @property
    def paragraphs(self) -> list[str]:
        """All but the answer."""
        return [text for text in (self.grounds, *self.before, *self.after) if text]

    @property
    def lines(self) -> list[str]:
        """The whole paragraphs, with the answer in its place."""
        return [*self.before, f"{self.answer} {self.grounds}".rstrip(), *self.after]

    @property
    def text(self) -> str:
        """The `verdict` that a result stores for its users. Our own code never reads it."""
        return "\n".join(self.lines)


def with_interval(accuracy: float, interval: list[float], p_value: float | None = None) -> str:
    """Return an accuracy with its interval, and its p-value if it has one."""
    tested = "" if p_value is None else f", {p_text(p_value, 'p ')}"
    return f"{accuracy:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%}{tested})"


def on_skipped(skipped: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Say how many of each source's files could not be used, if any, and why."""
    parts = [
        f"{in_words([f'{count:,} as {reason}' for reason, count in reasons.items()])} in {name}"
        for name, reasons in skipped.items()
    ]
    if parts:
        yield f"Some files were skipped: {'; '.join(parts)}."


def command(verb: str, given: Sequence[str], options: Mapping[str, object]) -> str:
    """Return a `dsb` command, quoted for a shell. An option that is None or false is left out."""
    words = ["dsb", verb, *given]
    for name, value in options.items():
        if value:
            words += [as_flag(name)] if value is True else [as_flag(name), str(value)]
    return shlex.join(words)


def in_words(items: Sequence[str]) -> str:
    """Return some items as "a, b and c"."""
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
