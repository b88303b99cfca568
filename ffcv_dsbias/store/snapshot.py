"""Opens all of a source's files at one version, even while a writer is replacing them.

A writer renames the folder NAME to .NAME.old, and then renames the new one to NAME. So files
that are all still at their paths after the last was opened are of one version.
"""

import errno
import time
from pathlib import Path
from typing import NamedTuple

from ..common.errors import DsbError
from .held_file import HeldFile
from .manifest import FILES, MANIFEST, Manifest

_ATTEMPTS = 40
_SECONDS_BETWEEN_ATTEMPTS = 0.05


class Snapshot(NamedTuple):
    """The files that a source's folder held at one moment, by name, and its manifest then."""

    files: dict[str, HeldFile]
    manifest: Manifest | None


def take_snapshot(folder: Path) -> Snapshot:
    """Open the files in a source's folder. Those that are missing are left out."""
    for _ in range(_ATTEMPTS):
        try:
            snapshot = _open_all(folder)
        except (FileNotFoundError, NotADirectoryError):  # the folder was renamed under us
            snapshot = None
        if snapshot and not _is_moved_aside(folder) and _is_current(snapshot, folder):
            return snapshot
        time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    raise DsbError(
        f"{folder} is being replaced. Wait for the command that writes it, or repeat that "
        "command if it was cut short."
    )


def _is_moved_aside(folder: Path) -> bool:
    """Say whether a writer has moved a source's folder aside, and not yet put the new one there."""
    if folder.exists():
        return False
    folder = folder.resolve()  # it may be a link to another disk
    return folder.with_name(f".{folder.name}.old").exists()


def _open_all(folder: Path) -> Snapshot:
    try:
        files = {name: HeldFile(folder / name) for name in FILES if (folder / name).is_file()}
        return Snapshot(files, Manifest.load(folder) if MANIFEST in files else None)
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise DsbError(
            f"{folder} cannot be opened, as this process has too many open files. Each source "
            f"takes {len(FILES)}. Raise the limit with `ulimit -n`."
        ) from None


def _is_current(snapshot: Snapshot, folder: Path) -> bool:
    """Say whether the folder holds just these files. The held ones are checked last."""
    has_others = any((folder / name).is_file() for name in FILES if name not in snapshot.files)
    return not has_others and all(file.is_at_its_path() for file in snapshot.files.values())
