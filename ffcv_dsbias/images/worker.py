"""The process that decodes and encodes. It starts in a moment, since it imports little."""

import hashlib
import logging
import os
import pickle
import signal
import sys
import warnings
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from ..common.child import HUNG_UP, answerer
from ..common.errors import DsbError, Unusable
from ..config.storage import Storage
from ..store.stored import StoredImage
from . import workload
from .clean import Original
from .encode import prepare

_SECONDS_FOR_AN_IMAGE = 300
_BASE_MEMORY = 1 << 30
_MEMORY_PER_PIXEL = 20
# Flickr's picture that says "no longer available".
_PLACEHOLDER_BYTES = 2051
_PLACEHOLDER_MD5 = "880a7a58e05d3e83797f27573bb6d35c"


class Sample(NamedTuple):
    """An image that is ready to store, and what is known of its original file."""

    sha256: bytes
    original_bytes: int
    original: Original
    stored: StoredImage


def _is_placeholder(data: bytes) -> bool:
    if len(data) != _PLACEHOLDER_BYTES:
        return False
    return hashlib.md5(data, usedforsecurity=False).hexdigest() == _PLACEHOLDER_MD5


def _set_alarm(seconds: int) -> None:
    """End this process `seconds` from now, so that a hang counts as a crash. 0 cancels that."""
    if hasattr(signal, "alarm"):  # Windows has none
        signal.alarm(seconds)


def _limit_memory(max_pixels: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        cap = _BASE_MEMORY + _MEMORY_PER_PIXEL * max_pixels
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def _outcome(data: bytes, storage: Storage, max_pixels: int) -> Sample | str:
    """Return a file's sample, or the reason to skip it."""
    if _is_placeholder(data):
        return "placeholder"
    _set_alarm(_SECONDS_FOR_AN_IMAGE)
    try:
        stored, original = prepare(data, storage, max_pixels)
    except Unusable as reason:
        return str(reason)
    except MemoryError:
        return "too_large"
    return Sample(hashlib.sha256(data).digest(), len(data), original, stored)


def serve() -> None:
    """Answer pickled requests on standard input until that closes.

    The first holds the settings, and gets "ready". Each later one has a list of files and the
    number that this process can expect in all. It gets a list of outcomes or a DsbError.
    """
    requests = sys.stdin.buffer
    answer = answerer()
    warnings.simplefilter("ignore")  # odd files are counted instead
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    # Numba would import this to look for BLAS, which takes a third of its time to load.
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    with suppress(*HUNG_UP):
        storage, max_pixels = pickle.load(requests)
        Image.MAX_IMAGE_PIXELS = max_pixels  # which Pillow also holds a file's inner parts to
        _limit_memory(max_pixels)
        answer("ready")
        while True:
            files, expected = pickle.load(requests)
            outcomes: list[Sample | str] = []
            failure = None
            try:
                for data in files:
                    workload.begin_file(expected)
                    outcomes.append(_outcome(data, storage, max_pixels))
            except DsbError as error:
                failure = error
            _set_alarm(0)
            answer(failure or outcomes)
    os._exit(0)
