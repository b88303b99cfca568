"""From a config's row in the table of objectives to the objective itself."""

from importlib import import_module

from ...config.schema import Config
from ...models.numerics.precision import Precision
from ..distributed.world import World
from .base import Objective


def load_objective(config: Config, world: World, precision: Precision) -> Objective:
    """Build the config's objective, with its model on the CPU."""
    module_name, class_name = config.objective.spec.implementation.split(".")
    objective_class = getattr(import_module(f".{module_name}", __package__), class_name)
    return objective_class(config, world, precision)
