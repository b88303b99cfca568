"""From one sample's bytes to its augmented pixels. Every engine runs these kernels."""

from collections.abc import Callable

import numpy as np

from ...config.reference import LAYERS
from ...kernels.crc import crc32
from ...kernels.jit import kernel
from ...kernels.native import allocate
from ...kernels.resize import axis_filter, filter_span, resample
from ...store.reader import NO_CRC
from ...store.stored import RAW
from ..plan.schema import NO_CORRUPTION
from . import randaug
from .corrupt import corrupt, does_the_flip
from .jpeg.cut import Box, cut
from .jpeg.decode import decode

Unpacked = tuple[int, np.ndarray, Box, np.ndarray, np.ndarray]
"""A state; the pixels, or with STILL_JPEG a JPEG; the box of the image that they cover; and the
resize filters across and down."""

LoadSlot = Callable[[int, np.ndarray], int]
"""Writes a slot's augmented bytes to a flat array, and returns GOOD, ONE_CHANNEL or a fault."""

# A sample's states. GOOD must be 0, which a batch's `faults` start as. ONE_CHANNEL is as good, but
# the pixels are grey levels and not RGB.
GOOD, ONE_CHANNEL, STILL_JPEG, UNREADABLE, BAD_CHECKSUM, UNDECODABLE = range(6)
FAULTS = {
    UNREADABLE: "it cannot be read; the file is truncated or the disk failed",
    BAD_CHECKSUM: "it does not match its checksum",
    UNDECODABLE: "it is not a valid JPEG of the recorded size",
}
MAX_VIEWS = 2
"""The most images that `render` writes for one slot."""


@kernel
def verify_and_cut(plan: np.ndarray, slot: int, side: int, data: np.ndarray) -> Unpacked:
    """Verify a sample's bytes, and cut a JPEG down to what the resize will read."""
    row = plan[slot]
    across = axis_filter(row["box_width"], row["resized_width"], row["window_x"], side)
    down = axis_filter(row["box_height"], row["resized_height"], row["window_y"], side)
    whole = 0, 0, row["width"], row["height"]
    if row["crc"] != NO_CRC and crc32(data, row["size"]) != row["crc"]:
        return BAD_CHECKSUM, data, whole, across, down
    if row["mode"] == RAW:
        return GOOD, data, whole, across, down
    left, right = filter_span(across)
    top, bottom = filter_span(down)
    x, y = row["box_x"], row["box_y"]
    needed = x + left, y + top, x + right, y + bottom
    x, y, width, height = row["second_box"]
    if width > 0:
        needed = (
            min(needed[0], x),
            min(needed[1], y),
            max(needed[2], x + width),
            max(needed[3], y + height),
        )
    jpeg, covered = cut(data, row["size"], row["width"], row["height"], needed)
    if len(jpeg) == 0:
        return UNDECODABLE, data, whole, across, down
    return STILL_JPEG, jpeg, covered, across, down


@kernel
def unpack(plan: np.ndarray, slot: int, side: int, data: np.ndarray) -> Unpacked:
    """Verify and cut a sample, and decode it if our writer encoded it.

    Any other JPEG comes back as STILL_JPEG, for the engine to decode.
    """
    state, content, covered, across, down = verify_and_cut(plan, slot, side, data)
    if state == STILL_JPEG:
        width, height = covered[2] - covered[0], covered[3] - covered[1]
        pixels = allocate(width * height * 3)
        if plan[slot]["luma_is_enough"] and decode(content, width, height, pixels, 1):
            return ONE_CHANNEL, pixels, covered, across, down
        if decode(content, width, height, pixels, 3):
            return GOOD, pixels, covered, across, down
    return state, content, covered, across, down


@kernel
def render(
    plan: np.ndarray,
    slot: int,
    state: int,
    pixels: np.ndarray,
    covered: Box,
    across: np.ndarray,
    down: np.ndarray,
    out: np.ndarray,
) -> None:
    """Resize, corrupt, flip and augment the decoded box into `out`, and a second box after it."""
    row = plan[slot]
    side = len(across)
    channels = 1 if state == ONE_CHANNEL else 3
    stride = (covered[2] - covered[0]) * channels
    x = row["box_x"] + across[0, 0] - covered[0]
    y = row["box_y"] + down[0, 0] - covered[1]
    flip = row["flip"] != 0 and not does_the_flip(row["corruption"])
    resample(pixels, y * stride + x * channels, stride, across, down, flip, out, channels)
    if row["corruption"] != NO_CORRUPTION:
        corrupt(out, side, plan, slot)
    for layer in range(LAYERS):
        randaug.apply(out, side, row["operation"][layer], row["argument"][layer])

    x, y, width, height = row["second_box"]
    if width > 0:
        start = (y - covered[1]) * stride + (x - covered[0]) * 3
        across = axis_filter(width, side, 0, side)
        down = axis_filter(height, side, 0, side)
        resample(pixels, start, stride, across, down, False, out[side * side * 3 :], channels)
