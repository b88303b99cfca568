"""The papers' figures, and the ways in which a run is not the experiment behind one."""

import csv
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ...common.errors import DsbError
from ...common.workspace import shipped
from ...config.layers import flatten
from ...config.loading import config_from, config_in
from ...config.paper_recipe import DEFINING_KEYS, differences
from ...config.schema import Config
from ...readers.recipe import load_recipe
from ...readers.tables.text import clean_cell, read_text_table, tidy
from ...runs.result import ResultOrEvaluation, TrainingData
from ...runs.sweep_file import PaperFigure
from ..parts.cells import count_span

_FAILED = "fail"


@dataclass(frozen=True)
class _PaperResult:
    """One line of a table of figures."""

    cells: dict[str, str]
    keys: list[str]  # the config keys that a run must share with it
    config: Config


class PaperFigures:
    """The figures in the table at `path`, or with None those in all the shipped tables."""

    def __init__(self, path: Path | None) -> None:
        self._users_results: list[_PaperResult] = []
        self._shipped_tables = sorted(shipped("train").resolve().glob("*.csv"))
        if path and path.resolve() in self._shipped_tables:
            self._shipped_tables = [path]
        elif path:
            self._shipped_tables = []
            self._users_results = _read_users_table(path)

    def beside(self, config: Config, data: TrainingData | None) -> PaperFigure | None:
        """Return the nearest figures for a run, or None if there are none or it has no data."""
        if not data or data["synthetic"]:
            return None
        results = list(self._users_results)
        for table in self._shipped_tables:
            results += _read_shipped_table(table, frozenset(config.data.sources))
        ours = config.flat()
        candidates = [paper for paper in results if _is_comparable(ours, paper)]
        nearest = min(candidates, key=lambda paper: _distance(config, data, paper), default=None)
        return _figures_for(config, data, nearest) if nearest else None


def has_papers_sources(config: Config, result: ResultOrEvaluation) -> bool:
    """Return whether a run is on the papers' datasets. Only then is their recipe its measure."""
    return not result["synthetic"] and set(config.data.sources) <= _papers_sources()


def describe_departures(departures: Sequence[str]) -> str:
    """Return the sentence that lists the ways in which runs leave the paper's recipe."""
    return f"Not the paper's recipe: {'; '.join(departures)}."


@functools.cache
def _papers_sources() -> set[str]:
    """Return the name of every source in the shipped tables."""
    names: set[str] = set()
    for path in shipped("train").glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            for line in csv.DictReader(file):
                names.update(line["data.sources"].split("+"))
    return names


@functools.cache
def _read_shipped_table(path: Path, sources: frozenset[str]) -> list[_PaperResult]:
    """Read the lines for some sources from one of our own tables, which are plain CSV.

    Checking the config of every line would add a second or two to each report.
    """
    with path.open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    column = header.index("data.sources")
    wanted = [
        (number, line)
        for number, line in enumerate(lines, 2)
        if line and set(line[column].split("+")) == sources
    ]
    return _parse_table(path, header, wanted)


def _read_users_table(path: Path) -> list[_PaperResult]:
    """Read a table as a spreadsheet may save it: with semicolons, a BOM or a title, for example."""
    with path.open("rb") as file:
        table = read_text_table(file, str(path), lambda t: t.find("data.sources") is not None)
        lines = ((number, [clean_cell(cell) for cell in line]) for number, line in table.rows)
        return _parse_table(path, table.names, lines)


def _parse_table(
    path: Path, header: list[str], numbered_lines: Iterable[tuple[int, list[str]]]
) -> list[_PaperResult]:
    """Parse every line. A column whose name has a dot is a config key."""
    names = [name.lower() if "." in name else tidy(name) for name in header]
    if "data.sources" not in names or "cite" not in names:
        raise DsbError(f"{path} needs the columns data.sources and cite. See docs/sweeps.md.")
    results = []
    for number, line in numbered_lines:
        try:
            results.append(_parse_line(names, line))
        except DsbError as error:
            raise DsbError(f"{path}, line {number}: {error}") from None
        except ValueError as error:
            raise DsbError(
                f"{path}, line {number}: {error}. Give percentages, and plain counts."
            ) from None
    return results


