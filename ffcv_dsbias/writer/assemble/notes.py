"""Keeps the names of files that are not in a sample out of its manifest, which is shared."""

import re
from collections.abc import Iterable
from typing import TypedDict

from ...common.privacy import without_secrets
from ...store.manifest import Origin


class Notes(TypedDict):
    """What only a source's owner sees: each reason's examples, and the warnings with names."""

    examples: dict[str, list[str]]
    warnings: list[str]


def without_names(origin: Origin, names: Iterable[str] = ()) -> tuple[Origin, Notes]:
    """Divide an origin into what may be shared and the notes. Warnings may also hold `names`."""
    examples = {
        reason: list(map(without_secrets, shown))
        for reason, shown in origin.get("examples", {}).items()
    }
    warnings = list(map(without_secrets, origin.get("warnings", ())))
    candidates = {*names, *(name for shown in examples.values() for name in shown)}
    text = "\n".join(warnings)
    named = sorted((name for name in candidates if name and name in text), key=len, reverse=True)
    shared = warnings
    if named:
        # A name stands between spaces, and what follows it in an archive goes with it.
        pattern = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, named))})(/\S+?)?(?=[.,]?(\s|$))")
        shared = [pattern.sub("[a file]", warning) for warning in warnings]
    return {**origin, "examples": {}, "warnings": shared}, Notes(
        examples=examples, warnings=warnings
    )
