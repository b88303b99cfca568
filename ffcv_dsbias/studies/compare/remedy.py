"""Whether storing the sources at one small size removes their history, and the commands for it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...readers.locate import choose_path
from ...readers.places.paths import is_remote
from ...stats.significance import LEVEL
from ...store.manifest import Settings
from ...writer.options import flags_for, options_in_manifest
from .inputs import Side
from .ladder import Ladder
from .result import Judgement, SizePoint
from .rungs.measurements import Measurements, traces_at
from .sample import Sample

_CURVE_SCALES = (2, 1.5, 0.75, 0.5)  # of the side at which the traces are tested again
_LEAST_GAIN = 0.25  # of the traces' lead over chance
_UNKNOWN_PATH = "IMAGE_FOLDER"


class Remedy(NamedTuple):
    """The fields of a `Comparison` that concern the stored size. By default there is no remedy."""

    size_curve: Sequence[SizePoint] = ()
    short_side: int | None = None
    commands: Sequence[str] = ()
    commands_note: str | None = None


def remedy(
    sample: Sample, root: Path, measurements: Measurements, ladder: Ladder, judged: Judgement
) -> Remedy:
    """Return the curve of sizes and its best side, with commands if that side would help."""
    curve = _size_curve(sample, root, measurements, ladder)
    # The largest side at which the traces tell no more than at the smallest.
    best = next(point for point in curve if point["accuracy"] <= curve[-1]["ci95"][1])
    side = best["side"]
    traces = judged["rungs"]["traces"]
    if traces["adjusted_p_value"] <= LEVEL:
        lead = traces["accuracy"] - 1 / len(sample.sides)
        helps = traces["accuracy"] - best["accuracy"] >= _LEAST_GAIN * lead
    else:  # a network may yet find the marks of what the metadata records
        helps = bool(judged["evidence"]["history"]) and side < _stored_side(sample)
    is_derived = any(side.is_derived for side in sample.sides)
    if is_derived or not helps:  # the commands would write a derived source's originals
        return Remedy(curve, side)
    return Remedy(curve, side, _commands(sample, root, side), _note(sample, root, side))


def _size_curve(
    sample: Sample, root: Path, measurements: Measurements, ladder: Ladder
) -> list[SizePoint]:
    """Return the traces' scores when every image is stored at one shorter `side`, largest first."""
    tested_side = measurements.shrunk_side
    sides = [round(tested_side * scale) for scale in _CURVE_SCALES]
    sides = [side for side in sides if side <= sample.typical_side]
    names = {tested_side: "shrunk_traces"}
    for side, features in zip(sides, traces_at(sample, root, sides), strict=True):
        names[side] = f"traces_at_{side}"
        ladder.add_linear(names[side], features)
    everyone = range(len(sample.sides))
    return [{"side": side, **ladder.test(names[side], everyone)} for side in sorted(names)[::-1]]


def _settings(side: Side) -> Settings:
    assert side.source.manifest  # `gather` has checked it
    return side.source.manifest.settings


def _stored_side(sample: Sample) -> int:
    return _settings(sample.sides[0])["short_side"]  # it is the same for all


def _commands(sample: Sample, root: Path, short_side: int) -> list[str]:
    """Return the commands that write every side at one size into a new workspace, and compare."""
    new_root = f"{root}-{short_side}px"
    names = [_name_to_write(side, sample) for side in sample.sides]
    commands = []
    for side, name in zip(sample.sides, names, strict=True):
        words = ["dsb-write", "--source", name, "--path", _originals_of(side, root)]
        words += ["--root", new_root, "--short-side", str(short_side)]
        commands.append(shlex.join([*words, *_recorded_flags(side)]))
    return [*commands, shlex.join(["dsb", "compare", *names, "--root", new_root])]


def _recorded_flags(side: Side) -> list[str]:
    """Return the flags that draw a side's images again, as far as its manifest records them."""
    options = options_in_manifest(_settings(side))
    sizes = {name: options.pop(name) for name in ("n", "n_val")}
    del options["short_side"], options["quality"]  # the new workspace has its own
    return flags_for(options | sizes if side.path is None and sizes["n"] else options)


def _name_to_write(side: Side, sample: Sample) -> str:
    """Return a source's own name, which may be a recipe's, or a plain one for a path."""

    def plain_name(of: Side) -> str:
        return f"{of.source.name.rpartition('-')[0]}_alike" if of.path else of.source.name

    is_taken = [plain_name(other) for other in sample.sides].count(plain_name(side)) > 1
    return side.source.name if is_taken else plain_name(side)


def _originals_of(side: Side, root: Path) -> str:
    """Return the path of a side's originals, or a word to be replaced if that is not known."""
    if side.path:
        return side.path
    path, _ = choose_path(root, side.source.name, None)
    return path if is_remote(path) or Path(path).exists() else _UNKNOWN_PATH


def _note(sample: Sample, root: Path, short_side: int) -> str:
    note = f"These commands store the sources alike, at {short_side} px, and compare them again."
    if any(_originals_of(side, root) == _UNKNOWN_PATH for side in sample.sides):
        note += f" Put the path of a source's originals in place of {_UNKNOWN_PATH}."
    if any(side.path is None for side in sample.sides):
        note += (
            " If a source was written with --table, --filter or --shards, add those flags and "
            "the table's columns again, since its manifest does not record them."
        )
    return note
