"""Makes a source's folder appear whole, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.errors import DsbError
from ..common.files import exclusive, sync
from ..store.manifest import FILES
from .tasks import has_tasks

_WORTH_KEEPING = 1 << 20  # bytes of unfinished work


def refuse_written(folder: Path, overwrite: bool) -> None:
    """Raise DsbError if writing a source to `folder` would destroy something unasked."""
    if folder.is_file():
        raise DsbError(f"{folder} is a file, where the source's folder must go. Move it.")
    if not overwrite and any((folder / name).exists() for name in FILES):
        raise DsbError(f"{folder} already holds a source. Pass --overwrite to replace it.")


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield a folder to work in, and one that takes the place of `folder` if the block succeeds.

    If it fails, both stay for the next try, unless a mistake was found before any real work.
    """
    folder = folder.resolve()  # it may be a link to another disk
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        raise DsbError(
            f"{folder} is replaced whole when it is written, so it cannot be a mount point or hold "
            "the current folder. Write to a folder inside it, or run this from outside it."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock, work, partial, old = (
        folder.with_name(f".{folder.name}.{role}") for role in ("lock", "work", "partial", "old")
    )
    with exclusive(lock, f"Another process is writing {folder}. Wait for it, or end it."):
        _settle(folder, old)
        refuse_written(folder, overwrite)
        work.mkdir(exist_ok=True)
        partial.mkdir(exist_ok=True)
        try:
            yield work, partial
        except DsbError:
            files = (path for top in (work, partial) for path in top.rglob("*") if path.is_file())
            if not has_tasks(work) and sum(path.stat().st_size for path in files) < _WORTH_KEEPING:
                _discard(work, folder)
                _discard(partial, folder)
            raise
        for path in list(partial.iterdir()):
            if path.name in FILES:
                sync(path)
            else:
                path.unlink()
        try:
            if folder.exists():
                folder.rename(old)
            partial.rename(folder)
        finally:
            _settle(folder, old)
        _discard(work, folder)


def _settle(folder: Path, old: Path) -> None:
    """Finish a swap, or undo one that was cut short. Files that are not ours move across."""
    if not old.exists():
        return
    if not folder.exists():
        old.rename(folder)
        return
    for path in list(old.iterdir()):
        if path.name not in FILES and not path.name.startswith(".nfs"):
            path.rename(folder / path.name)
    _discard(old, folder)


def _discard(unwanted: Path, folder: Path) -> None:
    """Delete a folder that served the source in `folder`, and what earlier calls had to leave.

    NFS keeps a deleted file as .nfsXXXX while it is open, and its folder with it. So the folder
    first gives up its name.
    """
    trash = folder.with_name(f".{folder.name}.trash")
    trash.mkdir(exist_ok=True)
    unwanted.rename(trash / uuid.uuid4().hex)
    shutil.rmtree(trash, ignore_errors=True)
