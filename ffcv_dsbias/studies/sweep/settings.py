"""Reads a sweep's config: a run's keys, the ways in which they vary, and where the runs run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...common.errors import DsbError
from ...common.workspace import StrPath, shipped
from ...config.checkers import items_of
from ...config.keys import keys_of
from ...config.layers import find_config, flatten, layers, merge
from ...config.loading import sections_from
from ...config.schema import KEYS, SECTIONS
from ...slurm.schema import SlurmConfig
from .schema import SWEEP_SECTIONS, SweepConfig

_GRID = "sweep.grid"
_CASES = "sweep.cases"
Values = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """A sweep. The values in `base`, `grid` and `cases` are by `section.key`, and unchecked."""

    path: Path
    base: Values
    grid: dict[str, list[Any]]
    cases: dict[str, Values]
    sweep: SweepConfig
    slurm: SlurmConfig
    figures: Path | None


def load_settings(file: StrPath, overrides: Mapping[str, Any]) -> Settings:
    """Read a sweep's file, those that it extends, and the overrides."""
    path = find_config(file)
    merged = _Merged()
    for content, origin in layers(path):
        merged.add(content, str(origin), origin.parent)
    merged.add(dict(overrides), "the overrides", Path())
    sweep_keys = keys_of(SWEEP_SECTIONS)
    base = {name: value for name, value in merged.values.items() if name not in sweep_keys}
    rest = {name: value for name, value in merged.values.items() if name in sweep_keys}
    sections = sections_from(rest, SWEEP_SECTIONS)
    figures = _find_figures(sections["sweep"].figures, merged.figures_folder)
    return Settings(path, base, merged.grid, merged.cases, **sections, figures=figures)


@dataclass
class _Merged:
    """The layers so far. A later value for a key replaces its axis, and its cases' values."""

    values: Values = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    cases: dict[str, Values] = field(default_factory=dict)
    figures_folder: Path = field(default_factory=Path)

    def add(self, content: Values, origin: str, folder: Path) -> None:
        content = _with_dotted_sweep_keys(content, origin)
        cases = content.pop(_CASES, None)
        axes = _pop_axes(content, origin)
        values = flatten(content, origin, SECTIONS | SWEEP_SECTIONS)
        axes |= self._pop_lists_for_axes(values)

        outdated = _other_length(values, axes)
        for name in (values.keys() | outdated.keys()) - axes.keys():
            self.grid.pop(name, None)
        self.grid = {name: axis for name, axis in (self.grid | axes).items() if axis}
        if cases is None:
            self.cases = dict(
                _overridden(label, case, outdated | values, axes)
                for label, case in self.cases.items()
            )
        else:
            self.cases = _read_cases(cases, origin)
        if "training.seed" in values or "training.seed" in axes:
            self.values.pop("sweep.seeds", None)
        if "sweep.figures" in values:
            self.figures_folder = folder
        self.values = merge(self.values, values)

    def _pop_lists_for_axes(self, values: Values) -> dict[str, list[Any]]:
        """Take a,b,c for a key that already varies as that key's new axis."""
        names = [
            name
            for name, value in values.items()
            if name in self.grid and not KEYS[name].checker.is_list and len(items_of(value)) > 1
        ]
        return {name: list(items_of(values.pop(name))) for name in names}


def _other_length(values: Values, axes: Values) -> Values:
    """Return the one of a run's two lengths that a layer unsets by giving the other, if any."""
    given = {name for name, value in (values | axes).items() if not _is_null(value)}
    others = {"training.steps", "training.epochs"} - given
    return dict.fromkeys(others, "unset") if len(others) == 1 else {}


def _overridden(label: str, case: Values, values: Values, axes: Values) -> tuple[str, Values]:
    """Return a case without the keys that a later layer sets.

    Its label says what it lost, or "ViT" might be the name of a ResNet's row.
    """
    losses = []
    for name, value in case.items():
        if name in values and (name in axes or str(values[name]) != str(value)):
            losses.append(f"{name.partition('.')[2]}={values[name]}")
        elif name in axes:
            losses.append(f"{name} varied")
    kept = {name: value for name, value in case.items() if name not in values and name not in axes}
    if losses:
        label = f"{label} (but {', '.join(losses)})"
    return label, kept


def _with_dotted_sweep_keys(content: Values, origin: str) -> Values:
    """Return the content with the keys under `sweep:` moved up, as `sweep.key`."""
    pairs: list[tuple[str, Any]] = []
    for name, value in content.items():
        if name == "sweep" and isinstance(value, Mapping):
            pairs += [(f"sweep.{inner}", item) for inner, item in value.items()]
        else:
            pairs.append((str(name), value))
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise DsbError(f"{name} is given twice in {origin}. Keep one.")
    return dict(pairs)


def _is_null(value: Any) -> bool:
    return value is None or value in ("", "null", "~", [], {})


def _varied_keys(content: Any, what: str, origin: str) -> Values:
    if not isinstance(content, Mapping):
        raise DsbError(f"{what} in {origin} must hold `section.key: value` lines.")
    values = flatten(content, f"{what} of {origin}")
    for name in values:
        if not KEYS[name].varies_in_sweeps:
            raise DsbError(f"{name} cannot vary within a sweep. Move it out of {what} in {origin}.")
    return values


def _pop_axes(content: Values, origin: str) -> dict[str, list[Any]]:
    """Remove the grid from `content`, and return it. An empty axis takes away an inherited one."""
    nested = content.pop(_GRID, None)
    given = {} if _is_null(nested) else _varied_keys(nested, _GRID, origin)
    dotted_names = [name for name in content if name.startswith(f"{_GRID}.")]
    dotted = {name.removeprefix(f"{_GRID}."): content.pop(name) for name in dotted_names}
    given |= _varied_keys(dotted, _GRID, origin)
    return {name: _axis(name, value) for name, value in given.items()}


def _axis(name: str, value: Any) -> list[Any]:
    if _is_null(value):
        return []
    if KEYS[name].checker.is_list and isinstance(value, str):  # as in a,b;b,c
        return value.split(";")
    return list(items_of(value))


def _read_cases(content: Any, origin: str) -> dict[str, Values]:
    if _is_null(content):
        return {}
    if not isinstance(content, Mapping):
        raise DsbError(
            f"sweep.cases in {origin} must give each case a name: `name: {{key: value}}`."
        )
    return {
        str(label): {} if _is_null(case) else _varied_keys(case, f"the case {label!r}", origin)
        for label, case in content.items()
    }


def _find_figures(name: str | None, beside: Path) -> Path | None:
    if name is None:
        return None
    for folder in (beside, shipped("train")):
        path = folder / Path(name).expanduser()
        if path.is_file():
            return path
    raise DsbError(f"sweep.figures is {name}, which is not in {beside.absolute()}. Correct it.")
