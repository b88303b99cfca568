"""Gives each row its run, and finds the runs that this or another sweep already has."""

import hashlib
import itertools
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...common.errors import DsbError
from ...common.files import atomic_path, write_text
from ...common.workspace import Workspace, view_name
from ...config.loading import changed
from ...config.schema import Config
from ...runs.identity import Experiment
from ...runs.run_folder import RunFolder, RunRecord
from ...runs.sweep_file import ESTIMATE
from ...store.source import Source
from .expand import SweepRow
from .survey import Survey, SurveyedData

_LONGEST_SLUG = 80


@dataclass(frozen=True)
class PlannedRun:
    """A run that is trained in `home`, perhaps another sweep's, and then copied to `folder`.

    `tested_on` has the version of each source that it is scored on once it is trained.
    """

    name: str
    config: Config
    data: SurveyedData
    folder: RunFolder
    home: RunFolder
    tested_on: dict[str, str] = field(default_factory=dict)

    @property
    def is_due(self) -> bool:
        """Whether it can be trained, and is not finished."""
        return not self.data.problem and not self.home.is_finished(self.tested_on)

    def reserve(self, in_sweep: bool = True) -> None:
        """Let other sweeps see that this run is taken, and tie a sweep's run to its data.

        Whichever process trains it then refuses sources that have since been given other images.
        """
        if not self.is_due:
            return
        home = self.home
        home.path.mkdir(parents=True, exist_ok=True)
        home.failure.unlink(missing_ok=True)
        is_untied = in_sweep and home.planned_data() != self.data.fingerprints
        if not home.record.exists() or (is_untied and not home.has_work() and not home.is_busy()):
            home.write_record(RunRecord(self.config, self.data.fingerprints, is_planned=in_sweep))

    def collect(self) -> None:
        """Copy a finished run from its home, so that either sweep can be deleted or moved."""
        home = self.home
        if self.folder.is_finished(self.tested_on) or not home.is_finished(self.tested_on):
            return
        self.folder.path.mkdir(parents=True, exist_ok=True)
        paths = [
            home.record,
            home.config,
            home.metrics,
            home.model,
            home.predictions,
            home.features,
        ]
        paths += home.path.glob("events.out.*")
        paths += home.path.glob(home.model_at("*").name)
        paths += [home.transfer(name, version) for name, version in self.tested_on.items()]
        paths.append(home.result)  # last, since it marks the copy as finished
        for path in paths:
            if path.exists():
                copy = self.folder.path / path.relative_to(home.path)
                copy.parent.mkdir(exist_ok=True)
                with atomic_path(copy) as partial:
                    shutil.copyfile(path, partial)


def plan(rows: Sequence[SweepRow], survey: Survey) -> list[PlannedRun]:
    """Return each row's run. Rows that need the same one get the same object."""
    first = rows[0].asked
    with _sources_unchanged(rows) as versions:
        surveyed = [survey.of(row.trained) for row in rows]
    known: dict[str, list[RunFolder]] = defaultdict(list)
    for run, digest in _known_runs(first.data.workspace, first.run.folder):
        known[digest].append(run)
    by_digest: dict[str, PlannedRun] = {}
    planned = []
    for row, data in zip(rows, surveyed, strict=True):
        # Where no images tell rows apart, their configs do, or after a problem their names.
        stand_in = {"unwritten": repr(row.trained)} if data.unwritten else {"problem": row.name}
        digest = Experiment(row.trained, data.fingerprints or stand_in).digest()
        if digest not in by_digest:
            # The model is not built yet, but the record of an earlier run says if it has BatchNorm.
            without_batch_norm = Experiment(row.trained, data.fingerprints, has_batch_norm=False)
            same_runs = known[digest] + known[without_batch_norm.digest()]
            by_digest[digest] = _place(row, data, digest, same_runs)
        for name in row.tested_on:
            by_digest[digest].tested_on[name] = str(
                versions[view_name(name, row.trained.data.view)]
            )
        planned.append(by_digest[digest])
    return planned


