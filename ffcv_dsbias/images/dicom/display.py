"""From a DICOM frame's stored values to 8 bits, by part 3 of the standard (C.7.6.3 and C.11).

Values on their way there are "shares": 0 is black and 1 is white.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.errors import Unusable

_MOST_BITS_FOR_A_TABLE = 16
_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])


def display(scan: Any, frame: np.ndarray, photometric: str) -> np.ndarray:
    """Return the first frame of a pydicom dataset as 8-bit grey, RGB or RGBA."""
    if photometric == "PALETTE COLOR":
        shares = _palette_shares(scan, frame)
    elif frame.ndim == 3:
        shares = _colour_shares(scan, frame, photometric)
    else:
        shares = _grey_shares(scan, frame)
        # Radiographs often say it in both ways, and mean one inversion.
        if photometric == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE":
            shares = 1 - shares
    return (shares.clip(0, 1) * 255).round().astype(np.uint8)


def _grey_shares(scan: Any, frame: np.ndarray) -> np.ndarray:
    """Scale a frame over its window, else over what its bits hold, else over its own range."""
    _copy_functional_groups(scan)
    is_float = frame.dtype.kind == "f"
    lowest, highest = (-np.inf, np.inf) if is_float else _limits(scan)
    own_range = None
    if not scan.get("VOILUTSequence") and not _has_window(scan):
        own_range = _narrow_range(_without_padding(scan, frame), highest - lowest + 1)
        if is_float and not own_range:  # one value, and no scale to put it on
            return np.zeros(frame.shape)
    darkest, brightest = own_range or (lowest, highest)
    if is_float or scan.BitsStored > _MOST_BITS_FOR_A_TABLE:
        ends = _transform(scan, np.array([darkest, brightest]))
        return np.nan_to_num(_scale(_transform(scan, frame), ends))
    shown = _transform(scan, np.arange(darkest, brightest + 1))
    table = _scale(shown, shown).astype(np.float32)
    return table.take(frame.astype(np.int32) - darkest, mode="clip")


def _limits(scan: Any) -> tuple[int, int]:
    """Return the lowest and the highest value that the stored bits hold."""
    lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
    return lowest, lowest + 2**scan.BitsStored - 1


def _narrow_range(values: np.ndarray, levels: float) -> tuple[Any, Any] | None:
    """Return the values' range, if it is under half of the `levels` and those are over 8 bits."""
    if levels <= 256 or not values.size:
        return None
    low, high = values.min().item(), values.max().item()
    return (low, high) if 0 < high - low < levels / 2 else None


