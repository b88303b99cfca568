"""One source's way from its files to a finished folder: scan, draw, assemble."""

import functools
import os
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..common.errors import DsbError
from ..config.storage import Storage
from ..readers.classes import in_order
from ..readers.containers import KINDS_WITH_COLUMNS
from ..readers.contents import Contents
from ..readers.items import EITHER_SPLIT
from ..store.manifest import SAMPLES, SPLITS, Manifest
from ..store.stored import RAW
from .assemble.assembly import Assembly, SegmentsGone
from .assemble.notes import Notes
from .assemble.origin import describe_origin
from .assemble.table import save_table
from .fetch.draw import Draw, Drawn, RankingTooShort
from .fetch.fetcher import Fetcher, is_loose, is_packed
from .fetch.groups import has_patients, whole_patients, with_copies_together
from .fetch.journal import USABLE, Journal
from .means import Means
from .scan.progress import URLS
from .scan.ranking import items_of
from .scan.reading import Classes, describe_found, rows_without_file
from .scan.scanner import Scan, ScanSpec
from .sizes import Sizes, too_few
from .space import Watch
from .work_folder import (
    claim_journal_folder,
    claim_scan_file,
    forget_older_policy,
    storage_as_begun,
)

SYNTHETIC_MARKER = ".synthetic"
"""A file of this name in a source's folder marks its images, and results from them, as made up."""
_NO_TABLE = "{} has no table to act on. Give one with --table and --file-column, or drop the flag."
_RESCAN_FACTOR = 3  # how many times more candidates a second scan keeps


@dataclass(frozen=True)
class WriteJob:
    """The checked settings of one call of `write`."""

    name: str
    contents: Contents
    storage: Storage
    sizes: Sizes
    seed: int
    shards: int | None
    means: Means
    class_depth: int | None = None

    def run(self, work: Path, partial: Path) -> Notes:
        """Write the source's files into `partial`. `work` holds what an earlier call got done."""
        folder = claim_journal_folder(
            work, partial, self.contents, self.seed, self.storage, self.means.network.allow_private
        )
        scan_file = claim_scan_file(folder, self.contents, self.shards)
        journal = Journal(folder)
        storage = storage_as_begun(self.storage, journal)
        forget_older_policy(folder, journal)
        keep = self.sizes.to_keep(self.contents.takes_both_splits)
        spec = ScanSpec(self.contents, self.seed, keep, scan_file, self.shards)
        spec = replace(spec, by_patient=not self.sizes.for_a_study)
        scan = self.means.scan(spec)
        contents = scan.contents
        _refuse_idle_options(scan)
        rows_without_file(contents, scan.progress)  # which may refuse the table
        found_classes = Classes(scan.progress, self.class_depth, contents.needs_class)
        if scan.progress.found:
            line = describe_found(
                self.name,
                contents,
                scan.progress,
                found_classes.names if contents.needs_class else [],
            )
            print(line, file=sys.stderr)
        with self.means.fetcher(contents, storage, journal) as fetcher:
            while True:
                try:
                    drawn, wanted = self._draw(scan, journal, fetcher, [folder, partial])
                    records, items = self._images(scan, journal, drawn)
                    assembly = Assembly(records, journal, folder, partial)
                    break
                except RankingTooShort:
                    keep = {
                        split: None if end.keep is None else _RESCAN_FACTOR * end.keep
                        for split, end in scan.ranking.ends.items()
                    }
                    scan = self.means.scan(replace(spec, keep=keep))
                except SegmentsGone:
                    pass  # the next draw fetches their images again
        classes, labels = _labels(contents, found_classes, items)
        checksums = assembly.write(labels)
        stored_raw = sum(int((rows["mode"] == RAW).sum()) for rows in records.values())
        found = scan.progress.found.total()
        origin, notes = describe_origin(
            scan, drawn, records, items, found_classes.warnings, storage
        )
        Manifest(
            name=self.name,
            label_kind="class" if classes else "source",
            label=-1 if classes else contents.recipe.id,
            classes=classes,
            synthetic=Path(contents.location.path(SYNTHETIC_MARKER)).exists(),
            settings={
                **storage.settings(),
                "as_encoded": storage.as_encoded,
                "seed": self.seed,
                "classes": contents.classes,
                "n": self.sizes.n,
                "n_val": wanted["val"],
            },
            counts={
                **{split: len(records[split]) for split in SPLITS},
                "stored_raw": stored_raw,
                "found": found,
                "not_drawn": found - drawn.written - drawn.skips.total(),
            },
            skips=dict(sorted(drawn.skips.items())),
            origin=origin,
            checksums={
                **checksums,
                SAMPLES: save_table(
                    partial, records, items, classes, labels, self.means.patient_key
                ),
            },
        ).save(partial)
        return notes

    def _draw(
        self, scan: Scan, journal: Journal, fetcher: Fetcher, folders: list[Path]
    ) -> tuple[Drawn, dict[str, int]]:
        """Return the drawn images and the sizes that were aimed at, or raise if too few exist."""
        listed = scan.progress.found.copy()
        train = scan.ranking.ends["train"]
        shared = listed[EITHER_SPLIT] > 0
        if shared and train.whole:  # a URL may be listed many times
            listed[EITHER_SPLIT] = len(train.table())
        listed_twice = scan.progress.found.total() - listed.total()
        wanted = self.sizes.wanted(listed, self.contents.takes_both_splits)
        val_candidates = None
        if shared and self.sizes.are_open and has_patients(train.table()):
            val_candidates = self._whole_patients(scan, wanted["val"], listed.total())
            wanted = {"train": listed.total() - val_candidates, "val": val_candidates}
        need = self.sizes.fewest(wanted, fixed=not shared or bool(val_candidates))
        have = {"train": listed[EITHER_SPLIT] + listed["train"], "val": listed["val"]}
        if listed.total() < sum(need.values()) or (not shared and _falls_short(have, need)):
            raise too_few(self.name, scan, have, need, Drawn())

        for end in scan.ranking.ends.values():
            fetcher.forget_outdated(end.table())
        in_bulk = self.means.tasks is not None
        total = sum(wanted.values())
        copied = wanted["val"] if is_loose(train.table()) and not in_bulk else total
        out_of_order = in_bulk or is_packed(train.table())
        with closing(Watch(self.name, folders, total, copied, out_of_order)) as watch:
            watch.resume(journal.records)
            fetch = functools.partial(fetcher.fetch, watch=watch)
            skips_copies = shared and not (self.sizes.are_open or self.contents.ungrouped)
            draw = functools.partial(
                Draw,
                scan.ranking,
                journal,
                fetch,
                shared,
                in_bulk,
                skips_copies,
                self.sizes.for_a_study,
            )
            drawn = draw().run(wanted, val_candidates)
            if shared and drawn.skips and self.sizes.are_open and not val_candidates:
                # Now that the usable images are known, validation takes its share of those.
                usable = Counter({EITHER_SPLIT: listed.total() - drawn.skips.total()})
                wanted["val"] = self.sizes.wanted(usable, keeps_split=False)["val"]
                wanted["train"] = listed.total() - wanted["val"]
                need = self.sizes.fewest(wanted, fixed=False)
                drawn = draw().run(wanted)
        have = {split: len(drawn.records[split]) for split in SPLITS}
        if _falls_short(have, need):
            journal.forget(journal.records["outcome"] != USABLE)  # they may be mended, or be back
            raise too_few(self.name, scan, have, need, drawn)
        if listed_twice and self.sizes.n is None:  # with --n, repeats cannot all be counted
            drawn.skips["listed_twice"] = listed_twice
        return drawn, wanted

    def _whole_patients(self, scan: Scan, count: int, total: int) -> int:
        everyone = self.contents.patients.everyone() if self.contents.patients else []
        share = self.sizes.val_share(total)
        return whole_patients(scan.ranking.ends["val"], count, share, everyone, self.seed)

    def _images(
        self, scan: Scan, journal: Journal, drawn: Drawn
    ) -> tuple[dict[str, np.ndarray], dict[str, pa.Table]]:
        """Return the journal's records and the ranking's rows of each split's images."""
        records = {split: journal.records[drawn.records[split]] for split in SPLITS}
        items = {
            split: scan.ranking.ends[split].table().take(np.array(drawn.positions[split], int))
            for split in SPLITS
        }
        is_ours_to_split = scan.progress.found[EITHER_SPLIT] and self.sizes.are_open
        if is_ours_to_split and not self.contents.ungrouped:
            return with_copies_together(records, items)
        return records, items


