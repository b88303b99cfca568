"""From a clean image to the bytes that are stored."""

import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from ..beton import layout
from ..beton.writer import StoredImage
from ..errors import DsbError, require_int
from .clean import Original, Unusable, clean

_KEPT_SUBSAMPLINGS = ("444", "422", "420", "Gray")  # what every libjpeg-turbo release decodes


@dataclass(frozen=True)
class Storage:
    """How images are stored: a JPEG quality, "keep" or "raw", and the shorter side's limit."""

    quality: int | str
    short_side: int

    @classmethod
    def parse(cls, quality: int | str, short_side: int) -> "Storage":
        short_side = require_int("--short-side", short_side, 1, layout.MAX_SIDE)
        text = str(quality).strip().lower()
        if text in ("keep", "raw"):
            return cls(text, short_side)
        if text.isdecimal() and 1 <= int(text) <= 100:
            return cls(int(text), short_side)
        raise DsbError(f"--quality must be 1 to 100, keep or raw, not {quality!r}.")

    def settings(self) -> dict[str, int | str | None]:
        encoded = isinstance(self.quality, int)
        return {
            "quality": self.quality,
            "short_side": self.short_side,
            "subsampling": "4:2:0" if encoded else None,
            "restart_interval": 1 if encoded else None,
        }


class Encoder:
    """Prepares files for storage, from any number of threads. Close it after the last."""

    def __init__(self, storage: Storage, scratch_folder: Path) -> None:
        self._storage, self._scratch_folder = storage, scratch_folder
        self._local = threading.local()
        self._open_files = ExitStack()

    def close(self) -> None:
        self._open_files.close()

    def prepare(self, data: bytes) -> tuple[StoredImage, Original]:
        """Raises Unusable for an image that cannot be stored."""
        image, original = clean(data)
        image = _shrink(image, self._storage.short_side)
        if max(image.size) > layout.MAX_SIDE:
            raise Unusable("too_large")
        quality = self._storage.quality
        if isinstance(quality, int):
            return StoredImage(self._encode(image, quality), layout.JPEG, *image.size), original
        pixels = image.tobytes()
        if quality == "keep" and (kept := _keepable(data, image.size, pixels)):
            return StoredImage(kept, layout.JPEG, *image.size), original
        # What `keep` cannot keep is stored losslessly. Compressing only the large or non-JPEG
        # images would mark the sources that have many of them.
        return StoredImage(pixels, layout.RAW, *image.size), original

    def _encode(self, image: Image.Image, quality: int) -> bytes:
        # Pillow lets go of the GIL while it encodes only if it writes to a real file.
        if not hasattr(self._local, "file"):
            scratch = tempfile.TemporaryFile(buffering=0, dir=self._scratch_folder)  # noqa: SIM115
            self._local.file = self._open_files.enter_context(scratch)
        file = self._local.file
        file.seek(0)
        image.info = {}  # or the original's comment is carried over
        image.save(file, "JPEG", quality=quality, subsampling="4:2:0", restart_marker_blocks=1)
        size = file.tell()
        file.seek(0)
        return file.read(size)


def _shrink(image: Image.Image, short_side: int) -> Image.Image:
    shorter = min(image.size)
    if shorter <= short_side:
        return image
    from ..kernels.resize import resize  # many sources never need Numba, which is slow to import

    width, height = (side * short_side // shorter for side in image.size)
    return Image.fromarray(resize(np.asarray(image), width, height))


def _keepable(data: bytes, size: tuple[int, int], pixels: bytes) -> bytes | None:
    """The JPEG without its metadata, if the loader's strict decoder then gives `pixels`."""
    try:
        bare = _without_metadata(data)
        height, width, colour, subsampling = simplejpeg.decode_jpeg_header(bare)
        if (
            (width, height) == size
            and colour in ("YCbCr", "Gray")
            and subsampling in _KEPT_SUBSAMPLINGS
            and simplejpeg.decode_jpeg(bare).tobytes() == pixels
        ):
            return bare
    except (ValueError, KeyError):  # not a JPEG, or one that draws a warning
        pass
    return None


def _without_metadata(jpeg: bytes) -> bytes:
    """Drop comments, and application segments but JFIF's and Adobe's, which affect decoding."""
    parts, at = [jpeg[:2]], 2
    while jpeg[at : at + 2] != b"\xff\xda":
        if at + 4 > len(jpeg) or jpeg[at] != 0xFF:
            raise ValueError("not a plain JPEG")
        marker, end = jpeg[at + 1], at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker < 0xE1 or marker == 0xEE:
            parts.append(jpeg[at:end])
        at = end
    return b"".join([*parts, jpeg[at:]])
