"""The decorator for every Numba kernel."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from .cache import KernelCache

P = ParamSpec("P")
R = TypeVar("R")

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Use this for `int` in a kernel, where `int(x)` stays unsigned and then mixes into a float."""


def _type_of_bytes() -> Any:
    """Return Numba's one shared type for flat uint8 arrays, once it is in its dispatch table."""
    probe = numba.njit(lambda _array: None)
    probe._can_compile = False
    with suppress(TypeError):
        probe(np.empty(0, np.uint8))
    return numba.uint8[::1]


_BYTES = _type_of_bytes()


def _with_writable_bytes(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """Compile a kernel while Numba's type for flat uint8 arrays is writable.

    Building a stock FFCV Loader marks that type read-only for the whole process. FFCV relies on
    the mark, and no kernel compiles with it, so it is lifted while one does.
    """
    with global_compiler_lock:
        was_mutable = _BYTES.mutable
        _BYTES.mutable = True
        try:
            return compile_for(*arguments)
        finally:
            _BYTES.mutable = was_mutable


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function to run without the GIL or fast-math, cached on disk where possible."""
    return _cached(function, is_c_function=False)


def c_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a `kernel` of int64 arguments that is also a C function, which `address_of` finds."""
    return _cached(function, is_c_function=True)


@functools.cache
def address_of(function: Any) -> int:
    """Return the address of a `c_kernel`, which is compiled if it has to be."""
    types = (numba.int64,) * function.py_func.__code__.co_argcount
    _with_writable_bytes(function.compile, types)
    compiled = function.overloads[types]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


def _cached(function: Callable[P, R], is_c_function: bool) -> Callable[P, R]:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=not is_c_function)(
        function
    )
    compiled._compile_for_args = functools.partial(_with_writable_bytes, compiled._compile_for_args)
    with suppress(RuntimeError):  # no writable cache folder
        compiled._cache = KernelCache(function)
    return compiled


_inlined = functools.partial(
    numba.njit,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


def inline_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a part of an inner loop into its callers. Only kernels can call it."""
    return _inlined(function)


def borrowing_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile an `inline_kernel` that neither makes an array nor returns one.

    Numba then leaves out the counting of references, which it fails to remove around branches.
    """
    return _inlined(function, _nrt=False)
