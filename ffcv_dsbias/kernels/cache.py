"""The disk cache of compiled kernels, which any number of unlike machines can share.

Numba's own numbers its files through an index that it reads, changes and writes back with no lock,
so one node can end up loading code made for another's processor. It also misses a change to a
callee in another file. Here a file's name says all that went into it, and there is no index.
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
from numba.core.serialize import dumps

from ..errors import say_once


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@functools.cache
def _digest_of_kernel_sources() -> str:
    package = Path(__file__).parents[1]
    folders = "beton", "kernels", "pipeline"  # all that kernels call or take constants from
    paths = [path for folder in folders for path in sorted((package / folder).rglob("*.py"))]
    return _digest(b"".join(path.read_bytes() for path in paths))


class _Files:
    def __init__(self, folder: Path, kernel: str) -> None:
        self._folder, self._kernel = folder, kernel

    def _path(self, key: Any) -> Path:
        """`key` holds the argument types, and the processor with its features."""
        signature, *rest = key
        types = tuple(getattr(signature, "args", signature))
        variant = _digest(repr((types, rest, numba.__version__)).encode())
        return self._folder / f"{self._kernel}.{_digest_of_kernel_sources()}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:16] == _digest(content[16:]).encode():
                return pickle.loads(content[16:])
        say_once("Compiling kernels for this processor. It takes a moment, and is done once.")
        return None

    def save(self, key: Any, data: Any) -> None:
        content, partial = dumps(data), self._folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):  # a full quota costs only the next start's time
            try:
                partial.write_bytes(_digest(content).encode() + content)
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)
            for path in self._folder.glob(f"{self._kernel}.*.nbc"):
                if _digest_of_kernel_sources() not in path.name:
                    path.unlink()


class KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), self._impl.filename_base)
