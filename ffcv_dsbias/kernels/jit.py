"""The decorator for every Numba kernel."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In a kernel `int(x)` keeps an unsigned type, and unsigned with signed makes a float."""


@functools.cache
def _digest_of_kernel_sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].glob("*/*.py")):
        text = path.read_bytes()
        if b"@kernel" in text or b"@intrinsic" in text:
            digest.update(text)
    return digest.hexdigest()


class _Cache(FunctionCache):
    """Numba's cache misses a change to a callee in another file, and would run stale code."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), _digest_of_kernel_sources())


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile without the GIL and without fast-math, and cache on disk where that is possible."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if compiled is not function:  # it is, under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no writable cache folder
            compiled._cache = _Cache(function)
    return compiled
