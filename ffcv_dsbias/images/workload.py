"""Counts a process's work, and chooses by it between the libraries and our Numba kernels.

Either way the bytes are the same. The kernels are faster but take about half a second to load, so a
process turns to them only once it has had enough work, or can foresee that it will.
"""

from PIL import Image

# Work is counted in grey pixels to resize. In this many, the kernels win back their loading time.
_PIXELS_WORTH_NUMBA = 60_000_000
_GREY_PIXELS_IN_COLOUR = 3
_ENCODED_PIXELS_IN_ONE = 3
_SMALLEST_JPEG = 160 * 160  # pixels, below which the kernels gain too little, or lose
_LARGEST_FOR_NUMBA = 40_000_000  # pixels in one image, which may have to be copied
_LONGEST_FOR_NUMBA = 24_000_000  # bytes of a JPEG. Decoding reserves 18 times that much memory.
_pixels_so_far = 0
_files_so_far = 0
_share_done = 1.0


def begin_file(expected: int) -> None:
    """Count the next file, one of `expected` that this process will have in all."""
    global _files_so_far, _share_done
    _files_so_far += 1
    _share_done = _files_so_far / max(expected, _files_so_far)


def suits_numba(image: Image.Image) -> bool:
    """Count an image as work that a kernel could do, and return whether one should."""
    count = image.width * image.height
    has_enough = _add_work(count * min(len(image.getbands()), _GREY_PIXELS_IN_COLOUR))
    return has_enough and count < _LARGEST_FOR_NUMBA


def decoding_suits_numba(data: bytes, pixel_count: int) -> bool:
    """Count a JPEG as work that our decoder could do, and return whether it should."""
    fits = _SMALLEST_JPEG <= pixel_count < _LARGEST_FOR_NUMBA and len(data) < _LONGEST_FOR_NUMBA
    return fits and _add_work(len(data))  # a byte gains about as much as a resized pixel


def encoding_suits_numba(image: Image.Image) -> bool:
    """Count an image as work that our encoder could do, and return whether it should."""
    count = image.width * image.height
    fits = _SMALLEST_JPEG <= count < _LARGEST_FOR_NUMBA
    return fits and _add_work(count // _ENCODED_PIXELS_IN_ONE)


def _add_work(grey_pixels: int) -> bool:
    """Return whether this process has had enough work for the kernels, or will have."""
    global _pixels_so_far
    _pixels_so_far += grey_pixels
    if _pixels_so_far / _share_done > _PIXELS_WORTH_NUMBA:
        _pixels_so_far += _PIXELS_WORTH_NUMBA  # so that there is no way back
    return _pixels_so_far > _PIXELS_WORTH_NUMBA
