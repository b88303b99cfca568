"""An objective's loss as the module that DDP wraps, compiled where that gives the right result."""

from typing import Any

import torch
from torch import Tensor, nn

from .distributed.world import World
from .trainable import Trainable
from .tuning.compile_check import Loss, wrong_gradient


class SummedLoss(nn.Module):
    """A module, so that torch.compile fuses the model and the loss together."""

    def __init__(self, objective: Trainable) -> None:
        super().__init__()
        self.model = objective.model  # where DDP finds the parameters
        self._objective = objective

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        with self._objective.precision.autocast():
            return self._objective.summed_loss(images, targets)


class CheckedLoss(nn.Module):
    """Runs a loss compiled, for as long as its gradients agree with eager mode's."""

    def __init__(self, eager: SummedLoss, compile: bool, world: World) -> None:
        super().__init__()
        self.eager = eager
        self.is_compiled = compile
        self._world = world
        self._checked_sides: set[int] = set()
        self._function: Loss = eager.forward
        if compile:  # for each shape: code for any size is slower at every size
            # With eager mode's random numbers, so that the two can be compared under dropout.
            options: Any = {"fallback_random": True}
            self._function = torch.compile(eager.forward, dynamic=False, options=options)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        return self._function(images, targets)

    def check(self, images: Tensor, targets: Tensor) -> None:
        """Check the code for a resolution, the first time that it comes. Every rank calls this."""
        if not self.is_compiled or images.shape[-1] in self._checked_sides:
            return
        self._checked_sides.add(images.shape[-1])
        own = wrong_gradient(self.eager.model, self.eager, self._function, images, targets)
        for problem in filter(None, self._world.gather(own)):
            self._world.say(
                f"Warning: torch.compile gives wrong gradients here ({problem}), so this run "
                "trains without it, which is slower. Another version of torch may mend that."
            )
            self.is_compiled = False
            self._function = self.eager.forward
            break
