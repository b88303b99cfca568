"""The commands that follow from a comparison."""

from collections.abc import Mapping, Sequence

from ..verdict import command
from .result import Comparison


def next_step(
    comparison: Comparison,
    given: Sequence[str],
    shared: Mapping[str, object],
    own: Mapping[str, object],
) -> tuple[list[str], str | None]:
    """Return a comparison's `commands` and `commands_note`.

    Args:
        comparison: Its findings.
        given: The words that name its sides.
        shared: The user's options that every study takes.
        own: Those that only `dsb compare` takes.
    """
    if not given:
        return [], None
    labels = comparison["labels"]
    if labels and labels["linked"]:
        commands = [command("repair", given, {**shared, "out": "repaired"})]
        note = (
            "The first command below writes a copy in which the source does not predict the label."
        )
        if comparison["cause"] != "none" and not comparison["within_class"]:
            commands.append(command("compare", given, {**shared, **own, "within_class": True}))
            note += " The second tests the sources with the class held fixed."
        return commands, note
    if comparison["cause"] == "none":
        return [], None
    if comparison["cause"] != "history" and comparison["phrases"] is None:
        note = "The command below says in words what each source shows more of."
        return [command("compare", given, {**shared, **own, "describe": True})], note
    note = "The command below looks for leaks, and plots the files' sizes and qualities."
    return [command("audit", given, shared)], note
