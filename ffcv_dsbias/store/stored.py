"""An image as a .beton holds it."""

from dataclasses import dataclass

MAX_SIDE = 65_500  # libjpeg's limit; the format's own is 65,535
# FFCV's numbers for an image's mode.
JPEG = 0
RAW = 1


@dataclass(frozen=True)
class StoredImage:
    """A JPEG file's bytes, or raw RGB rows."""

    data: bytes
    mode: int
    width: int
    height: int
