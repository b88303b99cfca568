"""Copies a source from a shared file system to a node's own disk, once."""

import os
import shutil
from pathlib import Path

from ..common.errors import DamagedFileError, DsbError
from ..common.files import exclusive, sync
from ..common.progress import tqdm
from ..common.workspace import Workspace
from .digest import sha256_of
from .held_file import HeldFile
from .source import Source

_CHUNK_BYTES = 8 << 20


def local_copy(source: Source, scratch: Path) -> Source:
    """Return a copy under `scratch` of the version that `source` holds.

    The first process to ask makes the copy, and the others wait for it.
    """
    root = scratch / f"{source.name}-{source.version()[:16]}"
    folder = Workspace(root).source(source.name)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(root / ".lock", "", wait=-1):
        # By size too, since the cleaners of scratch disks delete single files.
        missing = {
            name: file for name, file in source.files.items() if _size(folder / name) != file.size
        }
        needed = sum(file.size - _size(_partial(folder / name)) for name, file in missing.items())
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise DsbError(
                f"Copying {source.name} needs {needed / 1e9:,.1f} GB in {scratch}, which has "
                f"{free / 1e9:,.1f} GB free. Make room, or change or unset data.stage_dir."
            )
        for name, file in missing.items():
            recorded = source.manifest.checksums.get(name) if source.manifest else None
            _copy(file, folder / name, recorded["sha256"] if recorded else file.sha256())
    copy = Source(root, source.name, f"It is a copy: delete {root}, and it is made again.")
    copy.patient_key = source.patient_key
    return copy


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def _copy(original: HeldFile, target: Path, sha256: str) -> None:
    """Copy a file from where an earlier process stopped, and start over once if it is bad."""
    partial = _partial(target)
    for _ in range(2):
        with original.reader() as reader, partial.open("ab") as writer:
            done = writer.seek(0, os.SEEK_END)
            reader.seek(done)
            label = f"copying {target.parent.name}/{target.name}"
            bar = tqdm.wrapattr(writer, "write", original.size, initial=done, desc=label, delay=2)
            with bar as watched:
                shutil.copyfileobj(reader, watched, _CHUNK_BYTES)
        sync(partial)
        if sha256_of(partial) == sha256:
            partial.replace(target)
            return
        partial.unlink()
    raise DamagedFileError(
        f"Two copies of {original.path} failed its checksum. Check it with `dsb inspect`; if it "
        f"is whole, the disk of {target.parent} is faulty, so change data.stage_dir."
    )
