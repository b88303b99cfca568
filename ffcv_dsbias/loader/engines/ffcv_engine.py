"""The `ffcv` engine, which reads, decodes and augments a whole batch without the GIL.

It takes one thing from FFCV: its libturbojpeg, for the JPEGs that our decoders decline.
`_work` and `_load` mirror the methods of PortableEngine, which hold the GIL between their steps.
"""

import ctypes
import functools
from collections.abc import Sequence

import numpy as np

from ...kernels.jit import kernel
from ...kernels.native import allocate, bytes_at, call, copy_bytes
from ...store.reader import BetonFile
from ..cpu.mix import take_pair, write_pair
from ..cpu.sample import (
    GOOD,
    ONE_CHANNEL,
    STILL_JPEG,
    UNDECODABLE,
    UNREADABLE,
    Alters,
    LoadSlot,
    alters_pixels,
    ordinary_decoder,
    render,
    unpack,
)
from ..plan.schema import IN_MEMORY
from ..runtime.reading import descriptors_of, read
from .ffcv_library import ffcv_library

# The kernels take these C functions as an array of addresses, and after them `ordinary_decoder`.
_FUNCTIONS = ("pread", "tjInitDecompress", "tjDecompress2", "tjDestroy")
_PREAD, _CREATE, _DECOMPRESS, _DESTROY, _ORDINARY = range(len(_FUNCTIONS) + 1)
_RGB = 0
_EXACT_DCT = 4096  # FFCV's decoder asks for the fast one, which darkens each source differently
_STOP_ON_WARNING = 8192


@kernel
def _decode(
    functions: np.ndarray, jpeg: np.ndarray, width: int, height: int, out: np.ndarray
) -> bool:
    """Decode a JPEG into flat RGB bytes, and return whether it was valid."""
    # A decoder for each image: a reused one lends its last tables to a JPEG that has lost them.
    decoder = call(functions[_CREATE], np.int64, ())
    if decoder == 0:
        raise MemoryError("libturbojpeg could not start a decoder")
    buffers = decoder, jpeg.ctypes.data, len(jpeg), out.ctypes.data
    shape = np.int32(width), np.int32(width * 3), np.int32(height)
    options = np.int32(_RGB), np.int32(_EXACT_DCT | _STOP_ON_WARNING)
    status = call(functions[_DECOMPRESS], np.int32, buffers + shape + options)
    call(functions[_DESTROY], np.int32, (decoder,))
    return status == 0


@kernel
def _load(
    functions: np.ndarray,
    descriptors: np.ndarray,
    plan: np.ndarray,
    alters: Alters,
    slot: int,
    out: np.ndarray,
) -> int:
    """Write a slot's augmented pixels to `out`, and return their state or the fault."""
    row = plan[slot]
    data = allocate(row["size"])
    if row["source"] == IN_MEMORY:
        copy_bytes(data, 0, bytes_at(row["offset"], row["size"]), 0, row["size"])
    elif not read(functions[_PREAD], descriptors[row["source"]], data, row["size"], row["offset"]):
        return UNREADABLE
    state, content, covered, across, down = unpack(plan, slot, data, functions[_ORDINARY])
    if state == STILL_JPEG:
        width, height = covered[2] - covered[0], covered[3] - covered[1]
        pixels = allocate(width * height * 3)
        if not _decode(functions, content, width, height, pixels):
            return UNDECODABLE
        state = GOOD
    elif state in (GOOD, ONE_CHANNEL):
        pixels = content
    else:
        return state
    render(plan, slot, state, pixels, covered, across, down, out, alters)
    return state


@kernel
def _work(
    functions: np.ndarray,
    descriptors: np.ndarray,
    plan: np.ndarray,
    alters: Alters,
    batch: np.ndarray,
    as_floats: bool,
    ticket: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Make pairs of slots until none is left."""
    size = plan[0]["window_width"] * plan[0]["window_height"] * 3
    image = allocate(size)
    partner_image = allocate(size)
    partners = plan["partner"]
    while True:  # Numba cannot type `:=` in a loop's condition
        slot = take_pair(ticket, partners)
        if slot >= len(plan):
            return
        partner = partners[slot]
        faults[slot] = _load(functions, descriptors, plan, alters, slot, image)
        if partner != slot:
            faults[partner] = _load(functions, descriptors, plan, alters, partner, partner_image)
        write_pair(plan, slot, image, partner_image, batch, as_floats)


class FfcvEngine:
    """Implements Engine in kernels, on the libturbojpeg and the libc that FFCV links to."""

    name = "ffcv"
    package = "ffcv"

    def __init__(self) -> None:
        library = ffcv_library()
        pointers = [ctypes.cast(library[name], ctypes.c_void_p) for name in _FUNCTIONS]
        self._addresses = [pointer.value for pointer in pointers]

    def _functions(self, files: Sequence[BetonFile], plan: np.ndarray) -> np.ndarray:
        return np.array([*self._addresses, ordinary_decoder(files, plan)], np.int64)

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray) -> LoadSlot:
        functions = self._functions(files, plan)
        alters = alters_pixels(plan)
        return functools.partial(_load, functions, descriptors_of(files), plan, alters)

    def work(
        self,
        files: Sequence[BetonFile],
        plan: np.ndarray,
        batch: np.ndarray,
        as_floats: bool,
        ticket: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        descriptors = descriptors_of(files)
        functions = self._functions(files, plan)
        alters = alters_pixels(plan)
        _work(functions, descriptors, plan, alters, batch, as_floats, ticket, faults)
