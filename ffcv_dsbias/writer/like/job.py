"""One source's way from another's samples table to the same files: search, fetch, assemble."""

import dataclasses
import functools
import os
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ...common.errors import DsbError, printable
from ...common.files import write_json
from ...common.privacy import id_span, key_mark
from ...common.stable_names import digest_of
from ...config.storage import Storage
from ...readers.contents import Contents
from ...store.manifest import SAMPLES, FileChecksums, Likeness, Origin
from ...store.samples import save_samples
from ...store.stored import RAW
from ..assemble.assembly import Assembly, SegmentsGone
from ..assemble.notes import Notes, without_names
from ..assemble.table import LABEL, public_columns
from ..fetch.journal import NO_RECORD, USABLE, Journal
from ..means import Means
from ..scan.scanner import ScanSpec
from ..space import Watch
from ..work_folder import claim_journal_folder, forget_older_policy
from .searches import ByContent, ByKey
from .template import Template

_FORMAT_VERSION = 1  # of the list of missing images
_SEED = 0  # of the candidates' ids. No image is drawn by it.
_KEEP_ALL: dict[str, int | None] = {"train": None, "val": None}
_MISSING_SHOWN = 5
_SEARCHES: tuple[Callable[[pa.Table], ByKey | ByContent], ...] = (
    ByKey,
    functools.partial(ByContent, same_name=True),
    functools.partial(ByContent, same_name=False),
)


class _MissingImage(TypedDict):
    """An entry of `missing` in NAME.missing.json: these columns of the image's row."""

    split: str
    index: int
    key: str
    sha256: str
    bytes: int


