"""Atomic writes, locks, seekable streams, and the reading of JSON and YAML."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import yaml

from .errors import DamagedFileError, DsbError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path`, whole, if the block ends without an error."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Flush a file to disk, so that a power cut after its rename cannot leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def start_sync(file: BinaryIO, start: int) -> None:
    """Have the disk begin on what was written since `start`, so that a later sync is short."""
    file.flush()
    if hasattr(os, "posix_fadvise"):  # pages that are yet to be written stay in the cache
        os.posix_fadvise(file.fileno(), start, file.tell() - start, os.POSIX_FADV_DONTNEED)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. Stray bytes from a path become backslash escapes."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write indented JSON atomically. NaN and infinity raise ValueError."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def check_format_version(path: Path, version: object, newest: int) -> None:
    """Raise DsbError unless `version` is a format version that this release can read."""
    if not isinstance(version, int):
        raise DamagedFileError(f"{path} has no valid format_version. Restore it from a copy.")
    if version > newest:
        raise DsbError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade ffcv-dsbias."
        )


def read_json(path: Path, newest_version: int) -> dict[str, Any]:
    """Read one of our own versioned files."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFileError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    check_format_version(path, version, newest_version)
    return content


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as typed, and refuses a repeated key.

    YAML's own guesses misread users: a source named `no` or `007`, and `1e-3` as a string.
    """

    def peek(self, index: int = 0) -> str:
        """Show the scanner a space for a no-break space, which web pages use to indent.

        The scanner peeks only to find the layout. It copies values from the text itself, so a
        no-break space inside one is kept.
        """
        return super().peek(index).replace("\N{NO-BREAK SPACE}", " ")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping that a person typed. All its scalars come back as strings."""
    try:
        content = yaml.load(path.read_bytes(), Loader=_TextLoader)
    except yaml.reader.ReaderError as error:
        raise DsbError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", error)
        raise DsbError(
            f"{path}{where}: not valid YAML ({problem}). "
            "Write `key: value` lines, indented with spaces."
        ) from None
    if content and not isinstance(content, dict):
        raise DsbError(f"{path} must hold `key: value` lines.")
    return content or {}


@contextmanager
def exclusive(lock_file: Path, busy_message: str, wait: float = 0) -> Iterator[None]:
    """Hold a lock that the operating system drops when its owner dies."""
    lock = filelock.FileLock(lock_file, timeout=wait)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DsbError(busy_message) from None
    try:
        yield
    finally:
        lock.release()


def in_turn(lock_file: Path) -> AbstractContextManager[None]:
    """Hold a lock, once any other process is done with it."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    return exclusive(lock_file, f"Another process has held {lock_file} for a day.", wait=86_400)


def is_locked(lock_file: Path) -> bool:
    """Return whether a live process holds a lock. Asking takes the lock for a moment."""
    try:
        with exclusive(lock_file, ""):
            return False
    except DsbError:
        return True


class Positioned(io.RawIOBase):
    """A raw stream of a known size. A subclass's `readinto` reads from `_at`, and moves it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._at = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._size}
        self._at = max(origins[whence] + offset, 0)
        return self._at
