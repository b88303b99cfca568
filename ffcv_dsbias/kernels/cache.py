"""The disk cache of compiled kernels, which any number of unlike machines can share.

Numba's cache numbers its files through an index that it reads, changes and writes back with no
lock, so one node can end up loading code made for another's processor. It also misses a change to
a callee in another file. Here a file's name says all that went into it, and there is no index.
"""

import functools
import hashlib
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from ..common.errors import say_once
from ..common.workspace import PACKAGE_FOLDER

_DIGEST_LENGTH = 16
# Every folder and module whose functions a kernel calls, or whose constants it takes.
KERNEL_SOURCES = (
    "ffcv",
    "kernels",
    "loader",
    "config/cues.py",
    "config/input_spec.py",
    "config/reference.py",
    "store/held_file.py",
    "store/layout.py",
    "store/reader.py",
    "store/stored.py",
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def kernel_source_files() -> list[Path]:
    """Return the files whose every change has the kernels compiled again."""
    files = []
    for name in KERNEL_SOURCES:
        path = PACKAGE_FOLDER / name
        found = [path] if path.is_file() else sorted(path.rglob("*.py"))
        if not found:
            raise FileNotFoundError(f"KERNEL_SOURCES names {path}, which holds no source code.")
        files += found
    return files


@functools.cache
def _digest_of_kernel_sources() -> str:
    return _digest(b"".join(path.read_bytes() for path in kernel_source_files()))


class _CacheFiles:
    """Holds one kernel's compiled variants. Each file is a checksum followed by a pickle."""

    def __init__(self, folder: Path, kernel_name: str) -> None:
        self._folder = folder
        self._kernel_name = kernel_name

    def _path(self, key: Any) -> Path:
        """Return the file for Numba's `key`, which holds the argument types and the processor."""
        signature, *rest = key
        types = tuple(getattr(signature, "args", signature))
        variant = _digest(repr((types, rest, numba.__version__)).encode())
        return self._folder / f"{self._kernel_name}.{_digest_of_kernel_sources()}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        """Return the compiled variant, or None if its file is absent or damaged."""
        with suppress(OSError):
            content = self._path(key).read_bytes()
            checksum = content[:_DIGEST_LENGTH]
            pickled = content[_DIGEST_LENGTH:]
            if checksum == _digest(pickled).encode():
                return pickle.loads(pickled)
        say_once("Compiling kernels for this processor. It takes a moment, and is done once.")
        return None

    def save(self, key: Any, data: Any) -> None:
        """Write a variant atomically, and delete those compiled from other sources."""
        pickled = dumps(data)
        partial = self._folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):  # a full quota costs only the next start's time
            try:
                partial.write_bytes(_digest(pickled).encode() + pickled)
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)
            for path in self._folder.glob(f"{self._kernel_name}.*.nbc"):
                if _digest_of_kernel_sources() not in path.name:
                    path.unlink()


class KernelCache(FunctionCache):
    """Numba's cache of one function, with our files in place of its index."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load a compiled variant, without first importing all of Numba's compiler as it would."""
        rtsys.initialize(target_context)  # the allocator, which is all that a kernel needs
        return self._load_overload(sig, target_context)
