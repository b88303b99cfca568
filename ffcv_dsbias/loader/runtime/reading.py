"""Reads samples without the GIL, and tells the operating system which ones come next."""

import ctypes
import functools
import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from ...kernels.jit import kernel
from ...kernels.native import call
from ...store.reader import BetonFile

_IMAGES_AHEAD = 2048
_MAX_PLANS_AHEAD = 16
_READ_ATTEMPTS = 3  # a signal can interrupt a read
_LONGEST_HINT = 128 << 10  # Linux drops what lies beyond the disk's read-ahead size


@functools.cache
def libc_address(name: str) -> int:
    """Return the address of a function in the C library, for a kernel to call."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def descriptors_of(files: Sequence[BetonFile]) -> np.ndarray:
    """Return the files' descriptors as an array, which a kernel can take."""
    return np.array([file.descriptor for file in files], np.int64)


@kernel
def read(pread: int, descriptor: int, data: np.ndarray, size: int, offset: int) -> bool:
    """Read `size` bytes into `data`, and return whether all came. `pread` is that C function."""
    done = 0
    failures = 0
    while done < size and failures < _READ_ATTEMPTS:
        arguments = np.int32(descriptor), data[done:].ctypes.data, size - done, offset + done
        count = call(pread, np.int64, arguments)
        if count > 0:
            done += count
        else:
            failures += 1
    return done == size


@kernel
def _announce(fadvise: int, advice: int, descriptors: np.ndarray, plan: np.ndarray) -> None:
    """Call the C function `fadvise` on the bytes of each of a plan's samples."""
    for row in plan:
        descriptor = np.int32(descriptors[row["source"]])
        end = row["offset"] + row["size"]
        for start in range(row["offset"], end, _LONGEST_HINT):
            size = min(end - start, _LONGEST_HINT)
            call(fadvise, np.int32, (descriptor, start, size, np.int32(advice)))


def read_ahead(
    plans: Iterator[np.ndarray], files: Sequence[BetonFile], threads: Executor
) -> Iterator[np.ndarray]:
    """Yield each plan after the disk has had time to bring its samples into the page cache.

    That keeps many requests in flight, where each worker alone would wait for one.
    """
    if not hasattr(os, "posix_fadvise"):
        yield from plans
        return
    fadvise = libc_address("posix_fadvise")
    descriptors = descriptors_of(files)
    waiting: deque[tuple[np.ndarray, Future[None]]] = deque()
    for plan in plans:
        hint = threads.submit(_announce, fadvise, os.POSIX_FADV_WILLNEED, descriptors, plan)
        waiting.append((plan, hint))
        plans_ahead = min(math.ceil(_IMAGES_AHEAD / len(plan)), _MAX_PLANS_AHEAD)
        if len(waiting) > plans_ahead:
            due_plan, due_hint = waiting.popleft()
            due_hint.cancel()  # too late to help, if it has not begun
            yield due_plan
    for plan, _ in waiting:
        yield plan
