"""Reading a DICOM file's header, and decoding its first frame."""

import io
import warnings
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from ...common.errors import DsbError, Unusable
from .. import damage
from .display import display
from .signature import is_dicom

_PREAMBLE_BYTES = 128
_PREFIX = b"DICM"
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_USUAL_HEADER_BYTES = 1 << 14
_IDENTITY = ("Modality", "PatientID", "StudyInstanceUID")
_SERIES_TAG = 0x0020000E  # the element that follows those


class Header(NamedTuple):
    """The elements of `_IDENTITY`, each "" if the file lacks it."""

    modality: str = ""
    patient: str = ""
    study: str = ""


def read_header(stream: BinaryIO, most_bytes: int) -> Header:
    """Read the start of a file. One that is no DICOM, or is damaged, has an empty header."""
    data = stream.read(_USUAL_HEADER_BYTES)
    if not is_dicom(data):
        return Header()
    header, is_whole = _header_in(data)
    return header if is_whole else _header_in(data + stream.read(most_bytes))[0]


def _header_in(data: bytes) -> tuple[Header, bool]:
    """Return the header in a file's first bytes, and whether they reach past it."""
    pydicom = _pydicom()
    tags = [0]

    def is_past(tag: int, *_rest: object) -> bool:
        tags.append(tag)
        return tag >= _SERIES_TAG

    try:
        with warnings.catch_warnings(action="ignore"):
            scan = pydicom.filereader.read_partial(_with_preamble(data), is_past)
            values = [str(scan.get(name) or "").strip() for name in _IDENTITY]
    except Exception:  # pydicom raises many kinds, and the decoder counts such a file
        return Header(), False
    return Header(*values), tags[-1] >= _SERIES_TAG


def open_dicom(data: bytes, max_pixels: int) -> Image.Image:
    """Return the first frame in 8 bits, as a viewer would first show it, or raise Unusable."""
    scan = _read(data)
    if not any(name in scan for name in _PIXEL_ELEMENTS):
        # pydicom gives an empty dataset for a file that ends within its compressed pixels.
        is_cut_short = not scan or "BitsAllocated" in scan
        raise Unusable("unreadable" if is_cut_short else "unsupported")
    if scan.Rows * scan.Columns > max_pixels:
        raise Unusable("too_large")
    if scan.SamplesPerPixel not in (1, 3):
        raise Unusable("unsupported")
    frame, photometric = _decode(scan)
    return Image.fromarray(display(scan, frame, photometric))


def _pydicom() -> Any:
    try:
        import pydicom.pixels
    except ImportError:
        raise _not_installed("DICOM files", "pydicom 3") from None
    return pydicom


def _with_preamble(data: bytes) -> BinaryIO:
    if not data.startswith(_PREFIX, _PREAMBLE_BYTES):
        data = bytes(_PREAMBLE_BYTES) + _PREFIX + data.removeprefix(_PREFIX)
    return io.BytesIO(data)


def _read(data: bytes) -> Any:
    """Return a file's dataset, with the transfer syntax filled in if the file names none."""
    pydicom = _pydicom()
    scan = pydicom.dcmread(_with_preamble(data))
    if not scan.file_meta.get("TransferSyntaxUID"):
        if "PixelData" in scan and scan["PixelData"].is_undefined_length:
            raise Unusable("unsupported")  # it is compressed, and does not say how
        is_implicit, is_little_endian = scan.original_encoding
        if is_implicit:
            scan.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        elif is_little_endian:
            scan.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        else:
            scan.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRBigEndian
    return scan


def _decode(scan: Any) -> tuple[np.ndarray, str]:
    """Return the first frame's stored values, and their photometric interpretation."""
    from pydicom import pixels

    syntax = scan.file_meta.TransferSyntaxUID
    try:
        decoder = pixels.get_decoder(syntax)
    except NotImplementedError:  # video, JPEG XL, or a maker's own
        raise Unusable("unsupported") from None
    stream = _first_stream(scan) if syntax.is_encapsulated else b""
    plugin, packages = _choose_plugin(scan, stream)
    if plugin and plugin not in decoder.available_plugins:
        raise _not_installed(f"DICOM files in {syntax.name}", packages)
    if damage.is_damaged(stream):
        raise Unusable("damaged")
    stated = scan.PhotometricInterpretation
    # The two are laid out alike, and pydicom unpacks only YBR_FULL_422.
    layout = "YBR_FULL_422" if stated == "YBR_PARTIAL_422" else stated
    frame, properties = decoder.as_array(
        scan, index=0, raw=True, decoding_plugin=plugin, photometric_interpretation=layout
    )
    if plugin == "pillow" and _pillow_gives_rgb(stream):
        return frame, "RGB"
    found = properties["photometric_interpretation"]  # a compressed stream may correct the file
    return frame, stated if "PARTIAL" in stated and found != "RGB" else found


def _first_stream(scan: Any) -> bytes:
    """Return the compressed bytes of the first frame."""
    from pydicom.encaps import get_frame

    return get_frame(scan.PixelData, 0, number_of_frames=int(scan.get("NumberOfFrames") or 1))


def _choose_plugin(scan: Any, stream: bytes) -> tuple[str, str]:
    """Return the one pydicom plugin that may decode a file, and the packages that it needs.

    Left alone, pydicom takes whichever is installed, and their pixels differ.
    """
    from pydicom import uid
    from pydicom.pixels.utils import get_j2k_parameters

    syntax = scan.file_meta.TransferSyntaxUID
    if not syntax.is_encapsulated:
        return "", ""
    if syntax == uid.RLELossless:
        return "pydicom", "pydicom 3"
    if syntax == uid.JPEGBaseline8Bit or (syntax == uid.JPEGExtended12Bit and scan.BitsStored == 8):
        return "pillow", "Pillow with libjpeg"
    if syntax not in uid.JPEG2000TransferSyntaxes:
        return "pylibjpeg", "pylibjpeg and pylibjpeg-libjpeg"
    bits = get_j2k_parameters(stream).get("precision", scan.BitsStored)
    most_bits_in_pillow = 16 if scan.SamplesPerPixel == 1 else 8
    if syntax in (uid.JPEG2000, uid.JPEG2000Lossless) and bits <= most_bits_in_pillow:
        return "pillow", "Pillow with OpenJPEG"
    return "pylibjpeg", "pylibjpeg and pylibjpeg-openjpeg"


def _pillow_gives_rgb(stream: bytes) -> bool:
    """Return whether it is a colour JPEG that Pillow converts whatever pydicom asks."""
    image = Image.open(io.BytesIO(stream), formats=("JPEG", "JPEG2000"))
    return image.mode == "RGB" and image.info.get("adobe_transform") == 1


def _not_installed(files: str, packages: str) -> DsbError:
    """Return the error for a missing decoder. A skip would let the install change the sample."""
    return DsbError(
        f"This source has {files}, which need {packages}. Run `pip install '.[dicom]'` in a "
        "checkout, and then this again."
    )
