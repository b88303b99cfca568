"""Checkers for config values. fastargs' own read "false" as true and 2.5 as 2."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import fastargs.validation

from ..common.errors import DsbError
from ..common.workspace import source_names
from .input_spec import CUES, SIZED_CUES
from .reference import CORRUPTIONS

MATCHABLE = ("resolution", "quality", "aspect", "format", "bytes_per_pixel")
_NO_LIMIT = 10**12
_LONGEST_LIST = 16
_KIND_AND_AMOUNT = re.compile(r"\s*[:= ]\s*")


class Checker(fastargs.validation.Checker):
    """`check` returns a value or raises, and `help` ends the sentence "KEY must be ...".

    To give a more exact reason, `check` raises DsbError. Its text then follows "KEY: ".
    """

    is_list = False
    """Whether one value is itself a list, so that a sweep must not take a,b for two values."""


def items_of(value: Any) -> Sequence[Any]:
    """Return the items of a list, or of text such as "a,b,c"."""
    if isinstance(value, list | tuple | range):
        return value
    return [item.strip() for item in str(value).strip("[] ").split(",")]


def _number(value: Any) -> Fraction:
    """Parse a number exactly. It takes 1e6, 1_000 and 20/300, but not nan or inf."""
    text = str(value).strip()
    exponent = text.lower().partition("e")[2]
    if len(exponent) > 4:  # such a power would take for ever
        raise ValueError(value)
    return Fraction(text)


def _in_our_spelling(value: Any) -> str:
    text = str(value).strip().lower().replace("-", "_")
    return text.replace("gray", "grey").replace("color", "colour")


@dataclass(frozen=True)
class Int(Checker):
    """A whole number from `low` to `high`."""

    low: int
    high: float = _NO_LIMIT

    def check(self, value: Any) -> int:
        is_scalar = hasattr(value, "__index__") and not isinstance(value, bool)  # as a tensor is
        number = _number(value.__index__() if is_scalar else value)
        # "1.000" is a thousand in much of the world.
        if number.denominator != 1 or str(value).endswith(".000"):
            raise ValueError(value)
        if not self.low <= number <= self.high:
            raise ValueError(value)
        return int(number)

    def help(self) -> str:
        bounds = f"from {self.low} to {self.high}" if self.high < _NO_LIMIT else f">= {self.low}"
        return f"a whole number {bounds}, without separators"


class IntOrAuto(Int):
    """A whole number, or the word auto."""

    def check(self, value: Any) -> Any:
        return "auto" if str(value).strip().lower() == "auto" else super().check(value)

    def help(self) -> str:
        return f"auto or {super().help()}"


class Ints(Int):
    """One or more whole numbers, each kept once."""

    is_list = True

    def check(self, value: Any) -> Any:
        numbers = [Int.check(self, item) for item in items_of(value)]
        if not numbers:
            raise ValueError(value)
        return tuple(dict.fromkeys(numbers))

    def help(self) -> str:
        return f"one or more whole numbers >= {self.low}, as in 3,4"


@dataclass(frozen=True)
class Float(Checker):
    """A number from 0 to `limit`. With `below`, the limit itself is refused."""

    limit: float = float("inf")
    below: bool = False

    def check(self, value: Any) -> float:
        number = float(_number(value))
        if not 0 <= number <= self.limit or (self.below and number == self.limit):
            raise ValueError(value)
        return number

    def help(self) -> str:
        sign = "<" if self.below else "<="
        bound = f" and {sign} {self.limit:g}" if self.limit < float("inf") else ""
        return f"a number >= 0{bound}, such as 0.5 or 1e-3"


@dataclass(frozen=True)
class PositiveFloats(Checker):
    """A few numbers above 0 and at most `most`, each kept once."""

    most: float
    is_list = True

    def check(self, value: Any) -> tuple[float, ...]:
        numbers = tuple(dict.fromkeys(float(_number(item)) for item in items_of(value)))
        if not 0 < len(numbers) <= _LONGEST_LIST:
            raise ValueError(value)
        if not all(0 < number <= self.most for number in numbers):
            raise ValueError(value)
        return numbers

    def help(self) -> str:
        return f"up to {_LONGEST_LIST} numbers above 0 and at most {self.most:g}, as in 0.5,2/3"


class Bool(Checker):
    """True or false, in any of the usual words."""

    def check(self, value: Any) -> bool:
        word = str(value).strip().lower()
        if word in ("true", "yes", "on", "1"):
            return True
        if word in ("false", "no", "off", "0"):
            return False
        raise ValueError(value)

    def help(self) -> str:
        return "true or false"


@dataclass(frozen=True)
class Choice(Checker):
    """One of some words, in either case."""

    options: Sequence[str]

    def check(self, value: Any) -> str:
        word = str(value).strip().lower()
        if word not in self.options:
            raise ValueError(value)
        return word

    def help(self) -> str:
        return f"one of {', '.join(self.options)}"


class Text(Checker):
    """Any text or path that is not empty."""

    def check(self, value: Any) -> str:
        text = os.fspath(value)
        if not text:
            raise DsbError("it is empty. Give a value, or leave it out.")
        return text

    def help(self) -> str:
        return "text"


class AsGiven(Checker):
    """Any value, for a key that is checked where it is used."""

    def check(self, value: Any) -> Any:
        return value

    def help(self) -> str:
        return "anything"


class WandbProject(Checker):
    """A project of Weights & Biases, which may follow its entity and a slash."""

    _NAME = r"[^/\\#?%:,]{1,128}"
    _SWITCHES = ("true", "false")  # typed by someone who takes the key for a switch

    def check(self, value: Any) -> str:
        text = str(value).strip()
        if text.lower() in self._SWITCHES or not re.fullmatch(
            f"({self._NAME}/)?{self._NAME}", text
        ):
            raise ValueError(value)
        return text

    def help(self) -> str:
        return "a project's name or ENTITY/PROJECT, without any of \\#?%:,"


class SourceNames(Checker):
    """Names of written sources."""

    is_list = True

    def check(self, value: Any) -> tuple[str, ...]:
        if not isinstance(value, str | list | tuple):
            raise ValueError(value)
        return source_names(value) if value not in ([], ()) else ()

    def help(self) -> str:
        return "a list of sources, or a,b,c"


class ClassNames(Checker):
    """Names of a labelled source's classes, each kept once."""

    is_list = True

    def check(self, value: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(item) for item in items_of(value) if item != ""))

    def help(self) -> str:
        return "a list of classes, or a,b,c"


