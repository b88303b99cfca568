"""From the Loader's input options to a config, and from a config to its corruption."""

from typing import Any

from ..common.errors import DsbError
from ..config.conflicts import input_conflicts
from ..config.loading import sections_from
from ..config.schema import KEYS, SECTIONS, Config
from .backends.select import LoaderOptions
from .plan.corruption import Corruption


def input_config(**options: Any) -> Config:
    """Return the default config with these keys of `data` and `augment`, named without it."""
    values = {}
    for name, value in options.items():
        section = "data" if f"data.{name}" in KEYS else "augment"
        values[f"{section}.{name}"] = value
    config = Config(**sections_from(values, SECTIONS, _as_argument))
    config.input_spec(training=False).cue_at(config.data.resolution, "cue")
    if conflict := next(input_conflicts(config, _as_argument), None):
        raise DsbError(conflict)
    return config


def _as_argument(key: str) -> str:
    return key.partition(".")[2]


def corruption_of(config: Config, split: str, options: LoaderOptions) -> Corruption | None:
    """Return the corruption that a config gives a split, if any."""
    data = config.data
    return Corruption.parse(
        data.corruption, data.resolution, split, data.fit, options.corrupts_by_offset
    )
