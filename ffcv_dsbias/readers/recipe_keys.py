"""The keys of a recipe's file, and what each may hold."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, did_you_mean
from .tables.filters import parse_filters

Check = Callable[[str, Any], Any]  # takes a key's name and its value, and returns the value


class _Mistake(Exception):
    """The argument is a sentence about one key."""


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _Mistake(f"{name} must be text, not {value!r}. Put it in quotes.")
    return value.strip()


def _number(name: str, value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", _text(name, value)):
        raise _Mistake(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def _one_of(meanings: Mapping[str, Any]) -> Check:
    def check(name: str, value: Any) -> Any:
        word = _text(name, value).lower()
        if word not in meanings:
            raise _Mistake(f"{name} must be one of {', '.join(meanings)}, not {value!r}.")
        return meanings[word]

    return check


def _pattern(name: str, value: Any) -> str:
    try:
        return re.compile(_text(name, value)).pattern
    except re.error as error:
        raise _Mistake(f"{name} is not a regular expression ({error}).") from None


def _patient_pattern(name: str, value: Any) -> str:
    if not re.compile(_pattern(name, value)).groups:
        raise _Mistake(f"{name} needs parentheses around the part that is the patient.")
    return value.strip()


def _filters(name: str, value: Any) -> list[str]:
    texts = [_text(name, text) for text in (value if isinstance(value, list) else [value])]
    try:
        parse_filters(texts)
    except DsbError as error:
        raise _Mistake(str(error).replace("--filter", name)) from None
    return texts


def _mapping(checks: Mapping[str, Check], required: tuple[str, ...] = ()) -> Check:
    def check(name: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise _Mistake(f"{name} must hold `key: value` lines, indented under it.")
        prefix = f"{name}." if name else ""
        for key in value:
            if key not in checks:
                raise _Mistake(
                    f"{prefix}{key} is not a key of a recipe.{did_you_mean(key, checks)} The keys "
                    f"here are {', '.join(checks)}."
                )
        for key in required:
            if key not in value:
                raise _Mistake(f"{name} lacks {key}. Add it.")
        return {key: checks[key](prefix + key, item) for key, item in value.items()}

    return check


def _list_of(check_item: Check) -> Check:
    def check(name: str, value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise _Mistake(f"{name} must be a list, with `- ` before each item.")
        return [check_item(name, item) for item in value]

    return check


_flag = _one_of({"true": True, "false": False, "yes": True, "no": False})
_variant = _mapping({"name": _text, "pattern": _pattern, "more_than": _number}, ("name", "pattern"))
_official = {"table": _text, "file": _text, "filter": _filters}
_patients = {
    "table": _text,
    "file": _text,
    "patient": _text,
    "filter": _filters,
    "match": _pattern,
    "in_path": _patient_pattern,
    "lists": _mapping({"train": _text, "val": _text}, ("train", "val")),
    "official": _mapping(_official, tuple(_official)),
}
_recipe = _mapping(
    {
        "id": _number,
        "title": _text,
        "layouts": _text,
        "get": _text,
        "paper": _text,
        "split": _one_of({"train": "train", "val": "val", "validation": "val", "all": None}),
        "variants": _list_of(_variant),
        "grey_square": _flag,
        "leave_out": _pattern,
        "needs_contact": _flag,
        "patients": _mapping(_patients),
    }
)


def checked_recipe(content: dict[str, Any], file: Path) -> dict[str, Any]:
    """Return a recipe file's values in their proper types, or say what is wrong with one."""
    try:
        return _recipe("", content)
    except _Mistake as mistake:
        raise DsbError(f"In {file}, {mistake}") from None
