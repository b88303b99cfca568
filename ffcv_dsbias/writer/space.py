"""The progress bar, and the check that the source will fit on the disk."""

import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..common.errors import DsbError
from ..common.progress import tqdm
from .fetch import journal
from .fetch.journal import USABLE

_ENOUGH_TO_ESTIMATE = 64  # images
INDEX_BYTES = 400  # what an image takes beside its own bytes
_BLOCK_BYTES = 512  # the unit of st_blocks


class Watch:
    """Sees the records as they come. The first few say how large the source will be."""

    def __init__(
        self, name: str, folders: list[Path], wanted: int, copied: int, packed: bool
    ) -> None:
        """Start the progress bar for `wanted` images, of which `copied` will wait in segments.

        The last of the `folders` is the source's.
        """
        self._folders = folders
        self._wanted = wanted
        self._copied = copied
        self._packed = packed
        self._lock = threading.Lock()
        self._count = 0
        self._bytes = 0
        self._checked = False
        self._bar = tqdm(total=wanted, desc=name, unit="image")

    def resume(self, records: np.ndarray) -> None:
        """Start from an earlier process's records, which do not count towards the bar's rate."""
        done = min(_usable_count(records), self._wanted)
        self._bar.n = self._bar.initial = self._bar.last_print_n = done
        self(records)

    def __call__(self, records: np.ndarray) -> None:
        with self._lock:
            self._count += _usable_count(records)
            self._bytes += int(records["size"].sum(dtype=np.int64))
            self._bar.update(min(self._count, self._wanted) - self._bar.n)
            if not self._checked and self._count >= min(_ENOUGH_TO_ESTIMATE, self._wanted):
                self._checked = True
                self._check()

    def _check(self) -> None:
        """Raise DsbError if the source will not fit, and else show its size on the bar."""
        size = self._wanted * (self._bytes / self._count + INDEX_BYTES)
        twice = size * self._copied / self._wanted
        # Images from shards wait in the shards' order, so no segment empties until the end.
        peak = size + (twice if self._packed else min(twice, 4 * journal.SEGMENT_BYTES))
        held = sum(_on_disk(path) for folder in self._folders for path in folder.glob("[!.]*"))
        free = shutil.disk_usage(self._folders[0]).free
        if peak - held > free:
            raise DsbError(
                f"This source will take about {shown_size(size)}, and {shown_size(peak)} while it "
                f"is written, but {self._folders[-1].parent} has {shown_size(free + held)} free. "
                f"Make room for {shown_size(peak - held - free)} more and run this again, or lower "
                "--n or --quality, or choose another --root."
            )
        self._bar.set_postfix_str(f"about {shown_size(size)}", refresh=False)

    def close(self) -> None:
        """Close the progress bar."""
        self._bar.close()


def _usable_count(records: np.ndarray) -> int:
    return int((records["outcome"] == USABLE).sum())


def _on_disk(path: Path) -> int:
    """Return the room that a file takes. One being assembled has its full length, and holes."""
    status = path.stat()
    return min(status.st_size, _BLOCK_BYTES * getattr(status, "st_blocks", status.st_size))


def require_space(folder: Path, size: int, remedy: str, begun: Iterable[Path] = ()) -> None:
    """Raise DsbError unless `folder` has room for `size` bytes.

    What an earlier call left in the folders `begun` is a part of that size.
    """
    paths = (path for top in begun for path in (top, *top.rglob("*")))
    held = sum(_on_disk(path) for path in paths if path.is_file())
    free = shutil.disk_usage(folder).free + held
    if size > free:
        raise DsbError(
            f"This will take about {shown_size(size)}, but {folder} has {shown_size(free)} free. "
            f"Make room and run this again, or {remedy}."
        )


def shown_size(size: float) -> str:
    """Return a number of bytes in MB, GB or TB."""
    if size >= 1e12:
        return f"{size / 1e12:,.1f} TB"
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
