"""A run's folder, and the record that ties it to one experiment on one set of data."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from ..common.errors import DamagedFileError, DsbError
from ..common.files import exclusive, is_locked, read_json, write_json, write_text
from ..config.loading import config_from, to_yaml
from ..config.schema import Config
from ..store.manifest import Settings
from .identity import Experiment, changed_data
from .result import FORMAT_VERSION as RESULT_VERSION
from .result import RunResult
from .sweep_file import SWEEP

FORMAT_VERSION = 1
_SECONDS_FOR_THE_LOCK = 0.3  # since `is_busy` takes it for a moment


class _Later(TypedDict):
    """The fields of run.json that the early builds of release 0.1.0 did not all store."""

    batch_norm: bool | None
    decodes_on_gpu: bool | None
    precision: str | None
    corruption_seed: Literal["offset", "image"]
    planned: bool


_IF_NOT_STORED = _Later(
    batch_norm=None, decodes_on_gpu=None, precision=None, corruption_seed="offset", planned=False
)


class _StoredRecord(_Later):
    """A `RunRecord` as run.json spells it."""

    format_version: int
    config: dict[str, Any]
    data: dict[str, str]
    storage: Settings | None


@dataclass(frozen=True)
class RunRecord:
    """The content of run.json. A sweep reserves a run before its model is built.

    Attributes:
        config: The run's config.
        fingerprints: Those of each class's images in each split, and of a probe's backbone.
        storage: The settings with which its first source was written.
        has_batch_norm: Whether its model has BatchNorm.
        decodes_on_gpu: Whether nvJPEG decodes its images.
        precision: The one that it trains in, which early builds of 0.1.0 did not record.
        corrupts_by_offset: Whether its corruption is seeded by byte offsets, as in those builds.
        is_planned: Whether a sweep has set the folder aside for these very fingerprints.
    """

    config: Config
    fingerprints: dict[str, str]
    storage: Settings | None = None
    has_batch_norm: bool | None = None
    decodes_on_gpu: bool | None = None
    precision: str | None = None
    corrupts_by_offset: bool = False
    is_planned: bool = False

    def experiment(self) -> Experiment:
        """Return what tells this run from another."""
        may_have_batch_norm = self.has_batch_norm is not False
        return Experiment(self.config, self.fingerprints, may_have_batch_norm)


class RunFolder:
    """The paths of a run's files, and the reading and writing of the small ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint.safetensors"
        self.model = path / "model.safetensors"
        self.predictions = path / "predictions.parquet"
        self.features = path / "features.npz"
        self.feature_parts = path / "feature-parts"
        self.result = path / "result.json"
        self.failure = path / "failure.json"
        self._lock = path / ".lock"

    @contextmanager
    def claimed(self, record: RunRecord) -> Iterator[None]:
        """Lock the folder for an experiment, unless it holds the work of another."""
        self.path.mkdir(parents=True, exist_ok=True)
        busy = f"Another process is running in {self.path}. Wait for it, or change run.dir."
        with exclusive(self._lock, busy, wait=_SECONDS_FOR_THE_LOCK):
            self.refuse_other_work(record)
            if self.result.exists():  # how it was made is settled
                record = dataclasses.replace(self.read_record(), config=record.config)
            elif self.planned_data():
                record = dataclasses.replace(record, is_planned=True)
            self.write_record(record)
            self.failure.unlink(missing_ok=True)
            yield

    def refuse_other_work(self, record: RunRecord) -> None:
        """Raise DsbError if the folder holds another experiment's work, or awaits other data."""
        self._refuse_unplanned_data(record)
        if not self.record.exists():
            self._refuse_foreign_files()
        elif self.has_work():
            self._refuse_changes(record)

    def planned_data(self) -> dict[str, str]:
        """Return the fingerprints that a sweep has set the folder aside for, if one has."""
        try:
            record = self.read_record()
        except (FileNotFoundError, NotADirectoryError, DamagedFileError):
            return {}
        return record.fingerprints if record.is_planned else {}

    def model_at(self, epoch: int | str) -> Path:
        """Return the path of the weights that were kept at an epoch."""
        return self.path / f"model-epoch{epoch}.safetensors"

    def transfer(self, source: str, version: str) -> Path:
        """Return the path of the run's score on one version of a source."""
        return self.path / "transfer" / f"{source}-{version[:16]}.json"

    def untested(self, versions: Mapping[str, str]) -> list[str]:
        """Return those sources that the run has no score on, at the version given for each."""
        return [name for name in versions if not self.transfer(name, versions[name]).exists()]

    def is_finished(self, tested_on: Mapping[str, str]) -> bool:
        """Say whether the run has its result, and its score on these versions of some sources."""
        return self.result.exists() and not self.untested(tested_on)

    def has_work(self) -> bool:
        """Say whether anything has been computed that a new experiment would spoil."""
        outputs = self.checkpoint, self.model, self.result, self.feature_parts
        return any(path.exists() for path in outputs)

    def require_finished(self) -> None:
        """Raise DsbError unless the folder holds a finished run."""
        if (self.path / SWEEP).is_file():
            raise DsbError(
                f"{self.path} is a sweep. Give one of its runs, which are in {self.path / 'runs'}."
            )
        if not self.record.is_file():
            raise DsbError(
                f"{self.path} is not a run: it has no run.json. Give a run.dir of dsb-train."
            )
        if not self.result.is_file():
            raise DsbError(
                f"{self.path} is not finished. Resume it: dsb-train --config "
                f"{shlex.quote(str(self.config))}"
            )

    def is_busy(self) -> bool:
        """Say whether a live process has claimed the folder."""
        return is_locked(self._lock)

    def write_record(self, record: RunRecord) -> None:
        """Write run.json, and config.yaml beside it."""
        content: _StoredRecord = {
            "format_version": FORMAT_VERSION,
            "config": record.config.flat(),
            "data": record.fingerprints,
            "storage": record.storage,
            "batch_norm": record.has_batch_norm,
            "decodes_on_gpu": record.decodes_on_gpu,
            "precision": record.precision,
            "corruption_seed": "offset" if record.corrupts_by_offset else "image",
            "planned": record.is_planned,
        }
        write_json(self.record, dict(content))
        write_text(self.config, to_yaml(record.config))

    def read_record(self) -> RunRecord:
        """Read run.json."""
        content = cast(_StoredRecord, {**_IF_NOT_STORED, **read_json(self.record, FORMAT_VERSION)})
        try:
            return RunRecord(
                config_from(content["config"]),
                dict(content["data"]),
                content["storage"],
                content["batch_norm"],
                content["decodes_on_gpu"],
                content["precision"],
                corrupts_by_offset=content["corruption_seed"] == "offset",
                is_planned=content["planned"],
            )
        except (KeyError, AttributeError, TypeError) as error:
            raise DamagedFileError(
                f"{self.record} is damaged or from a newer release ({error!r}). "
                "Restore it from a copy, or upgrade ffcv-dsbias."
            ) from None

    def record_of_work(self) -> RunRecord | None:
        """Return the record of the work that is here, or None if nothing has been computed."""
        return self.read_record() if self.record.exists() and self.has_work() else None

    def read_result(self) -> RunResult:
        """Read result.json."""
        content = read_json(self.result, RESULT_VERSION)
        content.setdefault("seen", {})  # 0.1.0 scored them all
        content.setdefault("patient_overlap", [])  # which early builds of 0.1.0 did not look for
        return cast(RunResult, content)

    def write_result(self, result: RunResult) -> None:
        """Write result.json, whose presence says that the run is finished."""
        write_json(self.result, dict(result))

    def read_failure(self) -> str | None:
        """Return why a sweep's last attempt at this run failed, if it did."""
        if not self.failure.exists():
            return None
        return read_json(self.failure, FORMAT_VERSION)["message"]

    def write_failure(self, message: str) -> None:
        """Record why a sweep's attempt at this run failed."""
        write_json(self.failure, {"format_version": FORMAT_VERSION, "message": message})

    def _refuse_foreign_files(self) -> None:
        outputs = self.config, self.metrics, self.checkpoint, self.model, self.predictions
        for path in (*outputs, self.result):
            if path.exists():
                raise DsbError(
                    f"{path} exists, but {self.path} is not a run (it has no run.json). "
                    "Move that file, or change run.dir."
                )

    def _refuse_unplanned_data(self, record: RunRecord) -> None:
        planned = self.planned_data()
        changes = changed_data(planned, record.fingerprints) if planned else []
        if changes:
            raise DsbError(
                f"Since the sweep planned {self.path}, {' and '.join(changes)}. Repeat the sweep, "
                "which then takes every run from the data as they now are. To keep its finished "
                "runs, first write the sources as they were."
            )

    def _refuse_changes(self, record: RunRecord) -> None:
        earlier = self.read_record()
        if record.has_batch_norm is None:  # its model is not built yet
            record = dataclasses.replace(record, has_batch_norm=earlier.has_batch_norm)
        new = dataclasses.replace(record.experiment(), finished=self.result.exists())
        old = dataclasses.replace(new, config=earlier.config, fingerprints=earlier.fingerprints)
        changes = new.changes_since(old)
        if changes:
            listed = "".join(f"\n  {change}" for change in changes)
            raise DsbError(
                f"{self.path} holds a different experiment:{listed}\n"
                "Undo the change to go on with it, or give a new --run.dir."
            )
