"""Where a run departs from a paper's recipe."""

from collections.abc import Iterator
from typing import Any

from .keys import Affects, InRecipe
from .loading import shipped_recipe
from .schedule import stages
from .schema import KEYS, Config

DEFINING_KEYS = tuple(name for name, key in KEYS.items() if key.in_recipe is InRecipe.DEFINING)
"""A paper's figure is shown only beside a run that has its values for these."""
PATCH_DEPARTURE = "it trains on patches, and so reads the files' history along with their content"


def shown(value: Any) -> str:
    """Return a config value as a label shows it, with a list's items joined by +."""
    if isinstance(value, list):
        return "+".join(map(str, value)) or "none"
    return str(value)


def differences(config: Config, reference: Config) -> Iterator[tuple[str, str, str]]:
    """Yield the name and both values of each key of the recipe in which the configs differ."""
    ours = config.experiment()
    theirs = reference.experiment()
    # A micro-batch that only shrank to a smaller batch is no difference of its own.
    theirs["training.micro_batch"] = min(theirs["training.micro_batch"], config.training.batch_size)
    for name, value in ours.items():
        key = KEYS[name]
        if key.in_recipe is not InRecipe.NO and key.applies(config) and value != theirs[name]:
            yield name, shown(value), shown(theirs[name])


def departures(config: Config, has_batch_norm: bool) -> list[str]:
    """List the ways in which a run departs from its objective's recipe, or the X-ray study's."""
    spec = config.objective.spec
    if spec.departure:
        return [spec.departure]
    if config.data.fit == "patch":
        return [PATCH_DEPARTURE]
    listed = []
    sides = [str(side) for _, side in stages(config)]
    if len(sides) > 1:
        listed.append(f"progressive resolution ({', '.join(sides)} px)")
    is_x_ray = config.data.fit == "whole" and config.data.channels == 1
    default_recipe = "xray" if is_x_ray else None
    for name, value, _ in differences(config, shipped_recipe(spec.recipe or default_recipe)):
        key = KEYS[name]
        is_harmless = key.affects is Affects.RESULT_WITH_BATCH_NORM and not has_batch_norm
        if key.in_recipe is not InRecipe.VARIED and not is_harmless:
            listed.append(f"{name} {value}")
    return listed
