"""Names for unfinished work that outlast a new release, a renamed class and a new field.

Work is taken up only by a job whose settings spell the same text. So that text is a stored format,
and follows neither the package's version nor the names in its code.
"""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

WORK_FORMAT = "0.1.0"
"""The release that last changed what unfinished work holds. Another value discards all of it."""


def digest_of(*settings: object) -> str:
    """Return a file's name that stands for some plain values and `spelled_as` classes."""
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]


def spelled_as(name: str, fields: str) -> Callable[[T], T]:
    """Fix the repr of a dataclass or a named tuple, as a name and the names of its first fields.

    Never change the arguments. Add a new field last and with a default: it is spelled only where
    it has another value, so the work of jobs that do not use it keeps its name. A field with
    `repr=False` is never spelled, which suits one that has no bearing on the work.
    """
    labels = fields.split()

    def spell(self: Any) -> str:
        defaults = _defaults(type(self))
        values = [(field, getattr(self, field)) for field in defaults]
        parts = [f"{label}={value!r}" for label, (_, value) in zip(labels, values, strict=False)]
        added = values[len(labels) :]
        parts += [f"{field}={value!r}" for field, value in added if value != defaults[field]]
        return f"{name}({', '.join(parts)})"

    def decorate(cls: Any) -> Any:
        cls.__repr__ = spell
        return cls

    return decorate


def _defaults(cls: Any) -> dict[str, Any]:
    """Return each field's default, or MISSING, in the order of the fields."""
    missing = dataclasses.MISSING
    if issubclass(cls, tuple):
        return dict.fromkeys(cls._fields, missing) | cls._field_defaults
    return {
        field.name: field.default if field.default_factory is missing else field.default_factory()
        for field in dataclasses.fields(cls)
        if field.repr
    }
