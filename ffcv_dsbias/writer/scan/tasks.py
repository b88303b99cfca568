"""Lists a source's shards in tasks, and merges their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...common.errors import DsbError
from ...common.stable_names import digest_of
from ..tasks import Tasks, folders_in, taken_over
from .progress import FOLDER, Progress, Unit
from .saved import load_scan
from .scanner import Scan, ScanSpec

_PART_FILE = "part.scan"


class DividedScan(Scan):
    """A scan that walks the folders itself, and has tasks list the shards.

    A candidate's rank depends only on its key, so the merged ranking is that of one process.
    """

    def __init__(self, spec: ScanSpec, tasks: Tasks) -> None:
        self._tasks = tasks
        super().__init__(spec)

    def _list_units(self, kinds: Sequence[str], due: list[str]) -> None:
        if FOLDER in kinds:
            super()._list_units(kinds, due)
            return
        self._save()
        if self._bar is not None:
            self._bar.close()  # the tasks report instead
        stage_folder = self._spec.file.with_name("listing")
        count = min(self._tasks.count, len(due))
        parts = [self._part(kinds, sorted(due)[start::count]) for start in range(count)]
        works = {stage_folder / self._name_of(part): part for part in parts}
        self._tasks.run("listing", works)
        for folder in works:
            self._merge(folder)
        self._save()
        for folder in folders_in(stage_folder):
            with taken_over(folder):
                pass

    def _part(self, kinds: Sequence[str], keys: list[str]) -> "_ListShards":
        keep = {split: end.keep for split, end in self.ranking.ends.items()}
        units = {key: self.progress.units[key] for key in keys}
        spec = replace(self._spec, contents=self.contents, keep=keep, shards=None)
        return _ListShards(spec, kinds, units)

    def _name_of(self, part: "_ListShards") -> str:
        return digest_of(self._spec.file.name, self.progress.layout, part.spec.keep, part.units)

    def _merge(self, folder: Path) -> None:
        saved = load_scan(folder / _PART_FILE)
        if saved is None:
            with taken_over(folder):
                pass
            raise DsbError(f"A task's result in {folder} was damaged. Run this again.")
        progress, ends = saved
        for split, end in ends.items():
            self.ranking.ends[split].merge(end)
        self.progress.add(progress)
        self.progress.units |= progress.units


@dataclass(frozen=True)
class _ListShards:
    """A task's work: to list some shards of some kinds into a saved scan."""

    spec: ScanSpec
    kinds: Sequence[str]
    units: dict[str, Unit]

    def __call__(self, folder: Path) -> None:
        _PartScan(self, folder / _PART_FILE)


class _PartScan(Scan):
    """A scan of some shards alone, which reads their paths as the whole scan does."""

    def __init__(self, work: _ListShards, file: Path) -> None:
        self._work = work
        super().__init__(replace(work.spec, file=file))

    def _run(self) -> None:
        if not self._restore():
            self._reset(Progress(units=self._work.units, layout=self.contents.layout))
        with self._listing():
            self._run_stage(self._work.kinds)
