"""metrics.jsonl, which may be growing or cut short."""

import json
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

FORMAT_VERSION = 1
Phase = Literal["train", "val"]


class Rates(TypedDict, total=False):
    """The throughput of the timed steps. It is absent before the first of them.

    Attributes:
        images_per_second: Of all the processes together.
        data_wait_fraction: The share of the time spent waiting for the loader. It is None for a
            probe on extracted features, which takes no steps.
    """

    images_per_second: float
    data_wait_fraction: float | None


class Metrics(Rates):
    """What is logged at a step. Training has a rate, and a classifier's validation an accuracy."""

    loss: float
    learning_rate: NotRequired[float]
    accuracy: NotRequired[float]


class MetricsLine(Metrics):
    """One line of the file."""

    format_version: int
    step: int
    split: Phase


def tagged(line: MetricsLine) -> dict[str, object]:
    """Return a line's metrics by the names that TensorBoard and W&B show, such as train/loss."""
    return {
        f"{line['split']}/{name}": value
        for name, value in line.items()
        if name in Metrics.__annotations__
    }


def read_metrics(path: Path) -> list[MetricsLine]:
    """Return the file's whole records, or none if it does not exist yet."""
    if not path.exists():
        return []
    records = []
    for line in path.read_text(errors="replace").splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and {"step", "split"} <= record.keys():
            records.append(cast(MetricsLine, record))
    return records
