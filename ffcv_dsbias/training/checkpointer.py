"""Saves and restores a run in progress. Every rank calls it, and the main rank has the files."""

import time
from typing import Any, TypedDict, cast

from ..common.errors import DsbError, say_once
from ..config.schema import Config
from ..models import checkpoint
from ..models.weights import save_weights
from ..runs.run_folder import RunFolder
from .learner import Learner
from .metrics import Clock

_SHARE_OF_THE_TIME = 0.005
_FREE_SECONDS = 1.0  # so that a short run of a small model gets every checkpoint that it asks for


class _Totals(TypedDict):
    """The fields of a `Clock`."""

    images: int
    seconds: float
    waiting: float


class _State(TypedDict):
    """What a checkpoint holds besides its tensors. `scaler` is the state dict of torch's own."""

    step: int
    scaler: dict[str, Any]
    clock: _Totals


class Checkpointer:
    """The checkpoint of one run, and the weights of its kept epochs."""

    def __init__(self, config: Config, learner: Learner, folder: RunFolder) -> None:
        self._config = config
        self._learner = learner
        self._world = learner.world
        self._folder = folder
        self.saved_step = 0
        self._start = time.monotonic()
        self._last_seconds = 0.0
        self._total_seconds = 0.0

    def restore(self) -> tuple[int, Clock]:
        """Load the checkpoint into the learner, if there is one, and return its step and clock."""
        saved = None
        with self._world.together():
            if self._world.is_main and self._folder.checkpoint.exists():
                remedy = "Restore it from a copy, or delete it to start the run again."
                saved = checkpoint.load(self._folder.checkpoint, remedy)
        saved = self._world.broadcast(saved)
        if saved is None:
            return 0, Clock()
        tensors, metadata = saved
        state = cast(_State, metadata)
        self._learner.restore(tensors, state["scaler"])
        self.saved_step = state["step"]
        self._world.say(f"Resuming from step {self.saved_step:,}.")
        for epoch, step in self._config.training.kept_steps.items():
            if step <= self.saved_step and not self._folder.model_at(epoch).exists():
                self._world.say(f"Epoch {epoch} is already past, so its weights cannot be kept.")
        return self.saved_step, Clock(**state["clock"])

    def can_afford_one(self) -> bool:
        """Say whether another checkpoint keeps their cost to a small share of the run so far."""
        budget = _FREE_SECONDS + _SHARE_OF_THE_TIME * (time.monotonic() - self._start)
        can_afford = self._world.broadcast(self._total_seconds + self._last_seconds <= budget)
        if not can_afford and self._world.is_main:
            say_once(
                "Checkpoints come less often than training.checkpoint_every, so that they take "
                "under 1% of the time. A run that is stopped still saves."
            )
        return can_afford

    def save(self, step: int, clock: Clock) -> None:
        """Replace the checkpoint, unless the weights are no longer finite."""
        start = time.monotonic()
        with self._world.together():
            if self._world.is_main:
                if not self._learner.is_finite():
                    raise self.divergence(f"The weights are not finite after step {step:,}")
                tensors, scaler = self._learner.state()
                totals = _Totals(images=clock.images, seconds=clock.seconds, waiting=clock.waiting)
                state = _State(step=step, scaler=scaler, clock=totals)
                checkpoint.save(self._folder.checkpoint, tensors, dict(state))
        self.saved_step = step
        self._last_seconds = time.monotonic() - start
        self._total_seconds += self._last_seconds

    def keep_weights_if_due(self, step: int) -> None:
        """Save the weights for each of training.keep_epochs that ends at this step."""
        for epoch, kept_step in self._config.training.kept_steps.items():
            if kept_step != step:
                continue
            with self._world.together():
                if self._world.is_main:
                    path = self._folder.model_at(epoch)
                    details = {"epoch": epoch, "step": step}
                    save_weights(path, self._learner.model, self._config, details)

    def divergence(self, what: str) -> DsbError:
        """Return the error for a run that has diverged, which says what is left of it."""
        kept = f" The checkpoint of step {self.saved_step:,} is kept." if self.saved_step else ""
        return DsbError(
            f"{what}, so training stopped.{kept} In a new run.dir, lower "
            "training.learning_rate or set training.precision to fp32."
        )
