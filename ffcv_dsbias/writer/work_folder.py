"""Names the files of an unfinished write, so that only the same job takes them up."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np

from ..common.stable_names import WORK_FORMAT, digest_of
from ..config.storage import Storage
from ..readers.contents import Contents
from ..readers.places.volumes import outer_file
from .assemble.assembly import discard_assembled
from .fetch.journal import USABLE, Journal

_POLICY_MARKER = "policy-2"
_CORRECTIONS_MARKER = "corrections"


class _Verbatim(str):
    """Text that goes into a digest without quotes."""

    __repr__ = str.__str__


# Stands for the layout of a journal's records. The byte `dim` now holds the corrections.
_RECORD = _Verbatim(
    "dtype([('id', '<u8'), ('stamp', '<u4'), ('outcome', 'S20'), ('sha256', 'V32'), "
    "('bytes', '<u8'), ('width', '<u4'), ('height', '<u4'), ('format', 'S8'), "
    "('jpeg_quality', 'u1'), ('padded', '?'), ('dim', '?'), ('phash', 'V32'), "
    "('levels', 'u1', (32,)), ('mode', 'u1'), ('stored_width', '<u2'), ('stored_height', '<u2'), "
    "('crc', '<u4'), ('segment', '<u4'), ('offset', '<u8'), ('size', '<u4')])"
)
# Stands for the `layouts` of a recipe that has none. No message shows it.
_NO_LAYOUTS = (
    "a folder tree of images; tar, tar.gz and zip shards; parquet with image bytes; .beton files; "
    "or a list of URLs (TSV, CSV, parquet or SQLite)"
)


def claim_journal_folder(
    work: Path, partial: Path, contents: Contents, seed: int, storage: Storage, allow_private: bool
) -> Path:
    """Return the folder for a job's journal, and delete what any other job left.

    Its name covers all that decides a candidate's outcome.
    """
    settings = contents.location.base, seed, storage, contents.limits, allow_private
    folder = work / digest_of(WORK_FORMAT, _RECORD, *settings)
    for other in set(work.iterdir()) - {folder}:
        if other.is_dir():
            shutil.rmtree(other)
        else:  # as an unfinished `derive` leaves
            other.unlink()
    if not folder.exists():
        discard_assembled(partial)
        folder.mkdir()
    return folder


def forget_older_policy(folder: Path, journal: Journal) -> None:
    """Forget the outcomes that the first release left, and that would now be different.

    It stored some DICOM and TIFF files nearly blank, and counted a missing disk as bad images.
    """
    marker = folder / _POLICY_MARKER
    if not marker.exists():
        records = journal.records
        is_deep = np.isin(records["format"], [b"DICOM", b"TIFF"])
        journal.forget(is_deep | (records["outcome"] != USABLE))
        marker.touch()


def storage_as_begun(storage: Storage, journal: Journal) -> Storage:
    """Return how a job's images are stored. One that 0.1.0 began makes no corrections."""
    marker = journal.folder / _CORRECTIONS_MARKER
    if not len(journal.records):
        marker.touch()
    return storage if marker.exists() else dataclasses.replace(storage, as_encoded=True)


def claim_scan_file(folder: Path, contents: Contents, shards: int | None) -> Path:
    """Return the file in `folder` for a job's scan, and delete any other scan.

    Its name covers all that decides which candidates are listed.
    """
    tables = contents.patients.files if contents.patients else []
    stamps = [
        (location.path(key), location.stamp(outer_file(location, key))) for location, key in tables
    ]
    recipe = dataclasses.replace(contents.recipe, layouts=contents.recipe.layouts or _NO_LAYOUTS)
    rules = recipe, contents.columns, contents.classes, contents.may_draw_val
    switches = {
        "with companions": contents.keeps_companions,
        "pooled": contents.pools_splits,
        "ungrouped": contents.ungrouped,
    }
    turned_on = [name for name, is_on in switches.items() if is_on]
    name = digest_of(contents.location.roots, rules, stamps, shards, *turned_on)
    file = folder / f"{name}.scan"
    for other in set(folder.glob("*.scan")) - {file}:
        other.unlink()
    return file
