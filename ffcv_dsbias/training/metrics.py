"""metrics.jsonl, TensorBoard, and the clock behind the throughput figures."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch.utils.tensorboard import SummaryWriter

from ..common.files import write_text
from ..runs.metrics_file import (
    FORMAT_VERSION,
    Metrics,
    MetricsLine,
    Phase,
    Rates,
    read_metrics,
    tagged,
)
from .wandb_log import WandbLog

T = TypeVar("T")


@dataclass
class Clock:
    """Totals over the timed steps. It is saved with the checkpoint, and so survives a restart."""

    images: int = 0
    seconds: float = 0.0
    waiting: float = 0.0

    @contextmanager
    def step(self, images: int, counted: bool) -> Iterator[None]:
        """Time a step of so many images. One that is not `counted` leaves the totals alone."""
        start = time.perf_counter()
        waiting = self.waiting
        yield
        if counted:
            self.images += images
            self.seconds += time.perf_counter() - start
        else:
            self.waiting = waiting

    def waited_for(self, items: Iterator[T]) -> Iterator[T]:
        """Yield the items, and add the time that each takes to come to `waiting`."""
        start = time.perf_counter()
        for item in items:
            self.waiting += time.perf_counter() - start
            yield item
            start = time.perf_counter()

    def rates(self) -> Rates:
        """Return the throughput figures, or none before the first timed step."""
        if not self.images:
            return {}
        return {
            "images_per_second": self.images / self.seconds,
            "data_wait_fraction": self.waiting / self.seconds,
        }


class MetricsLog:
    """Logs to metrics.jsonl, TensorBoard and any W&B run, or if not `enabled` does nothing."""

    def __init__(self, path: Path, start_step: int, enabled: bool, wandb: WandbLog | None) -> None:
        """Drop what was logged after `start_step`, since those steps will be run again."""
        self._path = path
        self._wandb = wandb
        self._board: SummaryWriter | None = None
        if enabled:
            kept = [record for record in read_metrics(path) if record["step"] <= start_step]
            write_text(path, "".join(f"{json.dumps(record)}\n" for record in kept))
            self._board = SummaryWriter(str(path.parent), purge_step=start_step + 1, flush_secs=30)

    def write(self, step: int, split: Phase, metrics: Metrics) -> None:
        """Log the metrics of a step."""
        if self._board is None:
            return
        line: MetricsLine = {
            "format_version": FORMAT_VERSION,
            "step": step,
            "split": split,
            **metrics,
        }
        with self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")
        for tag, value in tagged(line).items():
            self._board.add_scalar(tag, value, step)
        if self._wandb:
            self._wandb.write(line)

    def flush(self) -> None:
        if self._board is not None:
            self._board.flush()

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
