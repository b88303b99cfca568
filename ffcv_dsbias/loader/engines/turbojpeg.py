"""The `ffcv` engine's worker: reads, decodes and augments a whole batch without the GIL.

`_work` and `_load` mirror the methods of PortableEngine, which hold the GIL between their steps.
"""

import ctypes
import functools
from collections.abc import Sequence

import numpy as np

from ...kernels.jit import kernel
from ...kernels.native import allocate, call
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
    render,
    unpack,
)
from ..runtime.reading import descriptors_of, read

# The kernels take these C functions as an array of addresses.
_FUNCTIONS = ("pread", "tjInitDecompress", "tjDecompress2", "tjDestroy")
_PREAD, _CREATE, _DECOMPRESS, _DESTROY = range(len(_FUNCTIONS))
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
    side: int,
    alters: Alters,
    slot: int,
    out: np.ndarray,
) -> int:
    """Write a slot's augmented pixels to `out`, and return their state or the fault."""
    row = plan[slot]
    data = allocate(row["size"])
    if not read(functions[_PREAD], descriptors[row["source"]], data, row["size"], row["offset"]):
        return UNREADABLE
    state, content, covered, across, down = unpack(plan, slot, side, data)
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
    side: int,
    alters: Alters,
    batch: np.ndarray,
    as_floats: bool,
    ticket: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Make pairs of slots until none is left."""
    image = allocate(side * side * 3)
    partner_image = allocate(side * side * 3)
    partners = plan["partner"]
    while True:  # Numba cannot type `:=` in a loop's condition
        slot = take_pair(ticket, partners)
        if slot >= len(plan):
            return
        partner = partners[slot]
        faults[slot] = _load(functions, descriptors, plan, side, alters, slot, image)
        if partner != slot:
            faults[partner] = _load(
                functions, descriptors, plan, side, alters, partner, partner_image
            )
        write_pair(plan, slot, side, image, partner_image, batch, as_floats)


class TurboJpeg:
    """Gives an engine its loops, on the libturbojpeg and the libc that a library links to."""

    def __init__(self, library_path: str) -> None:
        library = ctypes.CDLL(library_path)
        pointers = [ctypes.cast(library[name], ctypes.c_void_p) for name in _FUNCTIONS]
        self._functions = np.array([pointer.value for pointer in pointers], np.int64)

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray, side: int) -> LoadSlot:
        """Is `Engine.slot_loader`."""
        alters = alters_pixels(plan)
        return functools.partial(_load, self._functions, descriptors_of(files), plan, side, alters)

    def work(
        self,
        files: Sequence[BetonFile],
        plan: np.ndarray,
        side: int,
        batch: np.ndarray,
        as_floats: bool,
        ticket: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        """Is `Engine.work`."""
        descriptors = descriptors_of(files)
        alters = alters_pixels(plan)
        _work(self._functions, descriptors, plan, side, alters, batch, as_floats, ticket, faults)
