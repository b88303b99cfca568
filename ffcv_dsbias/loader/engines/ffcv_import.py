"""Imports FFCV without its side effects."""

import functools
import sys
from importlib import import_module, metadata
from unittest.mock import patch

import numba.typed
import torch

_FFCV_VERSION = "1.0.2"


@functools.cache
def ffcv_problem() -> str | None:
    """Import FFCV, and return why it cannot be used, or None if it can."""
    torch_threads = torch.get_num_threads()
    numba_threads = None
    try:
        if "ffcv" not in sys.modules:
            numba_threads = numba.get_num_threads()
        # FFCV keeps two constants in a Numba dictionary, whose compilation is nine tenths of its
        # import time. It reads them only from Python.
        with patch.object(numba.typed, "Dict", dict):
            import_module("ffcv")
        version = metadata.version("ffcv")
        if version != _FFCV_VERSION:
            return f"version {version} is installed, and {_FFCV_VERSION} is needed"
    except Exception as error:  # a missing system library can surface as almost anything
        return f"{type(error).__name__}: {error}"
    finally:  # the import sets both to 1
        torch.set_num_threads(torch_threads)
        if numba_threads:
            numba.set_num_threads(numba_threads)
    return None
