"""The training loop: step, maybe log, maybe validate, maybe save."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.progress import tqdm
from ..common.signals import Dropped, StopRequest
from ..config.schedule import learning_rate, stages
from ..config.schema import Config
from ..loader.stream import Stream
from ..runs.metrics_file import Metrics
from ..runs.run_folder import RunFolder
from .checkpointer import Checkpointer
from .learner import Learner
from .metrics import MetricsLog
from .predict import Outcome
from .stopping import Parts, StepStopper
from .wandb_log import WandbLog

_ACKNOWLEDGEMENT = "Stopping. The last whole step is saved once this pass has ended."


class _Due(NamedTuple):
    """What follows a step."""

    log: bool
    validate: bool
    save: bool


class Loop:
    """Carries a run from its checkpoint, if it has one, to its last step. Every rank runs it."""

    def __init__(
        self,
        config: Config,
        learner: Learner,
        train_at: Callable[[int], Stream],
        validate: Callable[[bool], Outcome],
        folder: RunFolder,
        wandb: WandbLog | None,
    ) -> None:
        """Restore the checkpoint.

        Args:
            config: The run's config.
            learner: The model and its optimiser.
            train_at: Takes a resolution, and returns the training stream.
            validate: Takes whether this is the final validation, and scores the model.
            folder: The run's folder, which only the main rank touches.
            wandb: On the main rank, the run of Weights & Biases that also gets the metrics.
        """
        self._config = config
        self._learner = learner
        self._world = learner.world
        self._train_at = train_at
        self._score = validate
        self._checkpointer = Checkpointer(config, learner, folder)
        self.step, self.clock = self._checkpointer.restore()
        self._log = MetricsLog(folder.metrics, self.step, self._world.is_main, wandb)
        self._unread_losses: list[Tensor] = []
        self._shown: dict[str, str] = {}

    def run(self) -> Outcome:
        """Train, and return how the final model does on the validation images."""
        with closing(self._log):
            acknowledgement = _ACKNOWLEDGEMENT if self._world.is_main else None
            with StopRequest(acknowledgement) as stop, self._progress_bar() as bar:
                stopper = StepStopper(stop, self._learner)
                try:
                    for end, resolution in stages(self._config):
                        if self.step < end:
                            self._train_stage(end, resolution, stopper, bar)
                    stopper.drop_if_asked()
                except Dropped:
                    self._save_and_say_so()
                    stop.obey()
            return self._validate(final=True)

    def _progress_bar(self) -> tqdm:
        return tqdm(
            initial=self.step,
            total=self._config.training.total_steps,
            unit="step",
            disable=not self._world.is_main,
        )

    def _train_stage(self, end: int, resolution: int, stopper: StepStopper, bar: tqdm) -> None:
        shard = self._learner.shard
        stream = self._train_at(resolution)
        # A stage's first step compiles and fills the queue, so it is timed only for want of others.
        is_only_step = self.step + 1 == end and self.clock.images == 0
        timed = is_only_step
        with closing(stream.training(self.step, shard.micro_batch_size, shard.slots)) as batches:
            parts = self.clock.waited_for(batches)
            while self.step < end:
                self._step(parts, timed, stopper)
                timed = True
                bar.set_postfix(self._shown, refresh=False)
                bar.update()

    def _step(self, parts: Parts, timed: bool, stopper: StepStopper) -> None:
        with self.clock.step(self._config.training.batch_size, counted=timed):
            with stopper.step(parts) as stoppable_parts:
                loss = self._learner.step(self.step, stoppable_parts)
            self._unread_losses.append(loss)
            self.step += 1
            due = self._what_is_due(timed)
            mean_loss = self._read_loss() if due.log else None  # the one wait for the device
        if mean_loss is not None:
            self._log_training(mean_loss)
        self._checkpointer.keep_weights_if_due(self.step)
        if stopper.is_asked:
            raise Dropped
        if due.validate:
            self._validate(final=False)
        is_last = self.step == self._config.training.total_steps
        if is_last or (due.save and self._checkpointer.can_afford_one()):
            self._save()

    def _save(self) -> None:
        with self._world.together():
            self._log.flush()
        self._checkpointer.save(self.step, self.clock)

    def _save_and_say_so(self) -> None:
        """Keep the last whole step."""
        if self._unread_losses:
            self._log_training(self._read_loss())
        if self.step > self._checkpointer.saved_step:
            self._save()
        done = f"Stopped and saved at step {self.step:,}" if self.step else "Stopped before a step"
        self._world.say(f"{done}. Run this again to resume.")

    def _what_is_due(self, timed: bool) -> _Due:
        training = self._config.training

        def is_nth_step(every: int) -> bool:
            return every > 0 and self.step % every == 0

        ending = self.step == training.total_steps
        save = ending or is_nth_step(training.checkpoint_every)
        validate = is_nth_step(training.eval_every) and not ending
        # Reading the loss waits for the device, which keeps an untimed step out of the next one.
        log = save or validate or not timed or is_nth_step(training.log_every)
        return _Due(log, validate, save)

    def _read_loss(self) -> float:
        """Return the mean loss since the last log, over all the ranks."""
        losses = self._world.all_reduce_sum(torch.stack(self._unread_losses)).tolist()
        self._unread_losses = []
        for step, loss in enumerate(losses, start=self.step - len(losses) + 1):
            if not math.isfinite(loss):
                what = f"The loss is {loss}, not finite, at step {step:,}"
                raise self._checkpointer.divergence(what)
        return sum(losses) / len(losses)

    def _log_training(self, loss: float) -> None:
        rate = learning_rate(self._config.training, self.step - 1)
        metrics: Metrics = {"loss": loss, "learning_rate": rate, **self.clock.rates()}
        self._log.write(self.step, "train", metrics)
        self._shown["loss"] = f"{loss:.3f}"

    def _validate(self, final: bool) -> Outcome:
        self._learner.broadcast_buffers()
        outcome = self._score(final)
        metrics = outcome.metrics()
        self._log.write(self.step, "val", metrics)
        if "accuracy" in metrics:
            self._shown["val"] = f"{metrics['accuracy']:.1%}"
        else:
            self._shown["val"] = f"{metrics['loss']:.3f}"
        return outcome
