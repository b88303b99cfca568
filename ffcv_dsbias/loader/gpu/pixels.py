"""Triton functions on blocks of pixels, which the kernels share."""

import triton
import triton.language as tl


@triton.jit
def to_byte(value: tl.tensor) -> tl.tensor:
    """Limit integers to 0..255."""
    return tl.minimum(tl.maximum(value, 0), 255)


@triton.jit
def read(at: tl.tensor, live: tl.tensor) -> tl.tensor:
    """Return the values at these pointers as int32, and 0 where `live` is false."""
    return tl.load(at, mask=live, other=0).to(tl.int32)


@triton.jit
def grey(at: tl.tensor, live: tl.tensor) -> tl.tensor:
    """Return Pillow's luma of the RGB pixels at these pointers. Its weights have 16 bits."""
    weighted = read(at, live) * 19595 + read(at + 1, live) * 38470 + read(at + 2, live) * 7471
    return (weighted + 0x8000) >> 16


@triton.jit
def blend(base: tl.tensor, level: tl.tensor, factor: tl.tensor) -> tl.tensor:
    """Scale the distance from `base` as Pillow's blend does, in float32 and truncating."""
    mixed = base.to(tl.float32) + (level - base).to(tl.float32) * factor.to(tl.float32)
    return to_byte(mixed.to(tl.int32))
