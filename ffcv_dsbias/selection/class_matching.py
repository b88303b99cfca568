"""Matches the classes of different sources by name, since each source numbers its own."""

from collections.abc import Sequence

from ..store.labels import match_names as match_names

_MOST_NAMED = 12


def listed(names: Sequence[str]) -> str:
    """Return names for a sentence. A long list ends with the number of the rest."""
    text = ", ".join(names[:_MOST_NAMED])
    rest = len(names) - _MOST_NAMED
    return f"{text} and {rest:,} more" if rest > 0 else text
