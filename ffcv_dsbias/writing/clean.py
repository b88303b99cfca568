"""From any image file to upright 8-bit RGB, by one policy for every source."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from ..errors import DsbError, Unusable
from . import jpeg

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


@dataclass(frozen=True)
class Original:
    """What a file was before cleaning."""

    width: int
    height: int
    format: str
    jpeg_quality: int | None
    padded: bool
    dim: bool  # 16 bits, of which it uses 12
    thumbnail: bytes  # grey, 32 x 32 and upright
    levels: bytes  # see `sample_levels`


def clean(data: bytes, max_pixels: int) -> tuple[Image.Image, Original]:
    """Decode the first frame in full, as RGB or RGBX, or raise Unusable."""
    try:
        rgb, format_, quality, turn, dim = _decode(data, max_pixels)
        size, rgb = rgb.size, rgb if turn is None else rgb.transpose(turn)
        # Averaging all the pixels would slow the writer by a twentieth.
        thumbnail = rgb.resize((96, 96), Image.Resampling.NEAREST).convert("L").reduce(3)
        looks = thumbnail.tobytes(), sample_levels(rgb)
        return rgb, Original(*size, format_, quality, _looks_padded(rgb), dim, *looks)
    except Image.DecompressionBombError:
        raise Unusable("too_large") from None
    except (Unusable, DsbError, MemoryError):
        raise
    except Exception:  # decoders raise OSError, SyntaxError, ValueError, struct.error and more
        raise Unusable("unsupported" if _has_no_decoder(data) else "unreadable") from None


def sample_levels(image: Image.Image) -> bytes:
    """The grey levels at 15 x 15 points, so few that a byte can count them."""
    return image.resize((15, 15), Image.Resampling.NEAREST).convert("L").tobytes()


def _decode(
    data: bytes, max_pixels: int
) -> tuple[Image.Image, str, int | None, Image.Transpose | None, bool]:
    """The pixels, the format, its quality, what turns it upright, and whether it is dim."""
    if not _is_dicom(data) and (plain := jpeg.open_plain(data, max_pixels)):
        if not plain.has_metadata:
            return plain.image, "JPEG", plain.quality, None, False
        header, format_ = _open(data, max_pixels)
        return plain.image, format_, plain.quality, _turn_upright(header), False
    image, format_ = _open(data, max_pixels)
    quality = jpeg.quality_of(image)
    image.load()
    dim = image.mode.startswith("I") and np.asarray(image).max() < 4096
    return _to_rgb(image), format_, quality, _turn_upright(image), bool(dim)


def _open(data: bytes, max_pixels: int) -> tuple[Image.Image, str]:
    if _is_dicom(data):
        from .dicom import open_dicom

        return open_dicom(data, max_pixels), "DICOM"
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.width * image.height > max_pixels:
        raise Unusable("too_large")
    return image, str(image.format)


def _is_dicom(data: bytes) -> bool:
    """To be asked first, since its preamble may be another format's header."""
    return data[128:132] == b"DICM"


def _has_no_decoder(data: bytes) -> bool:
    heif = data[4:8] == b"ftyp" and data[8:11] != b"avi"
    jpeg_xl = data[:2] == b"\xff\x0a" or data[4:8] == b"JXL "
    return heif or jpeg_xl or b"<svg" in data[:1024]


def _looks_padded(image: Image.Image) -> bool:
    """A square with bars of one colour on two opposite sides, and not on all four."""
    side = image.width
    if image.height != side or side < 16:
        return False

    def is_one_colour(*edges: tuple[int, int, int, int]) -> bool:
        levels = b"".join(image.crop(edge).convert("L").tobytes() for edge in edges)
        return max(levels) - min(levels) <= 6

    across = is_one_colour((0, 0, side, 1), (0, side - 1, side, side))
    return across != is_one_colour((0, 0, 1, side), (side - 1, 0, side, side))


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
