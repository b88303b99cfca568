"""Lists a source into a ranking, and goes on from where an earlier process stopped."""

import dataclasses
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...common.host import until_one_fails
from ...common.progress import tqdm
from ...readers import names
from ...readers.containers import ARCHIVE, ARRAYS, CONTAINERS, PARQUET, TABLE
from ...readers.contents import Contents
from ...readers.formats.base import OnlyATable
from ...readers.formats.table import holds_images
from ...readers.items import A_TABLE, NOT_AN_IMAGE, Item, LeftOut, Listing
from ...readers.places.local import FolderEntry
from ...readers.places.streams import is_damage
from ...readers.splits import shape_of, shape_of_unit
from ...readers.walk import Walk, no_image
from ...store.manifest import ShardsUsed
from .progress import FINISHED, FOLDER, URLS, Progress, Tally, Unit
from .ranking import End, Ranking, rank_of
from .reading import layout_of
from .saved import load_scan, save_scan

SECONDS_BETWEEN_SAVES = 20
_BATCH = 20_000
_THREADS = 4
_WITH_NAMES = (FOLDER, ARCHIVE, ARRAYS)  # the kinds whose images are more than numbered rows
_SIDECAR_TABLE = "sidecar table"  # the kind of a unit that is never listed

Select = Callable[[Contents, list[Item]], list[Item]]
"""Takes the items of one folder or shard in their order, and returns those to rank."""


@dataclass(frozen=True)
class ScanSpec:
    """What a scan is to do.

    Attributes:
        contents: The source.
        seed: The seed of the ranking.
        keep: How many candidates to keep for each split, or None for all.
        file: Where the scan is saved as it goes.
        shards: How many randomly chosen shards to list, or None for all.
        select: What narrows down the images, if not all are candidates.
        by_patient: False to rank each image alone, which draws the most patients.
    """

    contents: Contents
    seed: int
    keep: dict[str, int | None]
    file: Path
    shards: int | None = None
    select: Select | None = None
    by_patient: bool = True


