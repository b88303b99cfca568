"""The `portable` engine: a plain thread, and the libjpeg-turbo in simplejpeg's wheels."""

import functools
import queue
import threading
from collections.abc import Iterator, Sequence

import numpy as np
import simplejpeg

from ...kernels.native import SLACK
from ...store.reader import BetonFile
from ..cpu import sample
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
)
from ..runtime.batches import Batch, BatchMaker, MakeBatch


class _ThreadProducer(threading.Thread):
    """A producer thread with the interface of FFCV's."""

    def __init__(self, plans: Iterator[np.ndarray], make: MakeBatch, maker: BatchMaker) -> None:
        super().__init__(daemon=True)
        self.output_queue: queue.Queue[tuple[Batch] | None] = queue.Queue()
        self._plans = plans
        self._make = make
        self._maker = maker
        self.start()

    def run(self) -> None:
        with self._maker.producing(self.output_queue):
            for plan in self._plans:
                self.output_queue.put((self._make(plan),))
            self.output_queue.put(None)

    def __iter__(self) -> Iterator[tuple[Batch]]:
        return iter(self.output_queue.get, None)


class PortableEngine:
    """Implements Engine in Python, between kernels that release the GIL.

    `work` and `_load` mirror the kernels `_work` and `_load` in `turbojpeg.py`, step for step.
    """

    name = "portable"
    package = "simplejpeg"
    unpack = staticmethod(sample.unpack)

    def start(
        self, plans: Iterator[np.ndarray], make: MakeBatch, maker: BatchMaker
    ) -> _ThreadProducer:
        return _ThreadProducer(plans, make, maker)

    def decode(self, jpeg: np.ndarray, pixels: np.ndarray) -> None:
        """Decode a JPEG into flat RGB bytes, or raise ValueError or KeyError."""
        simplejpeg.decode_jpeg(jpeg, buffer=pixels)

    def _load(
        self,
        files: Sequence[BetonFile],
        plan: np.ndarray,
        side: int,
        alters: Alters,
        slot: int,
        out: np.ndarray,
    ) -> int:
        """Write a slot's augmented pixels to `out`, and return their state or the fault."""
        row = plan[slot]
        data = np.empty(row["size"] + SLACK, np.uint8)
        if not files[row["source"]].read_into(data[:-SLACK], int(row["offset"])):
            return UNREADABLE
        state, content, covered, across, down = self.unpack(plan, slot, side, data)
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

    def slot_loader(self, files: Sequence[BetonFile], plan: np.ndarray, side: int) -> LoadSlot:
        return functools.partial(self._load, files, plan, side, alters_pixels(plan))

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
        """Make pairs of slots until none is left."""
        image = np.empty(side * side * 3 + SLACK, np.uint8)
        partner_image = np.empty(side * side * 3 + SLACK, np.uint8)
        partners = plan["partner"]
        load = self.slot_loader(files, plan, side)
        while (slot := take_pair(ticket, partners)) < len(plan):
            partner = int(partners[slot])
            faults[slot] = load(slot, image)
            if partner != slot:
                faults[partner] = load(partner, partner_image)
            write_pair(plan, slot, side, image, partner_image, batch, as_floats)
