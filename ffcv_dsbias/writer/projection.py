"""`dsb-write --dry-run`: tries a few shards and images, and projects a whole write from them."""

import dataclasses
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..common.errors import DsbError
from ..common.workspace import Workspace
from ..readers.contents import Contents
from ..readers.items import EITHER_SPLIT, Item
from .fetch.draw import with_spares
from .fetch.fetcher import are_urls, in_reading_order, is_loose, is_packed
from .fetch.journal import USABLE, Journal
from .job import WriteJob
from .scan.progress import FINISHED, FOLDER, Unit
from .scan.ranking import End, Ranking
from .scan.scanner import Scan, ScanSpec
from .space import INDEX_BYTES

_SHARDS_TRIED = 4
_IMAGES_TRIED = 200
_LISTINGS_CHECKED = 200


@dataclass(frozen=True)
class ListingCost:
    """What listing a whole source would find, and take."""

    shards: int
    shards_tried: int
    shard_bytes: float
    found: Counter[str]  # by the images' split
    bytes_read: float
    seconds_in_folders: float
    seconds_in_shards: float
    disk: float  # for the listings that are not yet kept


@dataclass(frozen=True)
class Projection:
    """What a whole write would take, with all of its work done on this machine."""

    listing: ListingCost
    images_tried: int
    usable_share: float
    drawn: int
    bytes_read: float  # for the sample
    seconds: float  # to fetch and encode it
    disk: float
    peak_disk: float


def project(job: WriteJob) -> Projection:
    """Project a write. Nothing is left in the workspace."""
    Ranking(0, {"train": End(1), "val": End(1)}).add([Item("")])  # Arrow's imports are not timed
    with tempfile.TemporaryDirectory() as scratch:
        scan, listing = _try_listing(job, Path(scratch))
        if not scan.progress.found:
            raise DsbError(
                f"The dry run found no images in {scan.contents.location.base}"
                + (f", in {listing.shards_tried} of its shards" if listing.shards else "")
                + ". Check --path."
            )
        return _try_fetching(job, scan, listing, Path(scratch))


def _try_listing(job: WriteJob, scratch: Path) -> tuple[Scan, ListingCost]:
    """Walk the folders, and list a few shards twice: by reading them, and from their listings."""
    contents = dataclasses.replace(job.contents, listings=Workspace(scratch).listings)
    location = contents.location
    keep: dict[str, int | None] = {"train": _IMAGES_TRIED, "val": _IMAGES_TRIED}
    tried = min(job.shards or _SHARDS_TRIED, _SHARDS_TRIED)
    began = time.monotonic()
    bytes_before = location.bytes_read
    scan = Scan(ScanSpec(contents, job.seed, keep, scratch / "first.scan", tried))
    seconds_in_folders = time.monotonic() - began - scan.seconds_in_shards
    bytes_read = location.bytes_read - bytes_before

    units = {key: unit for key, unit in scan.progress.units.items() if unit.kind != FOLDER}
    listed = [key for key, unit in units.items() if unit.cursor == FINISHED]
    if not listed:
        return scan, ListingCost(0, 0, 0, scan.progress.found, bytes_read, seconds_in_folders, 0, 0)
    kinds = {_kind_by_name(units[key]) for key in listed}
    shards = {key: unit for key, unit in units.items() if _kind_by_name(unit) in kinds}
    used = min(job.shards or len(shards), len(shards))
    shard_bytes = sum(map(location.size, shards)) * used / len(shards)
    scale = shard_bytes / max(sum(map(location.size, listed)), 1)

    unlisted = _share_unlisted(job.contents, shards)
    seconds = scan.seconds_in_shards * unlisted
    if unlisted < 1:
        again = Scan(ScanSpec(contents, job.seed, keep, scratch / "second.scan", tried))
        seconds += again.seconds_in_shards * (1 - unlisted)
    in_shards = 1 - scan.progress.layouts[FOLDER] / max(scan.progress.found.total(), 1)
    growth = 1 + in_shards * (scale - 1)
    listing_bytes = sum(path.stat().st_size for path in scratch.glob("listings/*/*"))
    return scan, ListingCost(
        shards=used,
        shards_tried=len(listed),
        shard_bytes=shard_bytes,
        found=Counter({split: round(n * growth) for split, n in scan.progress.found.items()}),
        bytes_read=bytes_read * scale * unlisted,
        seconds_in_folders=seconds_in_folders,
        seconds_in_shards=seconds * scale,
        disk=listing_bytes * scale * unlisted,
    )