def _refuse_idle_options(scan: Scan) -> None:
    """Raise DsbError if an option that narrows the sample had no table to act on."""
    columns = scan.contents.columns
    layouts = scan.progress.layouts.keys()
    has_columns = scan.contents.patients or layouts & {URLS, *KINDS_WITH_COLUMNS}
    if columns.label and layouts and not has_columns:
        raise DsbError(_NO_TABLE.format("--label-column"))
    if URLS in layouts and scan.contents.patients:
        raise DsbError(
            "A table cannot be applied to a list of URLs. Drop --table: --filter and "
            "--label-column act on the list's own columns."
        )
    named = [f"{rule.column}={value}" for rule in columns.filters for value in rule.each_value()]
    absent = [value for value in named if not scan.progress.values_met[value]]
    if URLS in layouts and absent:
        raise DsbError(f"Check --filter: no row has {' or '.join(absent)}.")
    if URLS in layouts or not scan.progress.found:
        return
    if columns.url:
        raise DsbError(
            "--url-column is given, but the source holds images, so no list of URLs is read. "
            "Point --path at the list, or drop the flag."
        )
    if columns.filters and not scan.contents.patients:
        raise DsbError(_NO_TABLE.format("--filter"))


def _labels(
    contents: Contents, found: Classes, items: dict[str, pa.Table]
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the class names, if the source has classes, and each split's labels."""
    if not (contents.classes and any(found.names)):
        return [], {split: np.full(len(items[split]), contents.recipe.id) for split in SPLITS}
    both = pa.concat_tables(items[split] for split in SPLITS)
    image_classes = [
        label.decode() or _as_text(found.of_path[contents.class_path(item)])
        for label, item in zip(both["label"].to_pylist(), items_of(both), strict=True)
    ]
    classes = in_order(image_classes)
    if len(classes) < 2 and contents.needs_class:
        remedy = "Give a folder for each class, shards of several classes, or --label-column."
        if contents.columns.label:
            remedy = "Check --label-column and any --filter."
        raise DsbError(
            f"All the images are labelled {classes[0]!r}, so there is only one class. {remedy}"
        )
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[name] for name in image_classes])
    n_train = len(items["train"])
    return classes, {"train": labels[:n_train], "val": labels[n_train:]}


def _as_text(name: str) -> str:
    """Return a file's name with the bytes that are no UTF-8 shown as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _falls_short(have: dict[str, int], need: dict[str, int]) -> bool:
    return any(have[split] < need[split] for split in SPLITS)
