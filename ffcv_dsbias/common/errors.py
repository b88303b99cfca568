"""The errors and notices that a user can act on."""

import difflib
import functools
import importlib
import logging
from collections.abc import Iterable, Sequence
from typing import Any

from .privacy import without_secrets


class DsbError(Exception):
    """A fault in the input or the set-up. The message names the cause and the remedy."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))


class DamagedFileError(DsbError):
    """A stored file does not hold what was written to it."""


class WeightsUnavailable(DsbError):
    """A pretrained model could be neither found on the disk nor downloaded."""

    def __init__(
        self,
        name: str,
        error: Exception,
        remedy: str = "Check the name and the network, or give a folder that holds them.",
    ) -> None:
        reason = str(error).strip().partition("\n")[0]
        super().__init__(
            f"The weights of {name} cannot be had ({type(error).__name__}: {reason}). {remedy}"
        )


class Unusable(Exception):
    """An image that is skipped. The one argument is the reason that it is counted under."""


def printable(text: str) -> str:
    """Return text for a terminal, without a URL's secrets or a name's control characters."""
    text = without_secrets(text)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@functools.cache
def say_once(message: str) -> None:
    """Log a warning, unless this process has already logged the same one."""
    logging.getLogger("ffcv_dsbias").warning(without_secrets(message))


def listed(names: Sequence[str], most: int = 12) -> str:
    """Return names for a sentence. A long list ends with the number of the rest."""
    text = ", ".join(names[:most])
    rest = len(names) - most
    return f"{text} and {rest:,} more" if rest > 0 else text


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest of `known`, with a leading space, or ""."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def require_int(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int, or say what `name` accepts."""
    if not isinstance(value, bool) and hasattr(value, "__index__"):
        number: int = value.__index__()
        if number >= low and (high is None or number <= high):
            return number
    bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise DsbError(f"{name} must be a whole number {bounds}, not {value!r}.")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise DsbError, listing what `name` accepts, unless `value` is one of `choices`."""
    options = list(choices)
    if value not in options:
        hint = did_you_mean(str(value), options)
        raise DsbError(f"{name} must be one of {', '.join(options)}, not {value!r}.{hint}")


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional module, or raise DsbError naming the extra that `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DsbError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f"Run `pip install '.[{extra}]'` in a checkout."
        ) from None
