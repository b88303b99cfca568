"""The `portable` engine: our kernels, and the libjpeg-turbo in simplejpeg's wheels."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import simplejpeg

from ...kernels.native import SLACK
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
    Unpacked,
    alters_pixels,
    ordinary_decoder,
    render,
    unpack,
)

Unpack = Callable[[int, np.ndarray], Unpacked]


class PortableEngine:
    """Implements Engine in Python, between kernels that release the GIL.

    `work` and `_load` mirror the kernels `_work` and `_load` in `ffcv_engine.py`, step for step.
    """

    name = "portable"
    package = "simplejpeg"

    def unpacker(self, files: Sequence[BetonFile], plan: np.ndarray) -> Unpack:
        """Return the step that verifies a sample, and decodes it if our kernels can."""
        decoder = ordinary_decoder(files, plan)
        return lambda slot, data: unpack(plan, slot, data, decoder)

    def decode(self, jpeg: np.ndarray, pixels: np.ndarray) -> None:
        """Decode a JPEG into flat RGB bytes, or raise ValueError or KeyError."""
        simplejpeg.decode_jpeg(jpeg, buffer=pixels)

    def _load(
        self,
        files: Sequence[BetonFile],
        plan: np.ndarray,
        unpack: Unpack,
        alters: Alters,
        slot: int,
        out: np.ndarray,
    ) -> int:
        """Write a slot's augmented pixels to `out`, and return their state or the fault."""
        row = plan[slot]
        data = np.empty(row["size"] + SLACK, np.uint8)
        if not files[row["source"]].read_into(data[:-SLACK], int(row["offset"])):
            return UNREADABLE
        state, content, covered, across, down = unpack(slot, data)
        if state == STILL_JPEG:
            size = (covered[2] - covered[0]) * (covered[3] - covered[1]) * 3
            pixels = np.empty(size + SLACK, np.uint8)
            try:
                self.decode(content, pixels[:size])
            except (ValueError, KeyError):
                return UNDECODABLE
            state = GOOD
        elif state in (GOOD, ONE_CHANNEL):
            pixels = content
        else:
            return state
        render(plan, slot, state, pixels, covered, across, down, out, alters)
        return state

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray) -> LoadSlot:
        unpack = self.unpacker(files, plan)
        return functools.partial(self._load, files, plan, unpack, alters_pixels(plan))

    def work(
        self,
        files: Sequence[BetonFile],
        plan: np.ndarray,
        batch: np.ndarray,
        as_floats: bool,
        ticket: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        """Make pairs of slots until none is left."""
        size = plan[0]["window_width"] * plan[0]["window_height"] * 3
        image, partner_image = np.empty((2, size + SLACK), np.uint8)
        partners = plan["partner"]
        load = self.slot_loader(files, plan)
        while (slot := take_pair(ticket, partners)) < len(plan):
            partner = int(partners[slot])
            faults[slot] = load(slot, image)
            if partner != slot:
                faults[partner] = load(partner, partner_image)
            write_pair(plan, slot, image, partner_image, batch, as_floats)
