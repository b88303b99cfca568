"""The antialiased bicubic resize of a batch of differently sized images, in two launches.

The filters are the CPU kernel's, made on the host, so the result is the same to the bit.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...kernels.resize import BITS
from ..engines.cuts import Cuts
from ..runtime.side_stream import SideStream
from .launch import BLOCK, blocks, launch
from .pixels import read, to_byte

_BITS = tl.constexpr(BITS)
_HALF = tl.constexpr(1 << (BITS - 1))
# One pass over one image. The inputs of output pixel (x, y) start at
# origin + x * per_x + y * per_y + first * per_tap, where `first` is from its row of the filter.
# The kernel reads the fields by their positions.
_PASS = np.dtype(
    [
        ("origin", "i8"),
        ("per_x", "i8"),
        ("per_y", "i8"),
        ("per_tap", "i8"),
        ("per_channel", "i8"),
        ("filter", "i8"),
        ("filter_width", "i8"),
        ("rows", "i8"),
        ("target", "i8"),
        ("unused", "i8"),  # an even number of fields keeps every row aligned to 16 bytes
    ]
)
_FIELDS = tl.constexpr(_PASS.itemsize // np.int64().itemsize)


@triton.jit
def filter_pass(
    source: tl.tensor,
    filters: tl.tensor,
    passes: tl.tensor,
    target: tl.tensor,
    ACROSS: tl.constexpr,
    SIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Filter every slot across, or else down.

    The programs of a slot take turns at its blocks of pixels, however many it has.
    """
    fields = passes + tl.program_id(0) * _FIELDS
    origin = source + tl.load(fields)
    per_x = tl.load(fields + 1)
    per_y = tl.load(fields + 2)
    per_tap = tl.load(fields + 3)
    per_channel = tl.load(fields + 4)
    table = filters + tl.load(fields + 5)
    width = tl.load(fields + 6).to(tl.int32)
    count = tl.load(fields + 7).to(tl.int32) * SIDE
    out = target + tl.load(fields + 8)
    start = tl.program_id(1) * BLOCK
    while start < count:
        pixel = start + tl.arange(0, BLOCK)
        live = pixel < count
        x, y = pixel % SIDE, pixel // SIDE
        entry = table + (x if ACROSS else y) * width
        at = origin + x * per_x + y * per_y + read(entry, live) * per_tap
        taps = read(entry + 1, live)
        red = tl.full((BLOCK,), _HALF, tl.int32)
        green, blue = red, red
        tap = width * 0  # a zero that is a tensor, so that the loop may change it
        while tap < width - 2:
            used = tap < taps
            weight = tl.load(entry + 2 + tap, mask=used, other=0)
            red += tl.load(at, mask=used, other=0).to(tl.int32) * weight
            green += tl.load(at + per_channel, mask=used, other=0).to(tl.int32) * weight
            blue += tl.load(at + 2 * per_channel, mask=used, other=0).to(tl.int32) * weight
            at += per_tap
            tap += 1
        tl.store(out + pixel * 3, to_byte(red >> _BITS), mask=live)
        tl.store(out + pixel * 3 + 1, to_byte(green >> _BITS), mask=live)
        tl.store(out + pixel * 3 + 2, to_byte(blue >> _BITS), mask=live)
        start += tl.num_programs(1) * BLOCK


def resize(decoded: Sequence[Tensor], cuts: Cuts, side: int, side_stream: SideStream) -> Tensor:
    """Return N x side x side x 3 bytes, from each cut's 3 x H x W pixels in any strides."""
    slots = len(decoded)
    cut = cuts.table
    expected = np.column_stack([np.full(slots, 3), cut["height"], cut["width"]])
    if not np.array_equal(list(map(Tensor.size, decoded)), expected):
        raise RuntimeError("the decoder returned an image of another size")
    # Each image is a separate allocation. Offsets from the first reach them all without a copy.
    addresses = np.fromiter(map(Tensor.data_ptr, decoded), np.int64, slots)
    per_channel, per_row, per_column = np.array(list(map(Tensor.stride, decoded))).T
    row_bytes = side * 3
    narrow_sizes = cut["rows"] * row_bytes

    passes = np.zeros((2, slots), _PASS)
    across, down = passes
    corner = (cut["box_y"] + cut["top"]) * per_row + cut["box_x"] * per_column
    across["origin"] = addresses - addresses[0] + corner
    across["per_y"] = per_row
    across["per_tap"] = per_column
    across["per_channel"] = per_channel
    across["filter"] = cut["across"]
    across["filter_width"] = cut["across_width"]
    across["rows"] = cut["rows"]
    across["target"] = np.cumsum(narrow_sizes) - narrow_sizes

    down["origin"] = across["target"] - cut["top"] * row_bytes
    down["per_x"] = 3
    down["per_tap"] = row_bytes
    down["per_channel"] = 1
    down["filter"] = cut["down"]
    down["filter_width"] = cut["down_width"]
    down["rows"] = side
    down["target"] = np.arange(slots) * side * row_bytes

    filters = side_stream.send(cuts.filters)
    across_passes, down_passes = side_stream.send(passes.view(np.int64))
    narrow = torch.empty(int(narrow_sizes.sum()), dtype=torch.uint8, device=side_stream.device)
    pixels = narrow.new_empty(slots, side, side, 3)
    grid = slots, blocks(side * side)
    run_pass = functools.partial(launch, filter_pass, grid, SIDE=side, BLOCK=BLOCK)
    run_pass(decoded[0], filters, across_passes, narrow, ACROSS=True)
    run_pass(narrow, filters, down_passes, pixels, ACROSS=False)
    return pixels
