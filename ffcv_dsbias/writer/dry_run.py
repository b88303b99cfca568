"""Puts a write's projection into words."""

import shutil
from pathlib import Path

from ..common.errors import DsbError
from ..slurm.cluster import batch_script
from .job import WriteJob
from .projection import Projection, project
from .space import shown_size
from .tasks import Task

_MARGIN = 1.1  # for the chance in a projection from a few shards


def print_projection(job: WriteJob, folder: Path) -> None:
    """Print what writing a source to `folder` would take. Raise DsbError if it could not end."""
    projection = project(job)
    listing = projection.listing
    tried = f"{projection.images_tried} images"
    if listing.shards:
        tried += f" and {listing.shards_tried:,} of {listing.shards:,} shards"
    free = shutil.disk_usage(next(path for path in folder.parents if path.exists())).free
    lines = [
        f"{job.name}: projected from {tried}. Nothing is written.",
        f"images  about {listing.found.total():,}, of which {projection.usable_share:.0%} are "
        f"usable. The sample takes {projection.drawn:,}.",
        f"read    {shown_size(listing.bytes_read)} to list them, and "
        f"{shown_size(projection.bytes_read)} for the sample.",
        f"disk    {shown_size(projection.disk)} for the source, {shown_size(projection.peak_disk)} "
        f"while it is written, and {shown_size(listing.disk)} for listings. "
        f"{shown_size(free)} are free.",
        *_on_time(job, projection),
    ]
    print("\n  ".join(lines))
    tasks = job.means.tasks
    if tasks and tasks.slurm.executor == "slurm":
        script = batch_script(Task(folder, "a task"), tasks.slurm, tasks.logs)
        print(f"\nThe batch script of a task:\n\n{script}")

    usable = listing.found.total() * projection.usable_share
    if projection.drawn > usable * _MARGIN:
        raise DsbError(f"The source has only about {usable:,.0f} usable images. Lower --n.")
    if projection.peak_disk + listing.disk > free:
        raise DsbError("The source will not fit. Lower --n or --quality, or choose another --root.")


def _on_time(job: WriteJob, projection: Projection) -> list[str]:
    listing = projection.listing
    to_list = listing.seconds_in_folders + listing.seconds_in_shards
    lines = [
        f"time    {_duration(to_list)} to list, and {_duration(projection.seconds)} to fetch and "
        f"encode, here with {job.means.workers} workers."
    ]
    tasks = job.means.tasks
    if tasks:
        listers = max(min(tasks.count, listing.shards), 1)
        to_list = listing.seconds_in_folders + listing.seconds_in_shards / listers
        lines.append(
            f"        {_duration(to_list)} and {_duration(projection.seconds / tasks.count)} in "
            f"{tasks.count} tasks at this machine's rates, if the storage keeps up, and without "
            "the queue."
        )
    return lines


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"
