"""Makes a source's folder appear whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..beton.manifest import FILES
from ..errors import DsbError
from ..files import exclusive, sync


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `folder` if the block succeeds."""
    folder = folder.resolve()  # it may be a link to another disk
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock, partial, old = (
        folder.with_name(f".{folder.name}.{role}") for role in ("lock", "partial", "old")
    )
    with exclusive(lock, f"Another process is writing {folder}. Wait for it, or end it."):
        _settle(folder, old)
        if folder.is_file():
            raise DsbError(f"{folder} is a file, where the source's folder must go. Move it.")
        if not overwrite and any((folder / name).exists() for name in FILES):
            raise DsbError(f"{folder} is already written. Pass --overwrite to replace it.")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            for name in FILES:
                sync(partial / name)
            if folder.exists():
                folder.rename(old)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            _settle(folder, old)


def _settle(folder: Path, old: Path) -> None:
    """Finish a swap, or undo one that was cut short. Files that are not ours move across."""
    if not old.exists():
        return
    if not folder.exists():
        old.rename(folder)
        return
    for path in list(old.iterdir()):
        if path.name in FILES:
            path.unlink()
        else:
            path.rename(folder / path.name)
    old.rmdir()