def _scale(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale values so that the least of `reference` would be 0, and the greatest 1."""
    return (values - reference.min()) / (np.ptp(reference) or 1)


def _without_padding(scan: Any, frame: np.ndarray) -> np.ndarray:
    """Return the values that are a part of the picture."""
    kind = ""
    if frame.dtype.kind == "f":
        kind = "Float" if "FloatPixelData" in scan else "DoubleFloat"
        frame = frame[np.isfinite(frame)]
    stated = [scan.get(f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    # The cast mends a negative value that was written as unsigned.
    padding = np.array([value for value in stated if value is not None]).astype(frame.dtype)
    if not padding.size:
        return frame
    return frame[~((frame >= padding.min()) & (frame <= padding.max()))]


def _copy_functional_groups(scan: Any) -> None:
    """Copy the first frame's rescale and window to the top level, where that has none."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for element in _first(_first(scan.get(groups), {}).get(name), []):
                if element.tag not in scan or scan[element.tag].is_empty:
                    scan.add(element)


def _first(values: Any, default: Any = None) -> Any:
    """Return the first of an element's values. It may hold several, one or none."""
    if isinstance(values, Sequence):
        return values[0] if values else default
    return default if values is None else values


def _has_window(scan: Any) -> bool:
    return _first(scan.get("WindowWidth"), 0) > 0 and _first(scan.get("WindowCenter")) is not None


def _transform(scan: Any, stored: np.ndarray) -> np.ndarray:
    """Apply the modality's table or rescale, and then the table or the window of interest.

    pydicom's functions for this wrap round in an 8-bit table of over 256 entries, invert a window
    after a negative slope, and refuse floats.
    """
    values = stored.astype(np.float64)
    if scan.get("ModalityLUTSequence"):
        values = _look_up(scan, scan.ModalityLUTSequence[0], values)
    elif scan.get("RescaleSlope") and scan.get("RescaleIntercept") is not None:
        values = values * float(scan.RescaleSlope) + float(scan.RescaleIntercept)
    if scan.get("VOILUTSequence"):
        return _look_up(scan, scan.VOILUTSequence[0], values)
    return _window(scan, values) if _has_window(scan) else values


def _window(scan: Any, values: np.ndarray) -> np.ndarray:
    """Return the values as shares of the file's first window."""
    centre = float(_first(scan.WindowCenter))
    width = float(_first(scan.WindowWidth))
    function = (scan.get("VOILUTFunction") or "LINEAR").upper()
    if function == "SIGMOID":
        return (1 + np.tanh(2 * (values - centre) / width)) / 2
    # LINEAR is meant for whole numbers, and would leave two levels of floats from 0 to 1.
    if function == "LINEAR" and width >= 1 and "PixelData" in scan:
        centre -= 0.5
        width -= 1
    if not width:
        return (values > centre).astype(np.float64)
    return ((values - centre) / width + 0.5).clip(0, 1)


def _look_up(scan: Any, lut: Any, values: np.ndarray) -> np.ndarray:
    """Map values through an item of a LUT sequence. Those past its ends get its end entries."""
    entries, first_value, _ = lut.LUTDescriptor
    table = _read_table(scan, lut.LUTData, entries).astype(np.float64)
    places = values.clip(first_value, first_value + len(table) - 1).astype(np.int64) - first_value
    return table.take(places, mode="clip")


def _read_table(scan: Any, data: Any, entries: int) -> np.ndarray:
    """Return a lookup table, which a file holds as numbers, as words or as single bytes."""
    entries = entries or 2**16
    if not isinstance(data, bytes):
        return np.atleast_1d(data)[:entries]
    if len(data) < 2 * entries:
        return np.frombuffer(data, np.uint8, entries)
    is_little_endian = scan.file_meta.TransferSyntaxUID.is_little_endian
    return np.frombuffer(data, "<u2" if is_little_endian else ">u2", entries)


def _palette_shares(scan: Any, frame: np.ndarray) -> np.ndarray:
    """Return the colours that a frame's values stand for."""
    from pydicom.pixels import apply_color_lut

    entries, first_value, _ = scan.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in scan:
        names = ("Red", "Green", "Blue", "Alpha")
        channels = [scan.get(f"{name}PaletteColorLookupTableData") for name in names]
        palette = np.stack([_read_table(scan, data, entries) for data in channels if data], axis=1)
    else:  # it is given in segments
        palette = apply_color_lut(first_value + np.arange(entries or 2**16), scan)
    white = 255 if palette.max() <= 255 else 65535  # words often hold 8-bit entries
    return (palette / white).take(frame.astype(np.int32) - first_value, axis=0, mode="clip")


def _colour_shares(scan: Any, frame: np.ndarray, photometric: str) -> np.ndarray:
    """Return a frame of three samples as RGB, over what its bits hold or over its own range."""
    levels = 2**scan.BitsStored
    if photometric.startswith(("YBR_FULL", "YBR_PARTIAL")):
        frame = _ybr_to_rgb(frame, levels, is_partial="PARTIAL" in photometric)
    elif photometric not in ("RGB", "YBR_ICT", "YBR_RCT"):  # JPEG 2000 itself undoes those two
        raise Unusable("unsupported")
    ends = _narrow_range(frame, levels) or (0, levels - 1)
    return _scale(frame, np.array(ends, np.float64))


def _ybr_to_rgb(frame: np.ndarray, levels: int, is_partial: bool) -> np.ndarray:
    """Convert YCbCr to RGB of the same depth. The partial kind has black at 16, white at 235."""
    from pydicom.pixels import convert_color_space

    if levels == 256 and not is_partial:
        return convert_color_space(frame.astype(np.uint8), "YBR_FULL", "RGB")
    ybr = frame - np.array([0, levels / 2, levels / 2])
    if is_partial:
        step = levels / 256
        ybr[..., 0] -= 16 * step
        ybr *= (levels - 1) / (np.array([219, 224, 224]) * step)
    return (ybr @ _YBR_TO_RGB).clip(0, levels - 1)
