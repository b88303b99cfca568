"""The definition of a write option, from which its flag, its argument and its records follow."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .checkers import Checker
from .keys import Key


class Decides(Enum):
    """What changes with an option's value. A source's request remembers all but NOTHING."""

    PIXELS = auto()
    """How an image is stored. The manifest records it, and --like takes it from there."""
    SAMPLE = auto()
    """Which images are drawn, and their labels. --like draws none, and so refuses it."""
    REACH = auto()
    """Which originals can be found and read. It applies with --like too."""
    NOTHING = auto()
    """The files come out the same."""


@dataclass(frozen=True)
class WriteKey(Key):
    """An option of `dsb-write` and of `write`.

    In its texts, {default} stands for its default, and {n_val} for that option's flag or argument.

    Attributes:
        decides: What changes with its value.
        group: The heading that its flag has in --help.
        metavar: What --help calls its value.
        in_python: More help, which holds only for `write`.
        has_flag: Whether the command has a flag of its name.
    """

    decides: Decides
    group: str = ""
    metavar: str | None = None
    in_python: str = ""
    has_flag: bool = True


def option(default: Any, checker: Checker, help: str, decides: Decides, **attributes: Any) -> Any:
    """Declare a write option as a dataclass's field. The arguments are those of `WriteKey`."""
    return WriteKey(default, checker, help, decides, **attributes).field()


def as_flag(name: str) -> str:
    """Return the flag that stands for an argument of `write`."""
    return f"--{name.replace('_', '-')}"
