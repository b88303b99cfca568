"""The progress bar, and the check that the source will fit on the disk."""

import shutil
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import DsbError
from . import journal
from .journal import USABLE

_ENOUGH_TO_ESTIMATE, _INDEX_BYTES = 64, 400


class Watch:
    """Sees the records as they come. The first few say how large the source will be."""

    def __init__(
        self, name: str, folders: list[Path], wanted: int, copied: int, packed: bool
    ) -> None:
        """Of the `wanted` images, `copied` wait in segments. The last folder is the source's."""
        self._folders, self._wanted, self._copied, self._packed = folders, wanted, copied, packed
        self._lock, self._count, self._bytes, self._checked = threading.Lock(), 0, 0, False
        self._bar = tqdm(
            total=wanted, desc=name, unit="image", mininterval=0.2 if sys.stderr.isatty() else 10
        )

    def resume(self, records: np.ndarray) -> None:
        self._bar.n = self._bar.initial = self._bar.last_print_n = min(
            int((records["outcome"] == USABLE).sum()), self._wanted
        )
        self._count, self._bytes = (
            int((records["outcome"] == USABLE).sum()),
            int(records["size"].sum(dtype=np.int64)),
        )
        self(records[:0])

    def __call__(self, records: np.ndarray) -> None:
        with self._lock:
            self._count += int((records["outcome"] == USABLE).sum())
            self._bytes += int(records["size"].sum(dtype=np.int64))
            self._bar.update(min(self._count, self._wanted) - self._bar.n)
            if not self._checked and self._count >= min(_ENOUGH_TO_ESTIMATE, self._wanted):
                self._checked = True
                self._check()

    def _check(self) -> None:
        size = self._wanted * (self._bytes / self._count + _INDEX_BYTES)
        twice = size * self._copied / self._wanted
        # Images from shards wait in the shards' order, so no segment empties until the end.
        peak = size + (twice if self._packed else min(twice, 4 * journal.SEGMENT_BYTES))
        held = sum(_on_disk(path) for folder in self._folders for path in folder.glob("[!.]*"))
        free = shutil.disk_usage(self._folders[0]).free
        if peak - held > free:
            raise DsbError(
                f"This source will take about {_shown(size)}, and {_shown(peak)} while it is "
                f"written, but {self._folders[-1].parent} has {_shown(free + held)} free. Make "
                f"room for {_shown(peak - held - free)} more and run this again, or lower --n or "
                "--quality, or choose another --root."
            )
        self._bar.set_postfix_str(f"about {_shown(size)}", refresh=False)

    def close(self) -> None:
        self._bar.close()


def _on_disk(path: Path) -> int:
    """A file that is being assembled has its full length, and holes."""
    status = path.stat()
    return min(status.st_size, 512 * getattr(status, "st_blocks", status.st_size))


def require_space(folder: Path, size: int, remedy: str, begun: Iterable[Path] = ()) -> None:
    """What an earlier call left in `begun` is a part of the size."""
    paths = (path for top in begun for path in (top, *top.rglob("*")))
    held = sum(_on_disk(path) for path in paths if path.is_file())
    if size > (free := shutil.disk_usage(folder).free + held):
        raise DsbError(
            f"This will take about {_shown(size)}, but {folder} has {_shown(free)} free. Make "
            f"room and run this again, or {remedy}."
        )


def _shown(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
