"""Checkers for the values in a recipe's file, whose scalars are all read as text."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from typing import Any

from ..common.errors import DsbError, did_you_mean
from ..config.checkers import Checker, Choice
from ..config.keys import Key, checked
from .tables.filters import Filters


class Words(Checker):
    """Any text, without the spaces around it."""

    def check(self, value: Any) -> str:
        return str.strip(value)

    def help(self) -> str:
        return "text, such as '[a]: b' with its quotes"


@dataclass(frozen=True)
class Pattern(Words):
    """A regular expression. It must have a group if `group` says what that stands for."""

    group: str = ""

    def check(self, value: Any) -> str:
        try:
            pattern = re.compile(super().check(value))
        except re.error as error:
            raise DsbError(f"{value!r} is not a regular expression ({error}).") from None
        if self.group and not pattern.groups:
            raise DsbError(f"{value!r} needs parentheses around the part that is {self.group}.")
        return pattern.pattern

    def help(self) -> str:
        return "a regular expression, in quotes"


@dataclass(frozen=True)
class Split(Choice):
    """One split, or None for all."""

    options: tuple[str, ...] = ("train", "val", "validation", "all")

    def check(self, value: Any) -> Any:
        word = super().check(value)
        return {"validation": "val", "all": None}.get(word, word)


class FilterTexts(Filters):
    """One or more conditions, which stay text."""

    def check(self, value: Any) -> list[str]:
        texts = [str.strip(text) for text in (value if isinstance(value, list) else [value])]
        super().check(texts)
        return texts


@dataclass(frozen=True, eq=False)  # fastargs hashes a checker
class Block(Checker):
    """Keys of its own. Those whose default is MISSING must be there."""

    keys: Mapping[str, Key]

    def check(self, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError(value)
        for name in value:
            if name not in self.keys:
                raise DsbError(
                    f"{name} is not a key of a recipe.{did_you_mean(name, self.keys)} The keys "
                    f"here are {', '.join(self.keys)}."
                )
        for name, key in self.keys.items():
            if key.default is MISSING and name not in value:
                raise DsbError(f"{name} is missing. Add it.")
        return checked(value, self.keys)

    def help(self) -> str:
        return "`key: value` lines, indented under it"


class Blocks(Block):
    """A list of blocks."""

    def check(self, value: Any) -> Any:
        if not isinstance(value, list):
            raise ValueError(value)
        return [Block.check(self, item) for item in value]

    def help(self) -> str:
        return "a list, with `- ` before each item's `key: value` lines"
