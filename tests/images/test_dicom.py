"""DICOM files come out as a viewer shows them, whatever their depth, layout and compression."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError
from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images.clean import clean

from support import jpeg_of, picture, real

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RAMP = [0, 51, 102, 255]
COLOURS = np.array([[[255, 0, 0], [255, 0, 0], [20, 200, 90], [20, 200, 90]]])


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def scan_of(values, dtype="u2", bits=None, photometric="MONOCHROME2", **tags):
    frame = np.atleast_2d(np.array(values, dtype))
    scan = item(
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID="1.2.3",
        Rows=frame.shape[0],
        Columns=frame.shape[1],
        SamplesPerPixel=3 if frame.ndim == 3 else 1,
        PlanarConfiguration=0,
        PhotometricInterpretation=photometric,
        BitsAllocated=8 * frame.itemsize,
    )
    if frame.dtype.kind == "f":
        name = "FloatPixelData" if frame.itemsize == 4 else "DoubleFloatPixelData"
        setattr(scan, name, frame.tobytes())
    else:
        scan.BitsStored = bits or scan.BitsAllocated
        scan.PixelRepresentation = int(frame.dtype.kind == "i")
        scan.PixelData = frame.tobytes()
    scan.update(tags)
    scan.file_meta = pydicom.dataset.FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return scan


def bytes_of(scan):
    scan.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def shown(source):
    data = source if isinstance(source, bytes) else bytes_of(source)
    return np.asarray(clean(data, 10**8)[0].convert("RGB")).astype(int)


def greys(source):
    return shown(source)[0, :, 0].tolist()


def bundled(name):
    return (Path(pydicom.__file__).parent / f"data/test_files/{name}.dcm").read_bytes()


def window(centre, width, **more):
    return {"WindowCenter": centre, "WindowWidth": width, **more}


def rescale(slope, intercept):
    return {"RescaleSlope": slope, "RescaleIntercept": intercept}


def lut(entries, first, bits):
    table = item(LUTData=np.array(entries, "<u2").tobytes())
    table.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    table["LUTData"].VR = "OW"
    return [table]


@pytest.mark.parametrize(
    ("values", "dtype", "bits", "tags", "expected"),
    [
        ([0, 1000, 1638, 3000, 4095], "u2", 12, {}, [0, 62, 102, 187, 255]),
        ([0, 2048], "u2", 12, {}, [0, 128]),  # half of the range is enough
        ([0, 2047], "u2", 12, {}, [0, 255]),
        ([10, 20], "u1", 8, {}, [10, 20]),
        ([2048, 2048], "u2", 12, {}, [128, 128]),
        ([100, 300, 500, 1100], "u2", 16, {}, RAMP),
        ([-500, -300, -100, 500], "i2", 16, {}, RAMP),
        ([0, 200_000, 400_000, 1_000_000], "u4", 32, {}, RAMP),
        ([-(2**31), 2**30, 2**31 - 1], "i4", 32, {}, [0, 191, 255]),
        ([0, 0.002, 0.004, 0.01, np.nan, np.inf], "f4", None, {}, [*RAMP, 0, 255]),
        ([-1, 0, 1, 4, -9], "f8", None, {"DoubleFloatPixelPaddingValue": -9.0}, [*RAMP, 0]),
        ([0, 0.2, 0.4, 1, 2], "f4", None, window(0.5, 1), [*RAMP, 255]),
        ([0, 13107, 26214, 65535], "u2", 16, rescale(1e-6, 0), RAMP),
        ([0, 200, 400, 1000], "u2", 16, rescale(None, None) | window(None, None), RAMP),
        ([1000, 800, 600, 0], "u2", 16, rescale(-1, 1000) | window(500, 1001), RAMP),
        ([0, 200, 400, 1000, 5000], "i4", 32, window([500, 9], [1001, 9]), [*RAMP, 255]),
        ([-32768, 0, 200, 400, 1000], "i2", 16, {"PixelPaddingValue": -32768}, [0, *RAMP]),
        (
            [0, 9, 100, 300, 500, 1100],
            "u2",
            16,
            {"PixelPaddingValue": 9, "PixelPaddingRangeLimit": 0},
            [0, 0, *RAMP],
        ),
        ([0, 304, 508, 4000], "u2", 12, {"VOILUTSequence": lut(np.r_[:1024] // 4, 100, 8)}, RAMP),
        ([0, 1, 2, 3], "u1", 8, {"ModalityLUTSequence": lut([0, 200, 400, 1000], 0, 16)}, RAMP),
    ],
)
def test_grey_values_are_shown_over_the_right_range(values, dtype, bits, tags, expected):
    assert greys(scan_of(values, dtype, bits, **tags)) == expected
    inverted = scan_of(values, dtype, bits, "MONOCHROME1", **tags)
    assert greys(inverted) == [255 - level for level in expected]


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_window_gives_what_pydicom_gives(function):
    tags = rescale(2, -1024) | window(40, 350, VOILUTFunction=function)
    values = np.arange(4096)
    scan = scan_of(values, "u2", 12, **tags)
    oracle = pydicom.pixels.apply_windowing(pydicom.pixels.apply_rescale(values, scan), scan)
    expected = (oracle - oracle.min()) / np.ptp(oracle) * 255
    assert np.abs(greys(scan) - expected).max() < 0.501


def test_the_first_frames_functional_groups_come_before_the_shared_ones():
    def group(centre):
        return item(FrameVOILUTSequence=[item(**window(centre, 1001))])

    shared = group(9000)
    shared.PixelValueTransformationSequence = [item(**rescale(2, -1000))]
    scan = scan_of([500, 600, 700, 1000, 3000], SharedFunctionalGroupsSequence=[shared])
    assert greys(scan) == [0] * 5
    scan.PerFrameFunctionalGroupsSequence = [group(500), group(-9000)]
    assert greys(scan) == [*RAMP, 255]


@pytest.mark.parametrize(
    ("photometric", "shape", "expected"),
    [
        ("MONOCHROME2", "IDENTITY", [0, 255]),
        ("MONOCHROME2", "INVERSE", [255, 0]),
        ("MONOCHROME1", "INVERSE", [255, 0]),
    ],
)
def test_an_image_is_inverted_at_most_once(photometric, shape, expected):
    assert greys(scan_of([0, 255], "u1", 8, photometric, PresentationLUTShape=shape)) == expected


def test_a_real_monochrome1_chest_film_has_a_spine_brighter_than_its_lungs():
    image, _ = clean(real("formats/dicom/RG1_J2KI.dcm").read_bytes(), 10**8)
    film = np.asarray(image.resize((10, 10)))
    assert film[6, 5] > film[4, 2] + 50


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422"])
def test_each_colour_model_gives_the_same_colours(photometric, bits):
    top = 2**bits - 1
    values = COLOURS / 255 * top
    if photometric != "RGB":  # by ITU-R BT.601
        red, green, blue = np.moveaxis(COLOURS / 255, 2, 0)
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        ybr = np.dstack([luma, (blue - luma) / 1.772, (red - luma) / 1.402])
        values = ybr * top + np.array([0, 128, 128]) * 2 ** (bits - 8)
        if "PARTIAL" in photometric:
            values = (ybr * [219, 224, 224] + [16, 128, 128]) * 2 ** (bits - 8)
    values = values.round().clip(0, top).astype("u1" if bits == 8 else "u2")
    scan = scan_of(values, values.dtype, bits, photometric)
    if photometric.endswith("422"):
        scan.PixelData = values[0, ::2][:, [0, 0, 1, 2]].tobytes()
    elif bits == 12:
        scan.PlanarConfiguration = 1
        scan.PixelData = np.moveaxis(values, 2, 0).tobytes()
    assert np.abs(shown(scan) - COLOURS).max() <= 1


def test_twelve_bit_colour_that_claims_sixteen_is_stretched():
    np.testing.assert_array_equal(shown(scan_of(COLOURS * 16, "u2", 16, "RGB")), COLOURS)


@pytest.mark.parametrize(
    ("dtype", "bits", "gain", "syntax"),
    [
        ("u1", 8, 1, uid.ExplicitVRLittleEndian),
        ("<u2", 8, 1, uid.ExplicitVRLittleEndian),
        ("<u2", 16, 256, uid.ImplicitVRLittleEndian),
        (">u2", 16, 256, uid.ExplicitVRBigEndian),
    ],
)
def test_a_palette_is_read_at_each_depth(dtype, bits, gain, syntax):
    palette = np.random.default_rng(0).integers(0, 256, (600, 3))
    order = "<" if syntax.is_little_endian else ">"
    scan = scan_of([0, 10, 400, 900], f"{order}u2", 16, "PALETTE COLOR")
    scan.file_meta.TransferSyntaxUID = syntax
    for name, channel in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        scan.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [600, 10, bits])
        setattr(
            scan, f"{name}PaletteColorLookupTableData", (channel * gain).astype(dtype).tobytes()
        )
    assert np.abs(shown(scan)[0] - palette[[0, 0, 390, 599]]).max() <= 1


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("MR_small_RLE", "MR_small"),
        ("MR_small_jp2klossless", "MR_small"),
        ("MR_small_jpeg_ls_lossless", "MR_small"),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle"),  # lossless JPEG
        ("SC_rgb_rle_32bit_2frame", "SC_rgb_rle"),
    ],
)
def test_a_lossless_compression_gives_its_twins_pixels(name, twin):
    np.testing.assert_array_equal(shown(bundled(name)), shown(bundled(twin)))


def compressed(stream, syntax, frame, photometric):
    scan = scan_of(frame, frame.dtype, None, photometric)
    scan.file_meta.TransferSyntaxUID = syntax
    scan.PixelData = pydicom.encaps.encapsulate([stream])
    scan["PixelData"].VR = "OB"
    return scan


def test_jpeg_2000_in_deep_colour_decodes():
    frame = np.asarray(picture(0, 40, 40))
    scan = scan_of(frame.astype("u2") * 257, "u2", 16, "RGB")
    scan.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
    np.testing.assert_array_equal(shown(scan), frame)


def test_baseline_jpeg_is_decoded_by_pillow_whatever_else_is_installed():
    grey = picture(0).convert("L")
    stream = jpeg_of(grey)
    scan = compressed(stream, uid.JPEGBaseline8Bit, np.asarray(grey), "MONOCHROME2")
    np.testing.assert_array_equal(shown(scan)[..., 0], Image.open(io.BytesIO(stream)))


@pytest.mark.parametrize("marker", [b"", b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\1"])
def test_a_colour_jpeg_is_converted_once_with_or_without_adobes_marker(marker):
    plain = jpeg_of(picture(0))
    stream = plain[:2] + marker + plain[20:]
    scan = compressed(stream, uid.JPEGBaseline8Bit, np.asarray(picture(0)), "YBR_FULL_422")
    assert np.abs(shown(scan) - np.asarray(Image.open(io.BytesIO(plain)))).max() <= 1


def test_zeros_in_compressed_pixels_are_refused():
    image = picture(0, 128, 128)
    scan = compressed(jpeg_of(image), uid.JPEGBaseline8Bit, np.asarray(image), "YBR_FULL_422")
    data = bytes_of(scan)
    with pytest.raises(Unusable, match="damaged"):
        shown(data[:-1000] + bytes(512) + data[-488:])
    with pytest.raises(Unusable, match="unreadable"):
        shown(data[:-1000] + bytes(1000))


def test_a_missing_decoder_stops_the_write_and_is_named(monkeypatch):
    decoder = pydicom.pixels.get_decoder(uid.JPEGLosslessSV1)
    monkeypatch.setattr(type(decoder), "available_plugins", ("gdcm",))
    with pytest.raises(DsbError, match=r"JPEG Lossless.*pylibjpeg-libjpeg.*\.\[dicom\]"):
        shown(bundled("SC_rgb_jpeg_gdcm"))


def test_dicom_without_its_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom.pixels", None)
    with pytest.raises(DsbError, match=r"\.\[dicom\]"):
        clean(bytes(128) + b"DICM", 100)


@pytest.mark.parametrize("name", ["MR_small", "MR_small_implicit", "MR_small_bigendian"])
def test_a_file_may_lack_its_preamble_and_its_file_meta(name):
    data = bundled(name)
    after_meta = 144 + int.from_bytes(data[140:144], "little")
    for start in (128, 132, after_meta):
        np.testing.assert_array_equal(shown(data[start:]), shown(data))


def test_a_report_and_a_video_are_unsupported():
    video = compressed(bytes(8), uid.MPEG4HP41, np.zeros((2, 2, 3), "u1"), "YBR_PARTIAL_420")
    for source in (bundled("reportsi"), video):
        with pytest.raises(Unusable, match="unsupported"):
            shown(source)