class Scan:
    """A source's `ranking` and `progress`. Creating one lists the source.

    Folders come first, and then shards. Tables are read only if nothing else holds an image,
    since beside images they are sidecars. If the paths as a whole show that they were misread,
    the source is listed once more. `contents` then has what the scan found out.
    """

    def __init__(self, spec: ScanSpec) -> None:
        self.contents = spec.contents
        self._spec = spec
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.contents.location.heed(self._stop)
        self._saved_at = time.monotonic()
        self._bar: tqdm | None = None  # until the roots are listed, before which nothing is saved
        self._walk = Walk(self.contents.location, self.contents.is_better_name)
        self.subset: ShardsUsed | None = None  # how many shards are used, if not all
        self.seconds_in_shards = 0.0
        self._run()
        self._save()
        units = self.progress.units
        stamps = {key: unit.stamp for key, unit in units.items() if unit.kind != FOLDER}
        self.contents = dataclasses.replace(self.contents, lost=self.progress.lost, stamps=stamps)

    def _run(self) -> None:
        if not self._restore():
            self._reset(Progress())
        self._list()
        while (layout := layout_of(self.contents, self.progress)) != self.progress.layout:
            self._reset(Progress(layout=layout))
            self._list()

    @property
    def unread_tables(self) -> int:
        """The number of tables that were not listed."""
        units = self.progress.units.values()
        return sum(unit.kind in (TABLE, _SIDECAR_TABLE) and not unit.cursor for unit in units)

    def _reset(self, progress: Progress) -> None:
        self.progress = progress
        ends = {split: End(count) for split, count in self._spec.keep.items()}
        self.ranking = Ranking(self._spec.seed, ends, self._spec.by_patient)

    def _list(self) -> None:
        """List all that is not yet listed."""
        self.contents = dataclasses.replace(self.contents, layout=self.progress.layout)
        if self.contents.patients:
            self.contents.patients.forget_matches()
        self._walk = Walk(self.contents.location, self.contents.is_better_name)
        roots = list(self._walk.roots())
        self._bar = None
        if not (self.progress.units or self.progress.shapes):
            self._take(None, FOLDER, self._entries(roots))
        with self._listing():
            self._run_stage([FOLDER])
            began = time.monotonic()
            self._run_stage([kind for kind in CONTAINERS if kind != TABLE])
            if self.progress.layouts.keys() <= {URLS, TABLE} and not self._is_table_for_files():
                self._prefer_tables_of_images()
                self._run_stage([TABLE])
            self.seconds_in_shards += time.monotonic() - began

    @contextmanager
    def _listing(self) -> Iterator[None]:
        """Show the progress of a block, and save it if the block is interrupted."""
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
                yield
            except KeyboardInterrupt:
                self._save()
                raise

    def _run_stage(self, kinds: Sequence[str]) -> None:
        """List the units of some kinds, and any more of them that this turns up."""
        units = self.progress.units
        while due := [key for key in self._chosen(kinds) if units[key].cursor != FINISHED]:
            if FOLDER in kinds:  # one depth at a time, so that a resumed walk has the same order
                depth = min(key.count("/") for key in due)
                due = [key for key in due if key.count("/") == depth]
            self._list_units(kinds, due)

    def _list_units(self, kinds: Sequence[str], due: list[str]) -> None:
        """List some units, all of which are of these kinds."""
        # Threads help while they wait or decompress, and otherwise fight over the GIL.
        is_compressed = FOLDER not in kinds and due[0].endswith(("gz", "bz2", "xz"))
        threads = _THREADS if is_compressed or self.contents.location.remote else 1
        until_one_fails(self._scan_unit, due, threads, self._stop)

    def _is_table_for_files(self) -> bool:
        """Return whether a table was applied to files. If it kept none, it is still no URL list."""
        units = self.progress.units.values()
        began_tables = any(unit.kind == TABLE and unit.cursor for unit in units)
        return bool(self.contents.patients and self.progress.shapes and not began_tables)

    def _prefer_tables_of_images(self) -> None:
        """Take lists of URLs for sidecars where other tables hold images, as Kaggle's WIT do."""
        tables = {key: unit for key, unit in self.progress.units.items() if unit.kind == TABLE}
        texts = (key for key, unit in tables.items() if not unit.former_kind)
        if len(tables) < 2 or not any(map(self._holds_images, texts)):
            return
        for key, unit in tables.items():
            if not unit.cursor and self._holds_images(key) is False:
                unit.kind = _SIDECAR_TABLE

    def _holds_images(self, table: str) -> bool | None:
        """Return None for a damaged table, which is left for the listing to name."""
        try:
            return holds_images(self.contents, table)
        except Exception as error:
            if not is_damage(error):
                raise
            return None

    def _chosen(self, kinds: Sequence[str]) -> list[str]:
        """Return the keys of the units to list.

        With `shards`, they are a seeded choice among those of the first kind that is present.
        """
        units = self.progress.units
        keys = sorted(key for key, unit in units.items() if unit.kind in kinds)
        if self._spec.shards is None or FOLDER in kinds or not keys:
            return keys
        kind = min((units[key].kind for key in keys), key=kinds.index)
        # A parquet file with no images becomes a table, and still counts among its fellows.
        pool = [key for key in keys if units[key].kind == kind]
        pool += [key for key, unit in units.items() if unit.former_kind == kind]
        if kind == TABLE:
            pool += [key for key, unit in units.items() if unit.kind == PARQUET]
        pool.sort(key=lambda key: rank_of(self._spec.seed, f"shard/{key}"))
        self.subset = (
            {"used": self._spec.shards, "of": len(pool)} if len(pool) > self._spec.shards else None
        )
        return [key for key in pool[: self._spec.shards] if units[key].kind == kind]

    def _scan_unit(self, key: str) -> None:
        if self._stop.is_set():
            return
        unit = self.progress.units[key]
        if unit.kind == FOLDER:
            self._take(key, FOLDER, self._entries(self._walk.entries(key)))
            return
        try:
            self._take(key, unit.kind, self.contents.list(key, unit.kind, unit.cursor))
        except OnlyATable:
            with self._lock:
                unit.former_kind = unit.kind
                unit.kind = TABLE

    def _entries(self, entries: Iterable[FolderEntry | LeftOut]) -> Listing:
        """List a folder's files, and note its folders and containers as units."""
        location = self.contents.location
        if location.remote:
            entries = list(entries)
            location.look_up(entry[0] for entry in entries if not isinstance(entry, LeftOut))
        for entry in entries:
            if isinstance(entry, LeftOut):
                yield entry, 0
                continue
            key, is_folder = entry
            kind = FOLDER if is_folder else self.contents.kind_of(key)
            if kind == names.IMAGE:
                yield self.contents.loose_image(key), 0
            elif kind in (names.SIDECAR, names.UNKNOWN):
                yield no_image(key), 0
            elif kind == TABLE:
                yield LeftOut(A_TABLE, example=key), 0
            elif left_out := self._add_unit(key, kind):
                yield left_out, 0

    def _add_unit(self, key: str, kind: str) -> LeftOut | None:
        """Note a folder or a container as one to list, or return why it is not."""
        contents = self.contents
        if contents.is_other_split(key, kind == FOLDER):
            return LeftOut("folders_or_shards_of_other_splits", example=key)
        if contents.is_unwanted(f"{key}/"):
            return LeftOut("not_in_recipe", example=key)
        with self._lock:
            self.progress.units.setdefault(key, Unit(kind, 0, contents.location.stamp(key)))
        return None

    def _take(self, key: str | None, kind: str, listing: Listing) -> None:
        """Rank and count the entries of one unit, or of the roots if `key` is None.

        Counts are kept only along with a cursor, so that nothing is counted twice.
        """
        items: list[Item] = []
        tally = Tally()
        url_shape = shape_of_unit(key or "", is_folder=False)
        last_cursor = None
        commit_at = time.monotonic() + 1
        for entry, cursor in listing:
            if len(items) >= _BATCH or time.monotonic() > commit_at:
                if self._stop.is_set():
                    return
                resumable = kind != FOLDER and cursor != last_cursor
                self._commit(items, key, cursor, tally if resumable else None)
                items = []
                tally = Tally() if resumable else tally
                # Inside a nested archive, look again soon for a place to resume from.
                commit_at = time.monotonic() + (1 if resumable or kind == FOLDER else 0.1)
            last_cursor = cursor
            if isinstance(entry, LeftOut):
                self._pass_over(entry, tally)
            elif kind in _WITH_NAMES and self._is_companion(entry, tally):
                tally.count(LeftOut("companion", example=entry.key))
            elif item := self._admit(entry, url_shape, tally):
                items.append(item)
                tally.layouts[kind if item.file else URLS] += 1
        self._commit(items, key, FINISHED, tally)

    def _is_companion(self, item: Item, tally: Tally) -> bool:
        """Return whether an image is known to be a companion, and else note it for that test."""
        if self.contents.is_companion(item.key):
            return True
        tally.namesakes.add(item)
        return False

    def _admit(self, item: Item, url_shape: str, tally: Tally) -> Item | None:
        """Count an image, and return it if it may be drawn. A URL has the shape of its table."""
        contents = self.contents
        if item.file and contents.is_unwanted(item.key):
            tally.count(LeftOut("not_in_recipe", example=item.key))
            return None
        shape = shape_of(item.key, item.file) if item.file else url_shape
        tally.shapes[shape] += 1
        if shape.strip("/"):
            tally.examples.add(shape, item.key)
        admitted = contents.admit(item, shape)
        if isinstance(admitted, LeftOut):
            tally.count(admitted)
            return None
        tally.found[admitted.split] += 1
        if admitted.stated:
            tally.stated[admitted.stated] += 1
        if contents.classes and admitted.label:
            tally.labels[f"{admitted.split}\t{admitted.label}"] += 1
        elif contents.classes:
            tally.class_paths[f"{admitted.split}\t{contents.class_path(admitted)}"] += 1
        return admitted

    def _pass_over(self, entry: LeftOut, tally: Tally) -> None:
        """Count something that is not drawn. A table becomes a unit instead."""
        if self.contents.patients and entry.reason in (A_TABLE, NOT_AN_IMAGE):
            self.contents.patients.search.refuse_missed(entry.example)
        left_out = self._add_unit(entry.example, TABLE) if entry.reason == A_TABLE else entry
        if left_out:
            tally.count(left_out)

    def _commit(self, items: list[Item], key: str | None, cursor: int, tally: Tally | None) -> None:
        """Rank some items. With a tally, also keep its counts and move the unit's cursor."""
        chosen = self._spec.select(self.contents, items) if self._spec.select else items
        with self._lock:
            self.ranking.add(chosen)
            self.progress.met_links |= self._walk.met_links
            self.progress.lost |= dict.fromkeys(self._walk.dangling, "unreadable")
            if tally is not None:
                self.progress.add(tally)
                if key is not None:
                    self.progress.units[key].cursor = cursor
            if self._bar is not None:
                self._bar.update(len(items))
                if time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES:
                    self._save()

    def _save(self) -> None:
        save_scan(self._spec.file, self.progress, self.ranking.ends)
        self._saved_at = time.monotonic()

    def _restore(self) -> bool:
        """Take up the saved scan, and return whether that could be done.

        It cannot if the scan kept too few candidates, or a folder or shard has changed since. Nor
        does a folder's stamp show what has become of its links to images.
        """
        saved = load_scan(self._spec.file)
        if saved is None:
            return False
        progress, ends = saved
        for split, end in ends.items():
            wanted = self._spec.keep[split]
            if end.keep is not None and (wanted is None or end.keep < wanted):
                return False
        folders = (unit for unit in progress.units.values() if unit.kind == FOLDER)
        is_walked = all(unit.cursor == FINISHED for unit in folders)
        if progress.met_links and (progress.layouts[FOLDER] or not is_walked):
            return False
        location = self.contents.location
        location.look_up(progress.units)
        if any(location.stamp(key) != unit.stamp for key, unit in progress.units.items()):
            return False
        self.progress = progress
        self.ranking = Ranking(self._spec.seed, ends, self._spec.by_patient)
        return True
