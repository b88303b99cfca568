"""From a sweep's settings to the rows of its table."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...common.errors import DsbError, say_once
from ...config.layers import merge
from ...config.loading import (
    changed,
    config_from,
    placed,
    refuse_idle_tag,
    require_trainable,
    warn_of_idle_keys,
)
from ...config.paper_recipe import shown
from ...config.schema import KEYS, Config
from ...runs.sweep_file import ESTIMATE, TRAINED
from .cross import shared_classes
from .settings import Settings

_MOST_ROWS = 10_000


@dataclass(frozen=True)
class SweepRow:
    """One row. `trained` is the run that answers `asked`: the same one, but for an estimate.

    `tested_on` names the labelled sources that the run is scored on once it is trained.
    """

    labels: dict[str, str]
    asked: Config
    trained: Config
    method: str = TRAINED
    tested_on: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ", ".join(self.labels.values()) or "+".join(self.asked.data.sources)


def expand(settings: Settings, estimate: bool) -> list[SweepRow]:
    """Return a row for each case, point of the grid, set of sources and seed."""
    if math.prod(map(len, settings.grid.values())) > _MOST_ROWS:
        raise DsbError(f"sweep.grid has over {_MOST_ROWS:,} points. Shorten its axes.")
    folder_name = f"{settings.path.stem}_estimate" if estimate else settings.path.stem
    rows: dict[str, SweepRow] = {}
    for labels, config in _variants(settings):
        for row in _rows_of_variant(settings, labels, placed(config, folder_name), estimate):
            rows.setdefault(row.name, row)
            if len(rows) > _MOST_ROWS:
                raise DsbError(f"This sweep has over {_MOST_ROWS:,} runs. Divide it into several.")
    for row in rows.values():
        refuse_idle_tag(row.asked)
    warn_of_idle_keys([row.asked for row in rows.values()])
    return list(rows.values())


def _variants(settings: Settings) -> Iterator[tuple[dict[str, str], Config]]:
    """Yield the labels and the config of each case at each point of the grid."""
    for case_name, case in (settings.cases or {"": {}}).items():
        for point in itertools.product(*settings.grid.values()):
            varied = dict(zip(settings.grid, point, strict=True))
            config = config_from(merge(settings.base, varied | case))
            labels = {"case": case_name} if case_name else {}
            values = config.flat()
            yield labels | {name: _label(name, values[name]) for name in varied}, config


def _label(name: str, value: Any) -> str:
    if KEYS[name].self_describing:
        return shown(value)
    return f"{name.partition('.')[2]}={'unset' if value is None else shown(value)}"


def _rows_of_variant(
    settings: Settings, labels: dict[str, str], config: Config, estimate: bool
) -> Iterator[SweepRow]:
    pool = config.data.sources
    if settings.sweep.cross and not config.objective.spec.pretrains:
        yield from _rows_of_labelled_cross(settings, labels, config, estimate)
        return
    if settings.sweep.cross:
        config = changed(config, {"data.pool": pool})
    source_sets = _source_sets(settings, pool)
    seeds = settings.sweep.seeds or (config.training.seed,)
    for sources, seed in itertools.product(source_sets, seeds):
        row_labels = {}
        if settings.sweep.cross and sources == pool:
            row_labels["sources"] = "combined"
        elif len(source_sets) > 1:
            row_labels["sources"] = "+".join(sources)
        row_labels |= labels
        if len(seeds) > 1:
            row_labels["training.seed"] = f"seed={seed}"
        on_pool = changed(config, {"training.seed": seed})
        asked = require_trainable(changed(on_pool, {"data.sources": sources}))
        if estimate:
            yield SweepRow(row_labels, asked, _pooled(on_pool, len(sources), settings), ESTIMATE)
        else:
            yield SweepRow(row_labels, asked, asked)


def _rows_of_labelled_cross(
    settings: Settings, labels: dict[str, str], config: Config, estimate: bool
) -> Iterator[SweepRow]:
    if estimate:
        raise DsbError("sweep.cross needs a model for each source. Leave out --estimate.")
    seeds = settings.sweep.seeds or (config.training.seed,)
    classes = shared_classes(config, settings.sweep)
    for source, seed in itertools.product(classes, seeds):
        row_labels = {"sources": source} | labels
        if len(seeds) > 1:
            row_labels["training.seed"] = f"seed={seed}"
        values = {"data.sources": (source,), "data.labels": classes[source], "training.seed": seed}
        asked = require_trainable(changed(config, values))
        yield SweepRow(row_labels, asked, asked, tested_on=config.data.sources)


def _source_sets(settings: Settings, pool: tuple[str, ...]) -> list[tuple[str, ...]]:
    sweep = settings.sweep
    sets: list[tuple[str, ...]] = []
    for size in sweep.combinations or ():
        if size > len(pool):
            raise DsbError(
                f"sweep.combinations is {size}, but data.sources names only {len(pool)}. Name "
                "more, or lower it."
            )
        sets += itertools.islice(itertools.combinations(pool, size), _MOST_ROWS + 1)
    if sweep.first and max(sweep.first) > len(pool):
        say_once(f"data.sources names {len(pool)}, so sweep.first goes no higher.")
    sets += [pool[:size] for size in sweep.first or ()]
    if sweep.cross:
        sets += [(name,) for name in pool]
        sets.append(pool)
    return list(dict.fromkeys(sets)) or [pool]


def _pooled(config: Config, size: int, settings: Settings) -> Config:
    """Return a run on all the sources, long enough to see each as often as one on `size` would."""
    data = config.data
    unsuited = settings.sweep.first or data.pseudo or data.match or config.objective.spec.pretrains
    if not settings.sweep.combinations or unsuited:
        raise DsbError(
            "--estimate scores combinations of sources with one model. Give sweep.combinations, "
            "and none of sweep.first, data.pseudo, data.match and pre-training."
        )
    steps = round(config.training.total_steps * len(data.sources) / size)
    return changed(config, {"training.steps": steps})