def _kind_by_name(unit: Unit) -> str:
    return unit.former_kind or unit.kind


def _share_unlisted(contents: Contents, shards: dict[str, Unit]) -> float:
    """Estimate the share of the shards whose listings the workspace lacks."""
    keys = sorted(shards)[:: max(len(shards) // _LISTINGS_CHECKED, 1)]
    listings = (contents.kept_listing(key, _kind_by_name(shards[key])) for key in keys)
    return 1 - sum(bool(kept and kept.is_current()) for kept in listings) / len(keys)


def _fetch(job: WriteJob, scan: Scan, candidates: pa.Table, journal: Journal) -> np.ndarray:
    """Fetch and encode some candidates here, and return the bytes and the seconds that it took."""
    location = scan.contents.location
    here = dataclasses.replace(job.means, tasks=None)
    with here.fetcher(scan.contents, job.storage, journal) as fetcher:
        fetcher.start_workers()
        began = time.monotonic()
        bytes_before = location.bytes_read
        fetcher.fetch(candidates, None, lambda _records: None)
        seconds = time.monotonic() - began
    downloaded = journal.records["bytes"].sum() if are_urls(candidates) else 0
    return np.array([location.bytes_read - bytes_before + downloaded, seconds])


def _last_of_each_file(candidates: pa.Table) -> pa.Table:
    in_order = in_reading_order(candidates)
    rows = {file: row for row, file in enumerate(in_order["file"].to_pylist())}
    return in_order.take(list(rows.values()))


def _try_fetching(job: WriteJob, scan: Scan, listing: ListingCost, scratch: Path) -> Projection:
    """Fetch and encode some of the images that were listed."""
    ends = scan.ranking.ends
    candidates = ends["train"].table() if len(ends["train"].table()) else ends["val"].table()
    journal = Journal(scratch)
    cost = _fetch(job, scan, candidates, journal)
    usable = journal.records[journal.records["outcome"] == USABLE]
    if not len(usable):
        reason = Counter(journal.records["outcome"].tolist()).most_common(1)[0][0].decode()
        raise DsbError(
            f"None of the {len(candidates)} images that the dry run tried can be stored, most of "
            f"them as {reason}. Check --path, or run the command itself for the remedy."
        )

    usable_share = len(usable) / len(candidates)
    wanted = job.sizes.wanted(listing.found, job.contents.takes_both_splits)
    drawn = sum(wanted.values())
    if job.sizes.n is None and listing.found[EITHER_SPLIT]:
        drawn = round(drawn * usable_share)
    fetched = drawn / usable_share
    total = cost * fetched / len(candidates)
    if is_packed(candidates):
        # A shard has a cost of its own, which for a compressed one is that of reading it through.
        lasts = _last_of_each_file(candidates)
        cost_of_lasts = _fetch(job, scan, lasts, journal)
        of_an_image = (cost - cost_of_lasts).clip(0) / max(len(candidates) - len(lasts), 1)
        fetched = min(with_spares(fetched), listing.found.total())
        opened = listing.shards * (1 - (1 - 1 / listing.shards) ** fetched)
        total = opened * cost_of_lasts / len(lasts) + (fetched - opened) * of_an_image
        total[0] = min(total[0], listing.shard_bytes)
    disk = drawn * (float(np.mean(usable["size"])) + INDEX_BYTES)
    return Projection(
        listing=listing,
        images_tried=len(candidates),
        usable_share=usable_share,
        drawn=drawn,
        bytes_read=total[0],
        seconds=total[1],
        disk=disk,
        peak_disk=disk * (1 if _is_written_in_place(job, candidates) else 2),
    )


def _is_written_in_place(job: WriteJob, candidates: pa.Table) -> bool:
    return not job.means.tasks and (is_loose(candidates) or are_urls(candidates))
