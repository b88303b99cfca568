"""A run's or a sweep's results as they stand on the disk, finished or not."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ...common.errors import DsbError
from ...runs.metrics_file import MetricsLine, Phase, read_metrics
from ...runs.predictions import has_patients, load_predictions
from ...runs.result import ClassifierResult, PretrainingResult, RunResult
from ...runs.run_folder import RunFolder, RunRecord
from ...runs.sweep_file import ESTIMATE, SWEEP, TRAINED, PaperFigure, load_sweep
from ...runs.transfer import TransferScores, load_transfer
from ...stats.scoring import score
from .paper import PaperFigures
from .same_data import SameData

DONE = "done"
FAILED = "failed"
STARTED = "started"
PENDING = "pending"
PaperShare = Literal["accuracy", "train_accuracy", "macro_f1"]


@dataclass(frozen=True)
class ResultRow:
    """One row of a study's results: a run, or an estimate taken from a run on more sources.

    Attributes:
        name: What the tables call it.
        sources: Its classes, in the order of their labels.
        run: The folder of the run that it is read from.
        method: TRAINED or ESTIMATE.
        varied: The text that describes its value of each key that the sweep varies.
        paper: The paper's numbers for it, if there are any.
        problem: Why it failed, if it did.
        result: The content of result.json, once the run has finished. An estimate's scores are
            those among its own sources.
        trained_on: In a cross sweep of classifiers, its one source.
        tested_on: There, the version of each source that it is tested on.
        transfer: Its score on each of those. It is finished only when it has them all.
        record: The content of run.json, once the run has finished.
    """

    name: str
    sources: list[str]
    run: RunFolder
    method: str = TRAINED
    varied: dict[str, str] = field(default_factory=dict)
    paper: PaperFigure | None = None
    problem: str | None = None
    result: RunResult | None = None
    trained_on: str | None = None
    tested_on: dict[str, str] = field(default_factory=dict)
    transfer: dict[str, TransferScores] = field(default_factory=dict)
    record: RunRecord | None = None

    @property
    def is_estimate(self) -> bool:
        """Whether it is taken from a run on more sources."""
        return self.method == ESTIMATE

    @property
    def is_scored(self) -> bool:
        """Whether it has an accuracy. Pre-training has only a loss."""
        return self.result is not None and "accuracy" in self.result

    @property
    def scores(self) -> ClassifierResult:
        """The result of a row that `is_scored`."""
        assert self.result and "accuracy" in self.result
        return self.result

    @property
    def is_pretrained(self) -> bool:
        """Whether it has finished, with a loss and no accuracy."""
        return self.result is not None and "loss" in self.result

    @property
    def losses(self) -> PretrainingResult:
        """The result of a row that `is_pretrained`."""
        assert self.result and "loss" in self.result
        return self.result

    @property
    def takes_patches(self) -> bool:
        """Whether the run is trained and scored on patches."""
        return self.record is not None and self.record.config.data.fit == "patch"

    @property
    def is_synthetic(self) -> bool:
        """Whether it has finished, on synthetic images."""
        return self.result is not None and self.result["synthetic"]

    @property
    def title(self) -> str:
        """Its name, with a mark if it is an estimate."""
        return self.marked(self.name)

    def marked(self, name: str) -> str:
        """Return a name for it or for a group of rows like it, with a mark if it is an estimate."""
        return f"{name} (estimate)" if self.is_estimate else name

    def settings_but(self, key: str) -> str:
        """Describe its values of the keys that the sweep varies, all but one."""
        return ", ".join(text for name, text in self.varied.items() if name != key)

    @property
    def model(self) -> str:
        """Its network, once it has finished. A backbone's full path is cut to its last part."""
        assert self.record
        config = self.record.config
        backbone = Path(config.objective.backbone or "")
        if not backbone.is_absolute():
            return config.network
        objective = dataclasses.replace(config.objective, backbone=backbone.name)
        return dataclasses.replace(config, objective=objective).network

    @property
    def train_counts(self) -> list[int]:
        """The number of training images of each source or class, once it has finished."""
        assert self.result
        return list(self.result["train_images"].values())

    def paper_share(self, name: PaperShare) -> float | str | None:
        """Return one of the paper's figures for it, "fail", or None if there is no such figure."""
        return self.paper[name] if self.paper else None

    @property
    def status(self) -> str:
        """One of DONE, FAILED, STARTED and PENDING."""
        if self.result:
            return DONE
        if self.problem:
            return FAILED
        return STARTED if self.run.metrics.exists() else PENDING

    @property
    def has_patients(self) -> bool:
        """Whether any of its validation images is of a known patient."""
        return has_patients(self.run.predictions)

    def metrics(self, split: Phase) -> list[MetricsLine]:
        """Return the records that its run has logged for a split."""
        return [record for record in read_metrics(self.run.metrics) if record["split"] == split]

    def predictions(self) -> dict[str, np.ndarray]:
        """Return the columns of predictions.parquet for its own sources' images.

        `logits` keeps only those sources' outputs, and the added `labels` are numbered among them.
        """
        columns = load_predictions(self.run.predictions)
        classes = list(dict.fromkeys(columns["source"].tolist()))
        kept = np.isin(columns["source"], self.sources)
        columns = {name: column[kept] for name, column in columns.items()}
        outputs = [classes.index(name) for name in self.sources]
        columns["logits"] = columns["logits"][:, outputs]
        columns["labels"] = (columns["source"][:, None] == self.sources).argmax(axis=1)
        return columns


