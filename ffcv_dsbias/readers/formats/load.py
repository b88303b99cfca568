"""From a row in the table of containers to the module that reads that kind."""

from importlib import import_module
from typing import cast

from .base import ContainerModule


def container_module(kind: str) -> ContainerModule:
    """Return the module that has a kind's name."""
    return cast(ContainerModule, import_module(f".{kind}", __package__))
