"""Logs a run to Weights & Biases. However often the run resumes, it is one run there."""

import dataclasses
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from ..common.errors import DsbError, import_extra
from ..common.files import read_json, write_json
from ..config.schema import Config
from ..runs.metrics_file import MetricsLine, read_metrics, tagged
from ..runs.result import RunResult
from ..runs.run_folder import RunFolder

FORMAT_VERSION = 1
_ID_FILE = "wandb.json"


class _Owner(TypedDict):
    """What the id in wandb.json belongs to: the value of run.wandb, and an experiment's digest."""

    project: str | None
    experiment: str


class WandbLog:
    """An open run of Weights & Biases."""

    def __init__(self, run: Any) -> None:
        self._run = run
        # W&B's own step cannot go back, as ours does when a run resumes from a checkpoint.
        run.define_metric("*", step_metric="step")

    def write(self, line: MetricsLine) -> None:
        """Log a line of metrics.jsonl."""
        self._run.log({"step": line["step"], **tagged(line)})

    def summarise(self, result: RunResult) -> None:
        """Make the content of result.json the run's summary."""
        self._run.summary.update(result)


def import_wandb() -> Any:
    """Return the wandb module, or raise DsbError with the command that installs it."""
    return import_extra("wandb", "wandb", "run.wandb")


def is_logged(config: Config, folder: RunFolder) -> bool:
    """Say whether the experiment in a claimed folder has a run in the project of run.wandb."""
    return _saved_id(config, folder) is not None


@contextmanager
def wandb_log(config: Config, folder: RunFolder) -> Iterator[WandbLog]:
    """Start or resume the W&B run of a claimed folder. A new one first gets the metrics so far."""
    wandb = import_wandb()
    entity, _, project = str(config.run.wandb).rpartition("/")
    saved_id = _saved_id(config, folder)
    try:
        run = wandb.init(
            entity=entity or None,
            project=project,
            id=saved_id or uuid.uuid4().hex,
            resume="allow",
            reinit="create_new",  # the caller may have a run of their own
            name=folder.path.name,
            dir=folder.path,
            config=config.flat(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
    except wandb.Error as error:
        raise DsbError(
            f"Weights & Biases did not start ({error}). Run `wandb login`, set WANDB_MODE=offline, "
            "or unset run.wandb."
        ) from None
    exit_code = 1
    try:
        log = WandbLog(run)
        if saved_id is None:
            for record in read_metrics(folder.metrics) if folder.has_work() else []:
                log.write(record)
            content = {"format_version": FORMAT_VERSION, "id": run.id, **_owner(config, folder)}
            write_json(_id_file(folder), content)
        yield log
        exit_code = 0
    except (SystemExit, KeyboardInterrupt):  # a stop that was asked for, after which it resumes
        exit_code = 0
        raise
    finally:
        run.finish(exit_code)  # `with run` would also print a traceback


def _id_file(folder: RunFolder) -> Path:
    return folder.path / _ID_FILE


def _owner(config: Config, folder: RunFolder) -> _Owner:
    """Return what an id belongs to. Until it has a checkpoint, a folder can change experiments."""
    experiment = dataclasses.replace(folder.read_record().experiment(), finished=False)
    return {"project": config.run.wandb, "experiment": experiment.digest()}


def _saved_id(config: Config, folder: RunFolder) -> str | None:
    if not _id_file(folder).exists():
        return None
    saved = read_json(_id_file(folder), FORMAT_VERSION)
    return saved["id"] if _owner(config, folder).items() <= saved.items() else None