@contextmanager
def _sources_unchanged(rows: Sequence[SweepRow]) -> Iterator[dict[str, str | None]]:
    """Give the version of each of the rows' sources. Raises DsbError if one changes meanwhile."""
    root = rows[0].asked.data.workspace
    names = dict.fromkeys(name for row in rows for name in row.trained.data.stored)
    before = {name: _version_of(root, name) for name in names}
    yield before
    for name in names:
        if _version_of(root, name) != before[name]:
            raise DsbError(
                f"{name} was written again while the sweep was planned. Repeat the sweep."
            )


def _version_of(root: Path, name: str) -> str | None:
    try:
        return Source(root, name).version()
    except (DsbError, OSError):  # the survey tells the rows that need it
        return None


def _place(row: SweepRow, data: SurveyedData, digest: str, same: list[RunFolder]) -> PlannedRun:
    """Choose a run's folder in this sweep, and as its home the furthest of the `same` runs."""
    name = row.name
    if row.method == ESTIMATE:
        name = f"all {len(row.trained.data.sources)} sources"
    runs_folder = row.asked.run.folder / "runs"
    slug = re.sub(r"[^A-Za-z0-9.+=-]+", "_", name).strip("._-")[:_LONGEST_SLUG]
    in_this_sweep = [run for run in same if run.path.parent == runs_folder]
    if in_this_sweep:
        folder = in_this_sweep[0]
    else:
        folder = _folder_for(data, runs_folder / f"{slug}-{digest[:8]}")
    home = max([*same, folder], key=lambda run: (run.result.exists(), run.has_work()))
    if folder.result.exists():  # so that any further scores are of the model that it holds
        home = folder
    return PlannedRun(name, changed(row.trained, {"run.dir": str(home.path)}), data, folder, home)


def _folder_for(data: SurveyedData, path: Path) -> RunFolder:
    """Return the folder at `path`, or a numbered one beside it if that has work on other data."""
    folder = RunFolder(path)
    numbers = itertools.count(2)
    with suppress(DsbError):  # a damaged record fails its own run
        while (record := folder.record_of_work()) and record.fingerprints != data.fingerprints:
            folder = RunFolder(path.with_name(f"{path.name}-{next(numbers)}"))
    return folder


def distinct(planned: Sequence[PlannedRun]) -> list[PlannedRun]:
    """Return each run once, with those of one architecture together to share compiled code."""
    runs = list({run.folder.path: run for run in planned}.values())
    archs = list(dict.fromkeys(run.config.model.arch for run in runs))
    return sorted(runs, key=lambda run: archs.index(run.config.model.arch))


def register(root: Path, folder: Path) -> None:
    """Note a sweep that lies outside ROOT/runs, so that other sweeps can find its runs."""
    if folder.parent != Workspace(root).runs:
        with suppress(OSError):  # the workspace may be someone else's
            _register_folder(root).mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            write_text(_register_folder(root) / name, json.dumps(str(folder)))


def _register_folder(root: Path) -> Path:
    return Workspace(root).runs / ".sweeps"


def _known_runs(root: Path, folder: Path) -> Iterator[tuple[RunFolder, str]]:
    """Yield every readable run of the workspace and its sweeps, with its experiment's digest."""
    places = [folder, *sorted(Workspace(root).runs.glob("*"))]
    for entry in sorted(_register_folder(root).glob("[!.]*")):
        with suppress(OSError, ValueError, TypeError):
            places.append(Path(json.loads(entry.read_text())))
    for place in dict.fromkeys(places):
        with suppress(OSError):
            is_one_run = RunFolder(place).has_work()
            for path in [place] if is_one_run else sorted(place.glob("runs/*")):
                with suppress(OSError, DsbError):
                    yield RunFolder(path), RunFolder(path).read_record().experiment().digest()