@dataclass(frozen=True)
class LikeJob:
    """The checked settings of one call of `write` with `like`.

    `missing_file` is where the images that cannot be found are listed.
    """

    name: str
    contents: Contents
    template: Template
    means: Means
    missing_file: Path

    @property
    def storage(self) -> Storage:
        """How the template's images are stored."""
        return Storage.from_settings(self.template.manifest.settings)

    def run(self, work: Path, partial: Path) -> Notes:
        """Write the source's files into `partial`. `work` holds what an earlier call got done."""
        template = self.template
        labels = template.labels()
        folder = claim_journal_folder(
            work, partial, self.contents, _SEED, self.storage, self.means.network.allow_private
        )
        journal = Journal(folder)
        forget_older_policy(folder, journal)
        while True:
            records, patients, found_by = self._find(journal, partial)
            try:
                assembly = Assembly(template.by_split(records), journal, folder, partial)
                break
            except SegmentsGone:
                pass  # the next search fetches their images again
        checksums = assembly.write(template.by_split(labels))
        differing = int((records["crc"] != template.samples["crc"].to_numpy()).sum())
        self._check_labels(checksums, differing)
        manifest = template.manifest
        origin, notes = without_names(self._origin(found_by, differing, patients))
        dataclasses.replace(
            manifest,
            name=self.name,
            counts=manifest.counts | {"stored_raw": int((records["mode"] == RAW).sum())},
            origin=origin,
            checksums={**checksums, SAMPLES: self._save_table(partial, records, labels, patients)},
        ).save(partial)
        self.missing_file.unlink(missing_ok=True)
        return notes

    def _find(self, journal: Journal, partial: Path) -> tuple[np.ndarray, list[str], Counter[str]]:
        """Return each row's record and patient, and how many rows each search found.

        A patient is the template's, unless our listing names them all.
        """
        samples = self.template.samples
        digests = samples["sha256"].to_pylist()
        missing = {bytes.fromhex(digest): row for row, digest in enumerate(digests)}
        ids = np.zeros(len(samples), np.uint64)
        found_by = Counter[str]()
        listed: dict[int, bytes] = {}
        total = len(samples)
        with closing(Watch(self.name, [journal.folder, partial], total, total, True)) as watch:
            watch.resume(journal.records)
            for number, make_search in enumerate(_SEARCHES):
                if not missing:
                    break
                rows = list(missing.values())
                search = make_search(samples.take(rows))
                name = digest_of(self._listing_rules(), self.template.identity, number, rows)
                candidates = self._fetch(search, name, journal, watch)
                records = journal.records[journal.find(candidates["id"].to_numpy())]
                listed |= zip(
                    *(candidates[name].to_pylist() for name in ("id", "group")), strict=True
                )
                usable = records[records["outcome"] == USABLE]
                for identity, digest in usable[["id", "sha256"]].tolist():
                    if digest in missing:
                        ids[missing.pop(digest)] = identity
                        found_by[search.found_by] += 1
        numbers = journal.find(ids)
        if missing or (numbers == NO_RECORD).any():
            # They may be mended or be back, which a saved search would not notice.
            journal.forget(~np.isin(journal.records["id"], ids))
            shutil.rmtree(journal.folder / "searches")
            raise self._missing(np.flatnonzero(numbers == NO_RECORD))
        theirs = [patient or "" for patient in samples["group"].to_pylist()]
        ours = [os.fsdecode(listed[identity]) for identity in ids.tolist()]
        names_all = all(own or not other for own, other in zip(ours, theirs, strict=True))
        return journal.records[numbers], ours if names_all else theirs, found_by

    def _listing_rules(self) -> object:
        patients = self.contents.patients
        rules = self.contents.location.roots, self.contents.columns
        return (rules, patients.identity()) if patients else rules

    def _fetch(
        self, search: ByKey | ByContent, name: str, journal: Journal, watch: Watch
    ) -> pa.Table:
        """Scan the source with a search, fetch what it selects, and return those candidates."""
        scan_file = journal.folder / "searches" / f"{name}.scan"
        scan_file.parent.mkdir(exist_ok=True)
        scan = self.means.scan(ScanSpec(self.contents, _SEED, _KEEP_ALL, scan_file, select=search))
        candidates = scan.ranking.ends["train"].table()
        with self.means.fetcher(scan.contents, self.storage, journal) as fetcher:
            fetcher.forget_outdated(candidates)
            while len(unknown := journal.unknown(candidates)):
                fetcher.fetch(unknown, None, watch)
        return candidates

    def _missing(self, rows: np.ndarray) -> DsbError:
        """List the missing images in a file, and return the error that names it."""
        columns = list(_MissingImage.__annotations__)
        missing: list[_MissingImage] = self.template.samples.select(columns).take(rows).to_pylist()
        write_json(self.missing_file, {"format_version": _FORMAT_VERSION, "missing": missing})
        shown = "".join(f"\n  {row['split']}: {row['key']}" for row in missing[:_MISSING_SHOWN])
        return DsbError(
            printable(
                f"{len(missing):,} of the {len(self.template.samples):,} images of "
                f"{self.template.folder} are not in {self.contents.location.base}, or are there "
                f"with other bytes. {self.missing_file} lists them all. Add them, or correct "
                f"--path, and run this again. The first are:{shown}"
            )
        )

    def _check_labels(self, checksums: dict[str, FileChecksums], differing: int) -> None:
        """Refuse labels that were read from the keys, if the index shows that they are wrong."""
        theirs = self.template.manifest.checksums
        same = all(
            ours["index_crc"] == theirs[name]["index_crc"] for name, ours in checksums.items()
        )
        if self.template.guesses_labels and not differing and not same:
            raise self.template.lacks_labels()

    def _origin(self, found_by: Counter[str], differing: int, patients: list[str]) -> Origin:
        """Return the template's account of how the sample was drawn, and ours of finding it."""
        manifest = self.template.manifest
        warnings = list(manifest.origin.get("warnings", ()))
        if differing:
            warnings.append(
                f"The originals are those of {manifest.name}, but {differing:,} are stored with "
                "other bytes than there. Another release, or another Pillow, decodes or encodes "
                "them differently."
            )
        like = Likeness(name=manifest.name, found_by=dict(found_by), stored_otherwise=differing)
        origin = manifest.origin | {"like": like, "warnings": warnings}
        if any(patient and not key_mark(patient) for patient in patients):
            origin["patient_span"] = id_span(set(patients))
        return origin

    def _save_table(
        self, partial: Path, records: np.ndarray, labels: np.ndarray, patients: list[str]
    ) -> FileChecksums:
        """Save the template's table, with our checksums of the stored images."""
        samples = self.template.samples
        crcs = pa.array(records["crc"].astype(np.int64))
        samples = samples.set_column(samples.column_names.index("crc"), "crc", crcs)
        classes = self.template.manifest.classes
        if classes and LABEL.name not in samples.column_names:
            samples = samples.append_column(LABEL, pa.array(classes).take(labels))
        columns = dict(zip(samples.column_names, samples.columns, strict=True))
        keys = columns["key"].to_pylist()
        parts = [columns | public_columns(keys, patients, self.means.patient_key)]
        return save_samples(partial / SAMPLES, parts, samples.schema)
