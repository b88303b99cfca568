"""A study's findings in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass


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


def in_words(items: Sequence[str]) -> str:
    """Return some items as "a, b and c"."""
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
