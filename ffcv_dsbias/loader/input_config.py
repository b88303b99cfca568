"""From the Loader's input options to a config, and from a config to its corruption."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..common.errors import DsbError
from ..config.conflicts import input_conflicts
from ..config.input_spec import InputSpec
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


def with_normalisation(input_spec: InputSpec, mean: Any, std: Any, dtype: torch.dtype) -> InputSpec:
    """Return an input with the Loader's `mean` and `std`, or with none if it is to be uint8."""
    is_given = mean is not None or std is not None
    if dtype == torch.uint8:
        if is_given or input_spec.z_score:
            raise DsbError("uint8 images are not normalised. Unset mean, std and normalise.")
        mean, std = 0, 1 / 255
    elif not is_given:
        return input_spec
    elif input_spec.z_score:
        raise DsbError("A z-score takes each image's own mean and std. Unset those, or normalise.")
    elif mean is None or std is None:
        raise DsbError("mean and std go together. Give both, or neither.")
    mean = _per_channel("mean", mean, input_spec.channels)
    std = _per_channel("std", std, input_spec.channels)
    if min(std) <= 0 or max(mean) > 1:
        raise DsbError(
            f"mean and std are on a scale of 0 to 1, as in torchvision, and std is above 0. They "
            f"are {mean} and {std}. Divide grey levels by 255."
        )
    return replace(input_spec, mean=mean, std=std)


def _per_channel(name: str, given: Any, channels: int) -> tuple[float, ...]:
    """Return three numbers, from one or from one for each channel."""
    try:
        values = np.asarray(given, np.float64).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise DsbError(f"{name} must be a number, or one for each channel, not {given!r}.")
    return tuple(np.broadcast_to(values, 3).tolist())


def corruption_of(config: Config, split: str, options: LoaderOptions) -> Corruption | None:
    """Return the corruption that a config gives a split, if any."""
    data = config.data
    return Corruption.parse(
        data.corruption, data.resolution, split, data.fit, options.corrupts_by_offset
    )
