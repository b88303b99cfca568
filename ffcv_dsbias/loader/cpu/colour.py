"""RandAugment's colour operations, with exactly Pillow's results.

Each works in place on the flat RGB bytes of `count` pixels, which have SLACK bytes behind them.
"""

from typing import Any

import numpy as np

from ...kernels.jit import as_int, inline_kernel, kernel
from ...kernels.native import allocate, copy_bytes
from ...kernels.simd import clip_to_byte, convert, lane_list, load, pick, splat, store

# A vector holds 16 pixels in 48 lanes.
_RED = lane_list(range(0, 48, 3))
_GREEN = lane_list(range(1, 48, 3))
_BLUE = lane_list(range(2, 48, 3))
_EACH_THRICE = lane_list(lane // 3 for lane in range(48))


@kernel
def _histograms(image: np.ndarray, count: int) -> np.ndarray:
    counts = np.zeros((3, 256), np.int32)
    for pixel in image[: count * 3].reshape(-1, 3):
        counts[0, pixel[0]] += 1
        counts[1, pixel[1]] += 1
        counts[2, pixel[2]] += 1
    return counts


@kernel
def stretch(image: np.ndarray, count: int, equalize: bool) -> None:
    """Apply Equalize or else AutoContrast, by a table made from each channel's histogram."""
    counts = _histograms(image, count)
    tables = np.empty((3, 256), np.uint8)
    for channel in range(3):
        low, high = 0, 255
        while counts[channel, low] == 0:
            low += 1
        while counts[channel, high] == 0:
            high -= 1
        step = (count - counts[channel, high]) // 255
        scale = 255.0 / max(high - low, 1)
        passed = step // 2
        for level in range(256):
            if low == high or (equalize and step == 0):
                value = level
            elif equalize:
                value = passed // step
            else:
                value = int(level * scale - low * scale)
            tables[channel, level] = min(max(value, 0), 255)
            passed += counts[channel, level]
    for pixel in image[: count * 3].reshape(-1, 3):
        red, green, blue = tables[0, pixel[0]], tables[1, pixel[1]], tables[2, pixel[2]]
        pixel[0], pixel[1], pixel[2] = red, green, blue


@kernel
def posterize(image: np.ndarray, count: int, bits: int) -> None:
    """Keep the highest `bits` bits of each level."""
    mask = np.uint8(0xFF00 >> bits & 255)
    for i in range(count * 3):
        image[i] &= mask


@kernel
def solarize(image: np.ndarray, count: int, threshold: int) -> None:
    """Invert the levels from `threshold` up."""
    if threshold > 255:
        return
    lowest = np.uint8(threshold)
    for i in range(count * 3):
        image[i] = image[i] if image[i] < lowest else ~image[i]


@kernel
def solarize_add(image: np.ndarray, count: int, amount: int) -> None:
    """Add `amount` to the levels below 128."""
    added = np.uint8(amount)  # at most 128, so the sum fits
    for i in range(count * 3):
        image[i] += added if image[i] < 128 else np.uint8(0)


@inline_kernel
def _blend(base: Any, pixels: Any, factor: np.float32) -> Any:
    """Return Pillow's blend of int32 vectors. A fused multiply-add would round differently."""
    mixed = convert(base, np.float32) + convert(pixels - base, np.float32) * factor
    return convert(clip_to_byte(convert(mixed, np.int32)), np.uint8)


@inline_kernel
def _grey(pixels: Any) -> Any:
    """Return Pillow's luma of 16 pixels, from 48 int32 values. Its weights have 16 bits."""
    weighted = pick(pixels, _RED) * 19595 + pick(pixels, _GREEN) * 38470
    return (weighted + pick(pixels, _BLUE) * 7471 + 0x8000) >> 16


@kernel
def mean_grey(image: np.ndarray, count: int) -> int:
    """Return the image's mean luma, rounded."""
    size = count * 3
    image[size : size + 48] = 0
    totals = splat(np.int64(0), 16)
    for at in range(0, size, 48):
        totals = totals + convert(_grey(convert(load(image, at, 48), np.int32)), np.int64)
    lanes = np.empty(16, np.int64)
    store(lanes, 0, totals)
    total = 0
    for lane in lanes:
        total += as_int(lane)
    return int(total / count + 0.5)


@kernel
def blend_with_level(image: np.ndarray, count: int, level: int, factor: np.float32) -> None:
    """Scale the distance from `level`. With 0 that is Brightness; with the mean grey, Contrast."""
    base = splat(np.int32(level), 48)
    for at in range(0, count * 3, 48):
        store(image, at, _blend(base, convert(load(image, at, 48), np.int32), factor))


@kernel
def saturate(image: np.ndarray, count: int, factor: np.float32) -> None:
    """Scale each pixel's distance from its grey, which is Pillow's Color."""
    for at in range(0, count * 3, 48):
        pixels = convert(load(image, at, 48), np.int32)
        store(image, at, _blend(pick(_grey(pixels), _EACH_THRICE), pixels, factor))


@kernel
def sharpen(image: np.ndarray, width: int, height: int, factor: np.float32) -> None:
    """Blend with Pillow's SMOOTH filter, which leaves the outermost pixels alone."""
    stride = width * 3
    before = allocate(height * stride)
    copy_bytes(before, 0, image, 0, height * stride)
    end = (height - 1) * stride
    for at in range(stride + 3, end - 3, 48):
        centre = convert(load(before, at, 48), np.int16)
        total = centre * 4 + 6
        for row in (at - stride, at, at + stride):
            for neighbour in (row - 3, row, row + 3):
                total = total + convert(load(before, neighbour, 48), np.int16)
        smooth = (convert(total, np.int32) * 5042) >> 16  # exactly // 13 in this range
        store(image, at, _blend(smooth, convert(centre, np.int32), factor))
    # The vectors ran over the last row and over the first and last columns.
    copy_bytes(image, end, before, end, stride)
    for y in range(1, height):
        copy_bytes(image, y * stride - 3, before, y * stride - 3, 6)
