"""Atomic writes, locks, seekable streams, and the reading of JSON and YAML."""

import errno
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

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_DEEPEST_YAML = 20
_MOST_YAML_VALUES = 200_000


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


class _TooLarge(Exception):
    """YAML that no person has typed. The argument is the line."""


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as typed, and refuses a repeated key and a file of no human size.

    YAML's own guesses misread users: a source named `no` or `007`, and `1e-3` as a string.
    """

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # each one's depth and values

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Read a value, and measure it as if its aliases were written out."""
        mark = self.peek_event().start_mark
        self._depth += 1
        if self._depth > _DEEPEST_YAML:
            raise _TooLarge(mark.line + 1)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if node.end_mark and node not in self._extents:  # an alias of a value around it has no end
            inner = [self._extents.get(child, (1, 1)) for child in _children(node)]
            depth = 1 + max((depth for depth, _ in inner), default=0)
            values = 1 + sum(values for _, values in inner)
            if depth > _DEEPEST_YAML or values > _MOST_YAML_VALUES:
                raise _TooLarge(mark.line + 1)
            self._extents[node] = depth, values
        return node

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
    except _TooLarge as line:
        raise DsbError(
            f"{path}, line {line}: with its aliases written out, this is nested over "
            f"{_DEEPEST_YAML} deep or has over {_MOST_YAML_VALUES:,} values. Write it more plainly."
        ) from None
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
    """Hold a lock that the operating system drops when its owner dies. -1 waits for ever."""
    lock = _lock(lock_file)
    try:
        lock.acquire(wait)
    except filelock.Timeout:
        raise DsbError(busy_message) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise DsbError(
            f"The file system of {lock_file.parent} has no flock ({error.strerror}), which keeps "
            "two processes from writing the same files. Use a folder on another, or have it "
            "mounted with locks: Lustre needs the option flock, and NFS its lock service."
        ) from None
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
        with _lock(lock_file).acquire(0):
            return False
    except filelock.Timeout:
        return True
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False


def _lock(lock_file: Path) -> filelock.BaseFileLock:
    # The fallback is a marker file, which outlives a killed job and then bars every other node.
    return filelock.FileLock(lock_file, fallback_to_soft=False)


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
