"""From any image file to upright 8-bit RGB, by one policy for every source."""

import functools
import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

MAX_PIXELS = 178_956_970  # where Pillow, too, takes a file for a decompression bomb

# Named, so that no file's content can reach a plugin that runs a program, as EPS does.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unusable(Exception):
    """An image that is skipped. The one argument is the reason that it is counted under."""


@dataclass(frozen=True)
class Original:
    """What a file was before cleaning."""

    width: int
    height: int
    format: str
    jpeg_quality: int | None


def clean(data: bytes) -> tuple[Image.Image, Original]:
    """Decode the first frame in full, or raise Unusable."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Unusable("too_large")
        original = Original(image.width, image.height, str(image.format), _jpeg_quality(image))
        image.load()
        turn = _turn_upright(image)
        rgb = _to_rgb(image)
        return (rgb if turn is None else rgb.transpose(turn)), original
    except Image.DecompressionBombError:
        raise Unusable("too_large") from None
    except (Unusable, MemoryError):  # the state of the machine must not change the sample
        raise
    except Exception:  # decoders raise OSError, SyntaxError, ValueError, struct.error and more
        raise Unusable("unsupported" if _has_no_decoder(data) else "unreadable") from None


def _has_no_decoder(data: bytes) -> bool:
    heif = data[4:8] == b"ftyp" and data[8:11] != b"avi"
    jpeg_xl = data[:2] == b"\xff\x0a" or data[4:8] == b"JXL "
    return heif or jpeg_xl or data[128:132] == b"DICM"


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # bad EXIF does not make a bad image
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white
        deep = np.asarray(image).astype(np.uint32)
        if deep.max() > 65535:  # 32 bits, or signed
            raise Unusable("unsupported")
        grey = ((deep + 128) // 257).astype(np.uint8)
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    elif image.mode == "F":  # no scale is agreed for floats, and a wrong one gives a blank image
        raise Unusable("unsupported")
    elif image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _jpeg_quality(image: Image.Image) -> int | None:
    tables = getattr(image, "quantization", None)
    return _nearest_quality(tuple(tables[min(tables)])) if tables else None


@functools.lru_cache(maxsize=4096)
def _nearest_quality(luminance: tuple[int, ...]) -> int:
    return int(np.abs(_standard_tables() - luminance).sum(axis=1).argmin()) + 1


@functools.cache
def _standard_tables() -> np.ndarray:
    """libjpeg's luminance tables for qualities 1 to 100: the one for 50, scaled."""
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "JPEG", quality=50)
    base = np.array(Image.open(file).quantization[0])  # type: ignore[attr-defined]
    quality = np.arange(1, 101)[:, None]
    percent = np.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    return ((base * percent + 50) // 100).clip(1, 255)
