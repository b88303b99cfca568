"""What the learner and the trial passes need of an objective."""

from typing import Any, Protocol

import torch
from torch import Tensor

from ..config.schema import Config
from ..models.numerics.precision import Precision
from .distributed.world import World


class Trainable(Protocol):
    """A model with its loss and its optimiser. `Objective` describes each member."""

    config: Config
    world: World
    precision: Precision
    model: Any

    def summed_loss(self, images: Tensor, targets: Tensor) -> Tensor: ...

    def optimizer(self) -> torch.optim.Optimizer: ...

    def before_step(self, progress: float) -> None: ...