def _parse_line(names: list[str], line: list[str]) -> _PaperResult:
    if any(line[len(names) :]):
        raise DsbError("it has more cells than the header. Join sources with +.")
    cells = dict(zip_longest(names, line[: len(names)], fillvalue=""))
    _check_numbers(cells)
    given = {name: cell for name, cell in cells.items() if "." in name and cell}
    given["data.sources"] = cells["data.sources"].replace("+", ",")
    recipe = config_in(cells["recipe"]).flat() if cells.get("recipe") else {}
    config = config_from(recipe | flatten(given, "its header"))
    keys = [name for name in given if name != "data.sources"]
    return _PaperResult(cells, keys, config)


def _check_numbers(cells: dict[str, str]) -> None:
    """Raise ValueError for a bad number now, while its line is known."""
    for name, cell in cells.items():
        if name in ("accuracy", "trainaccuracy") or name.startswith("f1"):
            _parse_percentage(cell)
        elif name.startswith("loss"):
            _parse_loss(cell)
    if cells.get("images"):
        int(cells["images"])


def _parse_percentage(text: str | None) -> float | str | None:
    """Return a share from 0 to 1, "fail" if the paper's run failed, or None for an empty cell."""
    if not text:
        return None
    if text.lower() == _FAILED:
        return _FAILED
    percentage = float(text.removesuffix("%").replace(",", "."))
    if not 1 < percentage <= 100:
        raise ValueError(text)
    return round(percentage / 100, 6)


def _parse_loss(text: str | None) -> float | None:
    """Return a loss, or None for an empty cell or a zero."""
    if not text:
        return None
    return float(text) or None


def _is_comparable(ours: dict[str, Any], paper: _PaperResult) -> bool:
    """Return whether a flat config has a figure's sources and the keys that define it."""
    if set(ours["data.sources"]) != set(paper.config.data.sources):
        return False
    theirs = paper.config.flat()
    return all(ours[name] == theirs[name] for name in [*paper.keys, *DEFINING_KEYS])


def _distance(config: Config, data: TrainingData, paper: _PaperResult) -> tuple[int, ...]:
    """Rank a figure for a run: by its cue, then by its differences, and last by its notes."""
    has_other_cue = config.data.cue != paper.config.data.cue
    return has_other_cue, len(list(_differences(config, data, paper))), len(_notes(paper))


def _notes(paper: _PaperResult) -> list[str]:
    return [note for note in paper.cells.get("note", "").split("; ") if note]


def _figures_for(config: Config, data: TrainingData, paper: _PaperResult) -> PaperFigure:
    cells = paper.cells
    return {
        "cite": cells["cite"],
        "accuracy": _parse_percentage(cells.get("accuracy")),
        "train_accuracy": _parse_percentage(cells.get("trainaccuracy")),
        "macro_f1": _parse_percentage(cells.get("f1")),
        "per_source_f1": {
            name: _parse_percentage(cells.get(tidy(f"f1 {name}"))) for name in config.data.sources
        },
        "per_source_loss": {
            name: _parse_loss(cells.get(tidy(f"loss {name}"))) for name in config.data.pool or ()
        },
        "differences": [*_differences(config, data, paper), *_notes(paper)],
    }


def _differences(config: Config, data: TrainingData, paper: _PaperResult) -> Iterator[str]:
    """Yield a phrase for each way in which a run is not the paper's."""
    counts = list(data["train_images"].values())
    if config.data.labels:  # these are the classes of one source
        counts = [sum(counts)]
    paper_count = int(paper.cells.get("images") or paper.config.data.n or 0)
    if paper_count and set(counts) != {paper_count}:
        yield f"{count_span(counts)} training images a source, not {paper_count:,}"
    for name, ours, theirs in differences(config, paper.config):
        yield f"{name} {ours}, not {theirs}"
    for name, variant in data["variants"].items():
        recipe = load_recipe(name)
        if recipe.paper and variant != (recipe.paper_variant or recipe.paper):
            yield f"{name} looks like {variant}, not {recipe.paper}"
