"""The process that decodes and encodes. It starts in a moment, since it imports little."""

import hashlib
import os
import pickle
import signal
import sys
import warnings
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from ..beton.stored import StoredImage
from ..errors import DsbError, Unusable
from .clean import Original
from .encode import Storage, foresee, prepare

_SECONDS_FOR_AN_IMAGE = 300
_BASE_MEMORY, _MEMORY_PER_PIXEL = 1 << 30, 20
_FLICKR_PLACEHOLDER = 2051, "880a7a58e05d3e83797f27573bb6d35c"  # "no longer available"


class Sample(NamedTuple):
    sha256: bytes
    original_bytes: int
    original: Original
    stored: StoredImage


def _outcome(data: bytes, storage: Storage, max_pixels: int) -> Sample | str:
    """A sample, or the reason to skip it."""
    size, md5 = _FLICKR_PLACEHOLDER
    if len(data) == size and hashlib.md5(data, usedforsecurity=False).hexdigest() == md5:
        return "placeholder"
    alarm = getattr(signal, "alarm", int)  # which ends the process, so a hang counts as a crash
    alarm(_SECONDS_FOR_AN_IMAGE)
    try:
        stored, original = prepare(data, storage, max_pixels)
    except Unusable as reason:
        return str(reason)
    except MemoryError:
        return "too_large"
    finally:
        alarm(0)
    return Sample(hashlib.sha256(data).digest(), len(data), original, stored)


def serve() -> None:
    """Answers lists of files on standard input until that closes."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not write into the answers
    warnings.simplefilter("ignore")  # odd files are counted instead
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        storage, max_pixels = pickle.load(requests)
        Image.MAX_IMAGE_PIXELS = max_pixels  # which Pillow also holds a file's inner parts to
        with suppress(ImportError, ValueError, OSError):  # not every system has the limit
            import resource

            cap = _BASE_MEMORY + _MEMORY_PER_PIXEL * max_pixels
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        answer: object = "ready"
        done = 0
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            files, share = pickle.load(requests)
            foresee(done, share)
            done += len(files)
            try:
                answer = [_outcome(data, storage, max_pixels) for data in files]
            except DsbError as error:
                answer = error
    os._exit(0)
