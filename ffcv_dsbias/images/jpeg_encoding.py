"""The JPEG that a source stores, which Pillow and our kernel encode to the same bytes."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..kernels.jpeg.markers import BASELINE_FRAME
from ..store.stored import MAX_SIDE
from . import jpeg, pixels, workload

if TYPE_CHECKING:
    from ..kernels.jpeg.frame import Frame

_KERNELS_MODES = ("L", "RGB", "RGBX")


def to_jpeg(image: Image.Image, quality: int) -> bytes:
    """Encode an L, RGB or RGBX image as a colour JPEG with a restart marker after each MCU."""
    is_usual = image.mode in _KERNELS_MODES and max(image.size) <= MAX_SIDE
    if is_usual and workload.encoding_suits_numba(image) and _kernel_agrees(quality):
        return _by_kernel(image, quality) or _by_pillow(image, quality)
    return _by_pillow(image, quality)


def _by_pillow(image: Image.Image, quality: int) -> bytes:
    if image.mode == "L":
        image = image.convert("RGB")
    file = io.BytesIO()
    image.info = {}  # or the original's comment is carried over
    image.save(file, "JPEG", quality=quality, subsampling="4:2:0", restart_marker_blocks=1)
    return file.getvalue()


def _by_kernel(image: Image.Image, quality: int) -> bytes | None:
    """Return the file, or None if the kernel does not take the image."""
    from ..kernels.jpeg.encoder import encode_scan

    before_size, after_size, frame = _template(quality)
    if not frame.channels:
        return None
    frame = frame._replace(width=image.width, height=image.height)
    scan = encode_scan(pixels.flat_bytes(image), len(image.getbands()), frame)
    size = image.height.to_bytes(2) + image.width.to_bytes(2)
    return b"".join([before_size, size, after_size, scan.data]) if len(scan) else None


@functools.cache
def _template(quality: int) -> tuple[bytes, bytes, "Frame"]:
    """Return Pillow's header before and after the image's size, and what it says."""
    from ..kernels.jpeg.frame import read_frame

    file = _by_pillow(Image.new("RGB", (16, 16)), quality)
    header = jpeg.header_of(file)
    frame = read_frame(pixels.padded(file))
    if not frame.channels:
        return b"", b"", frame
    size_at = next(start for marker, start, _ in header if marker == BASELINE_FRAME) + 5
    return file[:size_at], file[size_at + 4 : frame.scan_at], frame


@functools.cache
def _kernel_agrees(quality: int) -> bool:
    """Return whether it gives Pillow's bytes, as it may not if that has another JPEG library."""
    noise = Image.fromarray(np.random.default_rng(0).integers(100, 156, (37, 53, 3), np.uint8))
    return _by_kernel(noise, quality) == _by_pillow(noise, quality)
