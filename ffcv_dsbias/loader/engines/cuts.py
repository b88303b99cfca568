"""The host's part when a GPU decodes: a small JPEG and two resize filters for each slot."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...kernels.jit import kernel
from ...kernels.native import allocate, copy_bytes, take_slot
from ...kernels.resize import filter_span, filter_width
from ..cpu.sample import STILL_JPEG, UNREADABLE, verify_and_cut
from ..runtime.batches import BatchMaker
from ..runtime.reading import descriptors_of, libc_address, read
from ..runtime.side_stream import SideStream

_CUT = np.dtype(
    [
        # Where the JPEG and the filters lie in their buffers.
        ("start", "i8"),
        ("size", "i8"),
        ("across", "i8"),
        ("across_width", "i8"),
        ("down", "i8"),
        ("down_width", "i8"),
        # The JPEG's shape, the crop's corner in it, and the rows of the crop that are read.
        ("width", "i8"),
        ("height", "i8"),
        ("box_x", "i8"),
        ("box_y", "i8"),
        ("top", "i8"),
        ("rows", "i8"),
    ]
)
_WORD = 4  # bytes in an int32 of a filter


@dataclass(frozen=True)
class Cuts:
    """Holds a batch's cut JPEGs, their filters in one buffer, and a row of _CUT for each."""

    table: np.ndarray
    filters: Tensor
    jpegs: list[Tensor]


@kernel
def _lay_out(plan: np.ndarray, side: int, table: np.ndarray) -> tuple[int, int]:
    """Give each slot its places, and return the lengths of the two buffers."""
    jpeg_bytes = 0
    filter_words = 0
    for slot in range(len(plan)):
        row = plan[slot]
        cut = table[slot]
        cut["start"] = jpeg_bytes
        jpeg_bytes += row["size"]  # a cut is no larger than the whole
        cut["across"] = filter_words
        cut["across_width"] = filter_width(row["box_width"], row["resized_width"])
        filter_words += side * cut["across_width"]
        cut["down"] = filter_words
        cut["down_width"] = filter_width(row["box_height"], row["resized_height"])
        filter_words += side * cut["down_width"]
    return jpeg_bytes, filter_words


@kernel
def _cut_slots(
    pread: int,
    descriptors: np.ndarray,
    plan: np.ndarray,
    table: np.ndarray,
    jpegs: np.ndarray,
    filters: np.ndarray,
    ticket: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Run a worker's loop: read, verify and cut each slot that it takes."""
    while True:
        slot = take_slot(ticket)
        if slot >= len(plan):
            return
        row = plan[slot]
        cut = table[slot]
        data = allocate(row["size"])
        if not read(pread, descriptors[row["source"]], data, row["size"], row["offset"]):
            faults[slot] = UNREADABLE
            continue
        state, jpeg, covered, across, down = verify_and_cut(plan, slot, data)
        if state != STILL_JPEG:
            faults[slot] = state
            continue
        copy_bytes(jpegs, cut["start"], jpeg, 0, len(jpeg))
        copy_bytes(filters, cut["across"] * _WORD, across.view(np.uint8), 0, across.size * _WORD)
        copy_bytes(filters, cut["down"] * _WORD, down.view(np.uint8), 0, down.size * _WORD)
        top, bottom = filter_span(down)
        cut["size"] = len(jpeg)
        cut["top"] = top
        cut["rows"] = bottom - top
        cut["width"], cut["height"] = covered[2] - covered[0], covered[3] - covered[1]
        cut["box_x"], cut["box_y"] = row["box_x"] - covered[0], row["box_y"] - covered[1]


def cut_all(plan: np.ndarray, side: int, maker: BatchMaker, side_stream: SideStream) -> Cuts:
    """Have the workers cut every slot's image to its crop. Every slot must hold a JPEG."""
    table = np.zeros(len(plan), _CUT)
    jpeg_bytes, filter_words = _lay_out(plan, side, table)
    jpegs = np.empty(jpeg_bytes, np.uint8)
    filters = side_stream.host_buffer([filter_words], torch.int32)
    pread = libc_address("pread")
    descriptors = descriptors_of(maker.files)
    filter_bytes = filters.numpy().view(np.uint8)
    maker.run_workers(plan, _cut_slots, pread, descriptors, plan, table, jpegs, filter_bytes)
    # The buffer holds each cut and then the unused rest of its place. One call splits them all.
    unused = plan["size"] - table["size"]
    lengths = np.column_stack([table["size"], unused]).ravel()
    pieces = torch.from_numpy(jpegs).split_with_sizes(lengths.tolist())
    return Cuts(table, filters, list(pieces[::2]))
