"""Conditions on a table's rows, such as view=PA,AP or age>18."""

import math
import operator
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ...common.errors import DsbError
from ...common.stable_names import spelled_as
from ...config.checkers import Checker
from ..labels import as_value
from .text import clean_cell

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CELLS_SHOWN = 8
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)(?=\d+$)")  # 1,000 may be one or a thousand
# A column's name may hold < or >, so the first "=" settles it where there is one.
_WITH_EQUALS = re.compile(r"([^=]*?)([!<>=]?=)(.*)", re.DOTALL)
_WITHOUT_EQUALS = re.compile(r"(.*?)([<>~]| contains )(.*)", re.DOTALL)


@spelled_as("Filter", "column values relation")
class Filter(NamedTuple):
    """A condition on one column. With "~" a cell must contain one of the values."""

    column: str
    values: tuple[str, ...]
    relation: str = "="

    def test(self) -> Callable[[str], bool]:
        """Return the function that says whether a cell meets the condition."""
        if self.relation in _ORDERS:
            compare, bound = _ORDERS[self.relation], _number(self.values[0])
            return lambda cell: compare(_number(cell), bound)
        if self.relation == "~":
            parts = list(map(_folded, self.values))
            return lambda cell: any(part in _folded(cell) for part in parts)
        values = set(map(_value, self.values))
        return lambda cell: (_value(cell) in values) == (self.relation == "=")

    def each_value(self) -> dict[str, Callable[[str], bool]]:
        """Return, for each value that it names, a test of whether a cell has that value."""
        relation = "~" if self.relation == "~" else "="
        named = () if self.relation in _ORDERS else filter(None, self.values)
        return {value: Filter(self.column, (value,), relation).test() for value in named}

    def check(self, cells: Collection[str]) -> None:
        """Raise DsbError if a column's distinct cells show that it cannot do what was meant."""
        if self.relation in _ORDERS:
            texts = [cell for cell in cells if as_value(cell) and math.isnan(_number(cell))]
            if texts:
                raise DsbError(
                    f"--filter compares {self.column} with a number, and some cells are none: "
                    f"{_some(texts)}. Correct or empty them."
                )
            return
        absent = [value for value, has in self.each_value().items() if not any(map(has, cells))]
        if absent:
            raise DsbError(
                f"--filter names {_some(absent)}, which no row has as its {self.column}. The rows "
                f"have {_some(cells)}."
            )


def _some(cells: Collection[str]) -> str:
    shown = ", ".join(repr(cell[:40]) for cell in sorted(cells)[:_CELLS_SHOWN])
    return shown + (" and more" if len(cells) > _CELLS_SHOWN else "")


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", clean_cell(cell)).casefold()


def _value(cell: str) -> str:
    """Return a value as it is compared. pandas writes 1 as 1.0 in a column with gaps."""
    return _folded(cell).removesuffix(".0")


def _number(cell: str) -> float:
    """Return a cell's number, or else NaN, which is neither less nor greater than any."""
    try:
        return float(_DECIMAL_COMMA.sub(".", _folded(cell)))
    except ValueError:
        return math.nan


class Filters(Checker):
    """One or more conditions."""

    is_list = True

    def check(self, value: Any) -> Any:
        return parse_filters(value)

    def help(self) -> str:
        return "a condition such as view=PA,AP, or a list of them"


def parse_filters(texts: Sequence[str] | str) -> tuple[Filter, ...]:
    """Parse one or more filters, or say what forms they may have."""
    return tuple(map(_parse, map(str, [texts] if isinstance(texts, str) else texts)))


def _parse(text: str) -> Filter:
    match = _WITH_EQUALS.fullmatch(text) or _WITHOUT_EQUALS.fullmatch(text)
    if not match or not match[1].strip():
        raise DsbError(
            f"{text!r} must be COLUMN=VALUE[,VALUE...], as in view=PA,AP, or have one of != ~ < > "
            "<= >= in place of the =. In a shell, put it in quotes."
        )
    column, relation, values = match.groups()
    relation = relation.replace(" contains ", "~").replace("==", "=")
    if relation in _ORDERS and ("," in values or math.isnan(_number(values))):
        raise DsbError(f"{text!r} needs one number after {relation}, as in age>18.5.")
    if relation == "~" and not all(map(_folded, values.split(","))):
        raise DsbError(f"{text!r} needs some text to look for, as in finding~mass.")
    return Filter(column.strip(), tuple(values.split(",")), relation)