class TraitNames(Checker):
    """Traits to match on, in a fixed order. `true` stands for resolution and quality."""

    is_list = True
    _SYNONYMS = (("size", "resolution"), ("jpeg_quality", "quality"))

    def check(self, value: Any) -> tuple[str, ...]:
        words = {_in_our_spelling(item) for item in items_of(value)}
        words -= {"", "none", "null", "false"}
        if words == {"true"}:
            return "resolution", "quality"
        names = {dict(self._SYNONYMS).get(word, word) for word in words}
        if not names <= set(MATCHABLE):
            raise ValueError(value)
        return tuple(name for name in MATCHABLE if name in names)

    def help(self) -> str:
        return f"none, or some of {', '.join(MATCHABLE)}"


class CorruptionName(Checker):
    """The word none, or a corruption and its amount."""

    def check(self, value: Any) -> str:
        text = str(value).strip().lower()
        if text == "none":
            return text
        kind, amount = _KIND_AND_AMOUNT.split(text.replace("low-res", "low_res"))
        low, high = CORRUPTIONS[kind]
        number = float(_number(amount))
        if not low <= number <= high:
            raise ValueError(value)
        return f"{kind}:{number:g}"

    def help(self) -> str:
        kinds = [
            f"{kind}:X with X from {low} to {high}" for kind, (low, high) in CORRUPTIONS.items()
        ]
        return f"none, {', '.join(kinds)}"


class CueName(Checker):
    """A cue, with a size if it takes one."""

    def check(self, value: Any) -> str:
        kind, *sizes = _KIND_AND_AMOUNT.split(_in_our_spelling(value))
        if not sizes and kind in CUES:
            return kind
        if len(sizes) == 1 and kind in SIZED_CUES:
            return f"{kind}:{Int(1, 4096).check(sizes[0])}"
        raise ValueError(value)

    def help(self) -> str:
        return f"one of {', '.join(CUES)}, where {', '.join(SIZED_CUES)} may end as in :16"


class Channels(Checker):
    """1 for grey, or 3 for colour."""

    def check(self, value: Any) -> int:
        count = Int(1).check(value)
        if count not in (1, 3):
            raise ValueError(value)
        return count

    def help(self) -> str:
        return "1 or 3"


class ResolutionShares(Checker):
    """Shares of the resolution, of which the last is 1."""

    is_list = True

    def check(self, value: Any) -> tuple[float, ...]:
        shares = tuple(float(_number(item)) for item in items_of(value))
        if not 0 < len(shares) <= _LONGEST_LIST or shares[-1] != 1:
            raise ValueError(value)
        if not all(0 < share <= 1 for share in shares):
            raise ValueError(value)
        return shares

    def help(self) -> str:
        return (
            f"up to {_LONGEST_LIST} shares of data.resolution, above 0 and ending with 1, "
            "as in 4/7,0.75,1"
        )
