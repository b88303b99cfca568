"""From one sample's bytes to its augmented pixels. Every engine runs these kernels."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ...config.reference import LAYERS
from ...kernels.crc import crc32
from ...kernels.jit import address_of, as_int, kernel
from ...kernels.jpeg.decoder import SMALLEST, Box, decode_at
from ...kernels.native import allocate, call, copy_bytes
from ...kernels.resize import axis_filter, filter_span, resample
from ...store.reader import NO_CRC, BetonFile
from ...store.stored import JPEG, RAW
from ..plan.operations import SKIP
from ..plan.schema import NO_CORRUPTION
from . import randaug
from .corrupt import corrupt, does_the_flip
from .jpeg.cut import box_on_grid, cut
from .jpeg.decode import decode

Unpacked = tuple[int, np.ndarray, Box, np.ndarray, np.ndarray]
"""A state; the pixels, or with STILL_JPEG a JPEG; the box of the image that they cover; and the
resize filters across and down."""

LoadSlot = Callable[[int, np.ndarray], int]
"""Writes a slot's augmented bytes to a flat array, and returns GOOD, ONE_CHANNEL or a fault."""

Alters = Literal[True] | None
"""None if a plan only copies pixels. Numba compiles each case apart, and for None leaves out the
resize and every operation, which halves the wait before a first run on patches."""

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


def alters_pixels(plan: np.ndarray) -> Alters:
    """Return None if a plan takes every box at its stored scale, and does nothing else."""
    is_copy = (
        (plan["box_width"] == plan["resized_width"]).all()
        and (plan["box_height"] == plan["resized_height"]).all()
        and (plan["operation"] == SKIP).all()
        and not any(plan[step].any() for step in ("flip", "corruption", "second_box"))
    )
    return None if is_copy else True


def ordinary_decoder(files: Sequence[BetonFile], plan: np.ndarray) -> int:
    """Return the address of the decoder for ordinary JPEGs, or 0 if a plan has no use for it."""
    if files and all(file.has_one_encoding for file in files):
        return 0
    suits = (plan["mode"] == JPEG) & (plan["width"] * plan["height"] >= SMALLEST)
    return address_of(decode_at) if suits.any() else 0


@kernel
def _box_to_read(row: Any, across: np.ndarray, down: np.ndarray) -> Box:
    """Return the box of an image that its filters and its second box read."""
    left, right = filter_span(across)
    top, bottom = filter_span(down)
    x, y = row["box_x"], row["box_y"]
    box = x + left, y + top, x + right, y + bottom
    x, y, width, height = row["second_box"]
    if width > 0:
        return min(box[0], x), min(box[1], y), max(box[2], x + width), max(box[3], y + height)
    return box


@kernel
def verify_and_cut(plan: np.ndarray, slot: int, data: np.ndarray) -> Unpacked:
    """Verify a sample's bytes, and cut a JPEG down to what the resize will read."""
    row = plan[slot]
    across = axis_filter(
        row["box_width"], row["resized_width"], row["window_x"], row["window_width"]
    )
    down = axis_filter(
        row["box_height"], row["resized_height"], row["window_y"], row["window_height"]
    )
    whole = 0, 0, row["width"], row["height"]
    if row["crc"] != NO_CRC and crc32(data, row["size"]) != row["crc"]:
        return BAD_CHECKSUM, data, whole, across, down
    if row["mode"] == RAW:
        return GOOD, data, whole, across, down
    needed = _box_to_read(row, across, down)
    jpeg, covered = cut(data, row["size"], row["width"], row["height"], needed)
    if len(jpeg) == 0:
        return UNDECODABLE, data, whole, across, down
    return STILL_JPEG, jpeg, covered, across, down


@kernel
def unpack(plan: np.ndarray, slot: int, data: np.ndarray, ordinary_decoder: int) -> Unpacked:
    """Verify a sample, and decode the part of it that is needed.

    A JPEG that both of our decoders decline comes back as STILL_JPEG, for the engine to decode.
    """
    state, content, covered, across, down = verify_and_cut(plan, slot, data)
    if state != STILL_JPEG:
        return state, content, covered, across, down
    width, height = covered[2] - covered[0], covered[3] - covered[1]
    pixels = allocate(width * height * 3)
    row = plan[slot]
    if row["luma_is_enough"] and decode(content, width, height, pixels, 1):
        return ONE_CHANNEL, pixels, covered, across, down
    if decode(content, width, height, pixels, 3):
        return GOOD, pixels, covered, across, down
    is_whole = width == row["width"] and height == row["height"]
    if ordinary_decoder and is_whole and width * height >= SMALLEST:
        box = box_on_grid(_box_to_read(row, across, down), width, height)
        arguments = (content.ctypes.data, len(content), *box, as_int(3), pixels.ctypes.data)
        if call(ordinary_decoder, np.int64, arguments):
            return GOOD, pixels, box, across, down
    return state, content, covered, across, down


@kernel
def _copy(
    pixels: np.ndarray, start: int, stride: int, row: Any, channels: int, out: np.ndarray
) -> None:
    """Give what `resample` gives at the stored scale: the window, with a short edge repeated."""
    row_bytes = row["window_width"] * channels
    present = min(row["box_width"] * channels, row_bytes)
    for y in range(row["window_height"]):
        at = y * row_bytes
        copy_bytes(out, at, pixels, start + min(y, row["box_height"] - 1) * stride, present)
        for x in range(present, row_bytes):
            out[at + x] = out[at + x - channels]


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
    alters: Alters,
) -> None:
    """Resize, corrupt, flip and augment the decoded box into `out`, and a second box after it.

    A corruption and a second box need a square window.
    """
    row = plan[slot]
    side = len(across)
    channels = 1 if state == ONE_CHANNEL else 3
    stride = (covered[2] - covered[0]) * channels
    if alters is None:
        x = row["box_x"] + row["window_x"] - covered[0]
        y = row["box_y"] + row["window_y"] - covered[1]
        _copy(pixels, y * stride + x * channels, stride, row, channels, out)
        return
    x = row["box_x"] + across[0, 0] - covered[0]
    y = row["box_y"] + down[0, 0] - covered[1]
    flip = row["flip"] != 0 and not does_the_flip(row["corruption"])
    resample(pixels, y * stride + x * channels, stride, across, down, flip, out, channels)
    if row["corruption"] != NO_CORRUPTION:
        corrupt(out, side, plan, slot)
    for layer in range(LAYERS):
        randaug.apply(out, side, len(down), row["operation"][layer], row["argument"][layer])

    x, y, width, height = row["second_box"]
    if width > 0:
        start = (y - covered[1]) * stride + (x - covered[0]) * 3
        across = axis_filter(width, side, 0, side)
        down = axis_filter(height, side, 0, side)
        resample(pixels, start, stride, across, down, False, out[side * side * 3 :], channels)