@dataclass(frozen=True)
class Study:
    """The results of a sweep, or of one run. `against` names the x axis of its trend plot."""

    title: str
    rows: list[ResultRow]
    against: str | None = None


def holds_study(folder: Path) -> bool:
    """Return whether a folder is a sweep's or a run's."""
    return (folder / SWEEP).is_file() or RunFolder(folder).record.is_file()


def read_study(folder: Path) -> Study:
    """Read the results in a sweep's or a run's folder."""
    return _read_sweep(folder) if (folder / SWEEP).is_file() else _read_run(folder)


def _read_sweep(folder: Path) -> Study:
    sweep = load_sweep(folder)
    same_data = SameData()
    rows = []
    for stored in sweep["rows"]:
        run = RunFolder(folder / stored["run"])
        tested_on = stored.get("tested_on", {})
        if stored["shared_with"] and not run.is_finished(tested_on):
            run = RunFolder(Path(stored["shared_with"]))
        row = ResultRow(
            name=stored["name"],
            sources=stored["sources"],
            run=run,
            method=stored["method"],
            varied=stored["labels"],
            paper=stored["paper"],
            problem=stored["problem"],
            trained_on=stored.get("trained_on"),
            tested_on=tested_on,
        )
        row = _with_outcome(row)
        try:
            if row.record:
                same_data.require(row.record, stored["data"])
        except DsbError as error:
            row = dataclasses.replace(
                row, result=None, transfer={}, record=None, problem=str(error)
            )
        rows.append(row)
    return Study(sweep["title"], rows, sweep["against"])


def _read_run(folder: Path) -> Study:
    run = RunFolder(folder)
    config = run.read_record().config
    row = _with_outcome(ResultRow("+".join(config.data.sources), list(config.data.classes), run))
    paper = PaperFigures(None).beside(config, row.result)
    return Study(folder.resolve().name, [dataclasses.replace(row, paper=paper)])


def _with_outcome(row: ResultRow) -> ResultRow:
    """Return the row with its result or its problem. A damaged file spoils no other row."""
    if row.problem:
        return row
    try:
        if not row.run.is_finished(row.tested_on):
            return dataclasses.replace(row, problem=row.run.read_failure())
        result = row.run.read_result()
        if row.is_estimate and "accuracy" in result:
            columns = row.predictions()
            preds = columns["logits"].argmax(axis=1)
            scores = score(row.sources, columns["labels"], preds, columns["group"])
            result = ClassifierResult({**result, **scores})
        transfer = {
            name: load_transfer(row.run.transfer(name, version))
            for name, version in row.tested_on.items()
        }
        record = row.run.read_record()
        return dataclasses.replace(row, result=result, transfer=transfer, record=record)
    except (DsbError, OSError) as error:
        return dataclasses.replace(row, problem=str(error))
