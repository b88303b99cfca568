"""Lists a source into a ranking, and goes on from where an earlier process stopped."""

import dataclasses
import json
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from ..files import atomic_path
from ..host import until_one_fails
from ..sources import names
from ..sources.contents import NO_IMAGES, Contents
from ..sources.items import Item, LeftOut, Listing
from .ranking import SCHEMA, End, Ranking, rank_of

SECONDS_BETWEEN_SAVES = 20
_BATCH, _MOST_WARNINGS, _THREADS = 20_000, 20, 4
_FOLDER, _FINISHED = "folder", -1
_STAGES = (_FOLDER,), (names.ARCHIVE, names.PARQUET, names.BETON), (names.TABLE,)


@dataclass
class Progress:
    """A unit is a folder or a shard."""

    units: dict[str, list[Any]] = field(default_factory=dict)  # kind, cursor, stamp
    found: Counter[str] = field(default_factory=Counter)  # by the split that is fixed, or ""
    left_out: Counter[str] = field(default_factory=Counter)
    layouts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


class Scan:
    """Tables are read only if nothing else holds an image: beside images they are sidecars."""

    def __init__(
        self,
        contents: Contents,
        seed: int,
        keep: dict[str, int | None],
        shards: int | None,
        file: Path,
    ) -> None:
        self._contents, self._seed, self._shards, self._file = contents, seed, shards, file
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._saved_at = time.monotonic()
        self.subset: dict[str, int] | None = None
        if not self._restore(keep):
            self.progress = Progress()
            self.ranking = Ranking(seed, {split: End(count) for split, count in keep.items()})
            self._take(None, _FOLDER, self._entries(contents.location.roots))
        self._bar = tqdm(
            initial=self.progress.found.total(),
            desc="listing",
            unit="image",
            unit_scale=True,
            delay=2,
            leave=False,
        )
        with self._bar:
            try:
                for kinds in _STAGES:
                    self._run_stage(kinds)
            except KeyboardInterrupt:
                self._save()
                raise
        self._save()

    def _run_stage(self, kinds: Sequence[str]) -> None:
        units, layouts = self.progress.units, self.progress.layouts
        if names.TABLE in kinds and layouts.keys() - {"urls", names.TABLE}:
            return
        while due := [key for key in self._chosen(kinds) if units[key][1] != _FINISHED]:
            # Threads help while they wait or decompress, and otherwise fight over the GIL.
            slow = self._contents.location.remote or due[0].endswith(("gz", "bz2", "xz"))
            until_one_fails(self._scan_unit, due, _THREADS if slow else 1, self._stop)

    def _chosen(self, kinds: Sequence[str]) -> list[str]:
        """With `shards`, that many of the first of the kinds that is present."""
        units = self.progress.units
        keys = sorted(key for key, (kind, *_) in units.items() if kind in kinds)
        if self._shards is None or _FOLDER in kinds or not keys:
            return keys
        first = min((units[key][0] for key in keys), key=kinds.index)
        keys = [key for key in keys if units[key][0] == first]
        # A parquet file with no images becomes a table, and still counts among its fellows.
        keys += [key for key, unit in units.items() if first == names.PARQUET and unit[3:]]
        keys += [
            key for key, unit in units.items() if first == names.TABLE and unit[0] == names.PARQUET
        ]
        keys.sort(key=lambda key: rank_of(self._seed, f"shard/{key}"))
        self.subset = {"used": self._shards, "of": len(keys)} if len(keys) > self._shards else None
        return [key for key in keys[: self._shards] if units[key][0] == first]

    def _scan_unit(self, key: str) -> None:
        if self._stop.is_set():
            return
        (kind, cursor, *_), location = self.progress.units[key], self._contents.location
        if kind == _FOLDER:
            self._take(key, kind, self._entries(location.entries(key)))
        else:
            self._take(key, kind, self._contents.list(key, kind, cursor))

    def _entries(self, entries: Iterable[tuple[str, bool]]) -> Listing:
        """Image files are listed, and folders and shards become units."""
        contents = self._contents
        for key, is_folder in entries:
            kind = _FOLDER if is_folder else contents.kind_of(key)
            if kind == names.IMAGE:
                yield Item(key, key), 0
            elif kind not in (names.SIDECAR, names.UNKNOWN):
                if contents.is_other_split(key):
                    yield LeftOut("folders_or_shards_of_other_splits"), 0
                    continue
                with self._lock:
                    self.progress.units.setdefault(key, [kind, 0, contents.location.stamp(key)])

    def _take(self, key: str | None, kind: str, listing: Listing) -> None:
        """Counts are kept only along with a cursor, so that nothing is counted twice."""
        items: list[Item] = []
        tally, last, due = Progress(), -1, time.monotonic() + 1
        for entry, cursor in listing:
            if entry is NO_IMAGES:
                with self._lock:
                    self.progress.units[str(key)][0:1] = [names.TABLE]
                    self.progress.units[str(key)].append(names.PARQUET)
                return
            if len(items) >= _BATCH or time.monotonic() > due:
                if self._stop.is_set():
                    return
                resumable = kind != _FOLDER and cursor != last
                self._commit(items, key if resumable else None, cursor, tally)
                items, due = [], time.monotonic() + (1 if resumable or kind == _FOLDER else 0.1)
            last = cursor
            entry = entry if isinstance(entry, LeftOut) else self._contents.admit(entry)
            if isinstance(entry, Item):
                items.append(entry)
                tally.found[entry.split] += 1
                tally.layouts[kind if entry.file else "urls"] += 1
            else:
                tally.left_out[entry.reason] += 1
                if entry.warning and entry.warning not in tally.warnings:
                    tally.warnings.append(entry.warning)
        self._commit(items, key, _FINISHED, tally, counted=True)

    def _commit(
        self,
        items: list[Item],
        key: str | None,
        cursor: int,
        tally: Progress,
        counted: bool = False,
    ) -> None:
        with self._lock:
            self.ranking.add(items)
            if key is not None:
                self.progress.units[key][1] = cursor
            if key is not None or counted:
                for name in ("found", "left_out", "layouts"):
                    getattr(self.progress, name).update(getattr(tally, name))
                    getattr(tally, name).clear()
                warnings = {*self.progress.warnings, *tally.warnings}
                self.progress.warnings = sorted(warnings)[:_MOST_WARNINGS]
            if hasattr(self, "_bar"):
                self._bar.update(len(items))
                if time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES:
                    self._save()

    def _save(self) -> None:
        tables = {split: end.table() for split, end in self.ranking.ends.items()}
        ends = {s: [e.keep, len(tables[s]), e.whole] for s, e in self.ranking.ends.items()}
        state = json.dumps({"ends": ends, "progress": vars(self.progress)})
        schema = SCHEMA.with_metadata({"state": state})
        with (
            atomic_path(self._file) as partial,
            partial.open("wb") as file,
            pa.ipc.new_stream(file, schema) as writer,
        ):
            for table in tables.values():
                writer.write_table(table)
        self._saved_at = time.monotonic()

    def _restore(self, keep: dict[str, int | None]) -> bool:
        """Unless it kept too few candidates, or a folder or shard has changed since."""
        try:
            with self._file.open("rb") as file:
                table = pa.ipc.open_stream(file).read_all()
            state = json.loads(table.schema.metadata[b"state"])
        except (OSError, ValueError, KeyError, TypeError):
            return False
        ends, start, location = {}, 0, self._contents.location
        for split, (kept, length, whole) in state["ends"].items():
            if kept is not None and (keep[split] is None or kept < (keep[split] or 0)):
                return False
            ends[split] = End(kept, table.slice(start, length).replace_schema_metadata(), whole)
            start += length
        if any(location.stamp(key) != unit[2] for key, unit in state["progress"]["units"].items()):
            return False
        self.progress, self.ranking = Progress(), Ranking(self._seed, ends)
        for part in dataclasses.fields(Progress):
            kind = type(getattr(self.progress, part.name))
            setattr(self.progress, part.name, kind(state["progress"][part.name]))
        return True
