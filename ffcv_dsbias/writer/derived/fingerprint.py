"""Tells one function from another, by its code and by all the values that it can reach.

Pickle would name a function without its code, and gives other bytes in each process for a set or
a tensor. So values are taken apart here as pickle does it, with rules of our own for those.
"""

import copyreg
import dis
import functools
import hashlib
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from ...common.errors import DsbError
from ...common.workspace import PACKAGE_FOLDER

_DIGEST_LENGTH = 12
_PLAIN = (type(None), type(...), bool, int, float, complex, str)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), PACKAGE_FOLDER)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


# From a function's fingerprint after a job to its fingerprint before.
_before_running: dict[str, str] = {}


@contextmanager
def fingerprinted(function: Callable[..., Any]) -> Iterator[str]:
    """Yield a function's name and digest, for a block that runs it.

    A function may count its calls, or load its model at the first. In the state in which the
    block leaves it, it keeps this fingerprint. One that holds a value which cannot be looked into
    raises DsbError, since another function could have the same digest.
    """
    found, opaque = _fingerprint_of(function)
    original = _before_running.get(found, found)
    if opaque:
        suggestion = "depth-v2" if original == found else original
        raise DsbError(
            f"The function uses values that cannot be compared ({', '.join(sorted(opaque))}), so "
            f"it cannot be told from another. Name what it does, as in fingerprint={suggestion!r}, "
            "and change that name whenever its images change."
        )
    try:
        yield original
    finally:
        _before_running[_fingerprint_of(function)[0]] = original


def _fingerprint_of(function: Callable[..., Any]) -> tuple[str, set[str]]:
    """Return the fingerprint, and the types of the values that could not be looked into."""
    hasher = _Hasher()
    hasher.add(function)
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"{name}-{hasher.digest.hexdigest()[:_DIGEST_LENGTH]}", hasher.opaque


class _Hasher:
    """A digest of values, and of all that they hold."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.opaque: set[str] = set()
        # By id. The value is kept, or a later one could get its id.
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any) -> None:
        """Add a value, or note its type in `opaque` if it cannot be taken apart."""
        kind = type(value)
        self.digest.update(f"<{kind.__name__}>".encode())
        if kind in _PLAIN:
            self.digest.update(ascii(value).encode())
        elif kind in (bytes, bytearray, memoryview):
            self.digest.update(hashlib.sha256(value).digest())
        elif kind is tuple:
            self.add(len(value))
            for item in value:
                self.add(item)
        elif kind in (set, frozenset):
            self.add(tuple(sorted(map(self._digest_alone, value))))
        elif id(value) in self._seen:
            self.add(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            try:
                self.add(_parts(value))
            except Exception:  # an object may refuse to be pickled with any error
                self.opaque.add(kind.__name__)

    def _digest_alone(self, value: Any) -> bytes:
        """Return a digest that does not depend on which of a set's members came before."""
        hasher = _Hasher()
        hasher.opaque = self.opaque
        if type(value) not in _PLAIN:
            hasher._seen = dict(self._seen)
        hasher.add(value)
        return hasher.digest.digest()


def _parts(value: Any) -> Any:
    """Return the values that make up an object."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        flat = value.detach().cpu().contiguous().reshape(-1)
        return str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy().data
    if isinstance(value, ModuleType):
        return _library(value.__name__) or _members(value)
    if isinstance(value, type):
        library = _library(value.__module__)
        return value.__qualname__, library or (value.__bases__, _members(value))
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, MappingProxyType):
        return tuple(value.items())
    return None if isinstance(value, _LOCKS) else _pickled_parts(value)


def _pickled_parts(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # a global's name, as for a function under `functools.cache`
        return reduced, getattr(value, "__wrapped__", None)
    construction = reduced[:3]
    items = [tuple(iterator or ()) for iterator in reduced[3:5]]
    return *construction, *items


def _function_parts(function: FunctionType) -> Any:
    """Return a library's function by name, and the user's with its code and its globals."""
    code = function.__code__
    namespace = function.__globals__
    library = _library(namespace.get("__name__"))
    is_nested = "<locals>" in code.co_qualname
    if library and not is_nested:
        return library, code.co_qualname
    # A library's decorator holds the user's function in its closure.
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    bound = function.__defaults__, function.__kwdefaults__, closure
    if library:
        return library, code.co_qualname, bound
    used = tuple((name, namespace[name]) for name in _global_names(code) if name in namespace)
    return code, bound, used, vars(function)


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that are read by some code, or by code that is defined in it."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)


def _members(owner: type | ModuleType) -> tuple[tuple[str, Any], ...]:
    """Return what the user has defined in a class or a module, without what Python adds."""
    return tuple(
        (name, member)
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    )


def _library(module_name: str | None) -> str | None:
    """Return a module's name and version if it is Python's or installed, and else None."""
    package_name = (module_name or "").partition(".")[0]
    package = sys.modules.get(package_name)
    if package is None or package_name == "__main__":
        return None
    if package_name not in sys.builtin_module_names and not _is_installed(package):
        return None
    return f"{module_name} {vars(package).get('__version__')}"


@functools.cache
def _is_installed(package: ModuleType) -> bool:
    places = vars(package).get("__path__") or [vars(package).get("__file__") or ""]
    path = Path(next(iter(places)))
    in_known_folder = any(path.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)
    return in_known_folder or not _PACKAGE_FOLDERS.isdisjoint(path.parts)
