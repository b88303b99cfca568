"""Lets a model be tried out without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def undisturbed(model: nn.Module) -> Iterator[None]:
    """Wrap a block after which a model has its weights and buffers back, and no gradients."""
    before = {name: value.clone() for name, value in model.state_dict().items()}
    try:
        yield
    finally:
        model.zero_grad()
        model.load_state_dict(before)
