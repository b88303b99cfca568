"""The training loop: step, maybe log, maybe validate, maybe save."""

import dataclasses
import math
import sys
from contextlib import closing

import torch
from tqdm import tqdm

from ..errors import DsbError
from ..pipeline.stream import Stream
from . import checkpoint
from .config import Config
from .evaluation import Predictions, predict
from .learner import Learner
from .metrics import Clock, MetricsLog
from .run_folder import RunFolder
from .schedule import learning_rate
from .signals import StopRequest


class Loop:
    """Carries a run from its checkpoint, if it has one, to its last step."""

    def __init__(
        self, config: Config, learner: Learner, train: Stream, val: Stream, folder: RunFolder
    ) -> None:
        self._config, self._learner, self._folder = config, learner, folder
        self._train, self._val = train, val
        self.step, self.clock = 0, Clock()
        self._losses: list[torch.Tensor] = []
        self._shown: dict[str, str] = {}
        if folder.checkpoint.exists():
            remedy = "Restore it from a copy, or delete it to start the run again."
            tensors, facts = checkpoint.load(folder.checkpoint, remedy)
            learner.restore(tensors, facts["scaler"])
            self.step, self.clock = facts["step"], Clock(**facts["clock"])
            _say(f"Resuming from step {self.step:,}.")
        self._saved_step = self.step

    def run(self) -> Predictions:
        """Train, and return the final model's predictions on the validation images."""
        with closing(MetricsLog(self._folder.metrics, self.step)) as self._log:
            self._train_to_the_end()
            return self._validate()

    def _train_to_the_end(self) -> None:
        training, first = self._config.training, self.step
        last = training.total_steps
        interval = 0.2 if sys.stderr.isatty() else 10
        with (
            StopRequest() as stop,
            closing(self._train.training(first, training.pass_size)) as batches,
            tqdm(initial=first, total=last, unit="step", mininterval=interval) as bar,
        ):
            parts = self.clock.waited_for(batches)
            while self.step < last:
                # A process's first step compiles and fills the queue, so it is not timed.
                warming = self.step == first and first + 1 < last
                with self.clock.step(training.batch_size, counted=not warming):
                    self._losses.append(self._learner.step(self.step, parts))
                    self.step += 1
                    stopping = stop.signal is not None
                    save = stopping or self.step == last or self._due(training.checkpoint_every)
                    validate = self._due(training.eval_every) and self.step < last and not stopping
                    log = save or validate or warming or self._due(training.log_every)
                    loss = self._read_loss() if log else None  # the one wait for the device
                if loss is not None:
                    rate = learning_rate(training, self.step - 1)
                    values = {"loss": loss, "learning_rate": rate, **self.clock.rates()}
                    self._log.write(self.step, "train", values)
                    self._shown["loss"] = f"{loss:.3f}"
                if validate:
                    self._validate()
                if save:
                    self._save()
                bar.set_postfix(self._shown, refresh=False)
                bar.update()
                if stopping:
                    _say(f"Stopped and saved at step {self.step:,}. Run this again to resume.")
                    break
            stop.obey()

    def _due(self, every: int) -> bool:
        return every > 0 and self.step % every == 0

    def _read_loss(self) -> float:
        """The mean since the last log."""
        losses, self._losses = torch.stack(self._losses).tolist(), []
        for step, loss in enumerate(losses, start=self.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise self._diverged(f"The loss is {loss}, not finite, at step {step:,}")
        return sum(losses) / len(losses)

    def _diverged(self, what: str) -> DsbError:
        kept = f" The checkpoint of step {self._saved_step:,} is kept." if self._saved_step else ""
        return DsbError(
            f"{what}, so training stopped.{kept} In a new run.dir, lower "
            "training.learning_rate or set training.precision to fp32."
        )

    def _validate(self) -> Predictions:
        predictions = predict(self._learner.model, self._val, self._learner.precision)
        accuracy = predictions.score(self._config.data.sources)["accuracy"]
        self._log.write(self.step, "val", {"loss": predictions.loss(), "accuracy": accuracy})
        self._shown["val"] = f"{accuracy:.1%}"
        return predictions

    def _save(self) -> None:
        if not self._learner.is_finite():
            raise self._diverged(f"The weights are not finite after step {self.step:,}")
        tensors, scaler = self._learner.state()
        facts = {"step": self.step, "scaler": scaler, "clock": dataclasses.asdict(self.clock)}
        self._log.flush()
        checkpoint.save(self._folder.checkpoint, tensors, facts)
        self._saved_step = self.step


def _say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
