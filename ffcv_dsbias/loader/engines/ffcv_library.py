"""Loads FFCV's C library, which brings the libturbojpeg that it links to.

FFCV's Python package is not imported. That takes seconds, and sets torch's and Numba's threads.
"""

import ctypes
import functools
from importlib.machinery import PathFinder
from importlib.util import find_spec


@functools.cache
def ffcv_library() -> ctypes.CDLL:
    """Return the library, or raise OSError."""
    package = find_spec("ffcv")
    folders = package.submodule_search_locations if package else None
    library = PathFinder.find_spec("ffcv._libffcv", folders) if folders else None
    if library is None:
        raise OSError("it is not installed")
    return ctypes.CDLL(library.origin)


def ffcv_problem() -> str | None:
    """Return why FFCV's library cannot be used, or None if it can."""
    try:
        ffcv_library()
    except OSError as error:
        return str(error)
    return None
