"""Each depth and photometric interpretation outside DICOM gives a known answer."""

import io
import struct
import sys

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from ffcv_dsbias import DsbError
from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images.clean import clean

tifffile = pytest.importorskip("tifffile")
RGB = np.random.default_rng(0).integers(0, 256, (32, 32, 3))
RGB[0, :2] = [[255] * 3, [0] * 3]
GREY = RGB[..., :1]
ALPHA = (RGB[::-1, :, 1:2] * 3 // 2).clip(max=255)  # of which a third is opaque
PREMULTIPLIED = (RGB * ALPHA / 255).round()
ON_WHITE = PREMULTIPLIED + 255 - ALPHA
# The samples, what tifffile is told of them, and what they look like.
MODELS = {
    "black is zero": (GREY, {"photometric": "minisblack"}, GREY),
    "white is zero": (255 - GREY, {"photometric": "miniswhite"}, GREY),
    "rgb": (RGB, {"photometric": "rgb"}, RGB),
    "alpha": (np.dstack([RGB, ALPHA]), {"photometric": "rgb", "extrasamples": [2]}, ON_WHITE),
    "premultiplied": (
        np.dstack([PREMULTIPLIED, ALPHA]),
        {"photometric": "rgb", "extrasamples": [1]},
        ON_WHITE,
    ),
    "cmyk": (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
}


def error(data, expected):
    return np.abs(np.asarray(clean(data, 10**8)[0].convert("RGB")).astype(int) - expected).max()


def tiff_of(samples, planes=False, **options):
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    elif planes:
        samples = np.moveaxis(samples, 2, 0)
        options["planarconfig"] = "separate"
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def plain_tiff(width, height, pixels, tags):
    """An uncompressed TIFF of one strip, with some tags of one or two short values each."""
    tags = {256: [width], 257: [height], 273: [8], 278: [height], 279: [len(pixels)]} | tags
    entries = [
        struct.pack("<HHI2H", tag, 3, len(values), *[*values, 0][:2])
        for tag, values in sorted(tags.items())
    ]
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("model", MODELS)
def test_a_tiff_looks_the_same_in_each_byte_order_and_layout(model, dtype, compression):
    samples, options, expected = MODELS[model]
    samples = (samples * (np.iinfo(dtype).max // 255)).astype(dtype)
    for order in "<>":
        for planes in (False, True):
            data = tiff_of(samples, planes, byteorder=order, compression=compression, **options)
            assert error(data, expected) <= 2, (order, planes)


@pytest.mark.parametrize("planes", [False, True])
@pytest.mark.parametrize(
    ("photometric", "samples"),
    [
        ("cielab", [[138, 81, 70], [255, 0, 0], [137, 0, 0]]),
        ("ycbcr", [[76, 85, 255], [255, 128, 128], [128, 128, 128]]),
    ],
)
def test_red_white_and_grey_in_lab_and_ycbcr(photometric, samples, planes):
    data = tiff_of(np.array([samples] * 2, "u1"), planes, photometric=photometric)
    assert error(data, [[255, 0, 0], [255] * 3, [128] * 3]) <= 6


def test_an_uncompressed_tiff_may_have_subsampled_colour():
    red_then_white = bytes([76] * 4 + [85, 255] + [255] * 4 + [128, 128])
    data = plain_tiff(4, 2, red_then_white, {258: [8], 262: [6], 277: [3], 530: [2, 2]})
    assert error(data, [[255, 0, 0]] * 2 + [[255] * 3] * 2) <= 1


def test_a_twelve_bit_tiff_is_scaled_by_twelve_bits():
    data = plain_tiff(4, 1, bytes.fromhex("000333 666fff"), {258: [12], 262: [1]})
    assert error(data, [[0], [51], [102], [255]]) == 0


@pytest.mark.parametrize("gain", [1, 257])
def test_a_tiffs_palette_may_have_eight_or_sixteen_bits(gain):
    palette = RGB.reshape(-1, 3)[:256]
    data = tiff_of(GREY.astype("u1"), colormap=(palette.T * gain).astype("u2"))
    assert error(data, palette[GREY[..., 0]]) == 0


def test_premultiplied_grey_is_put_on_white():
    samples = np.dstack([PREMULTIPLIED[..., :1], ALPHA]).astype("u1")
    data = tiff_of(samples, photometric="minisblack", extrasamples=[1])
    try:
        Image.open(io.BytesIO(data))
    except OSError:
        pytest.skip("this Pillow does not open it")
    assert error(data, ON_WHITE[..., :1]) <= 1


def test_a_signed_big_endian_tiff_keeps_its_byte_order_when_compressed():
    data = tiff_of((GREY * 128).astype("i2"), byteorder=">", compression="zlib")
    assert error(data, GREY * 128 / 257) <= 0.5


@pytest.mark.parametrize(
    "data",
    [
        tiff_of((GREY - 128).astype("i1")),
        tiff_of(RGB[..., :2].astype("u1"), True, photometric="minisblack", extrasamples=[2]),
        plain_tiff(4, 1, bytes(8), {258: [14], 262: [1]}),
    ],
    ids=["negative", "grey and alpha in planes", "14 bits"],
)
def test_a_tiff_that_would_come_out_wrong_is_unsupported(data):
    with pytest.raises(Unusable, match="unsupported"):
        clean(data, 10**8)


def jpeg_2000_of(samples, bits):
    openjpeg = pytest.importorskip("openjpeg")
    values = (samples / 255 * (2**bits - 1)).round().astype("u1" if bits <= 8 else "u2")
    data = openjpeg.encode(values.squeeze(), bits_stored=bits, use_mct=False)
    return data, values / (2**bits - 1) * 255


@pytest.mark.parametrize("bits", [1, 4, 8, 12, 16])
@pytest.mark.parametrize("samples", [GREY, RGB], ids=["grey", "colour"])
def test_jpeg_2000_has_white_at_every_depth(samples, bits):
    assert error(*jpeg_2000_of(samples, bits)) <= 1.5


def test_jpeg_2000_in_deep_colour_names_its_decoder(monkeypatch):
    data, _ = jpeg_2000_of(RGB, 12)
    monkeypatch.setitem(sys.modules, "openjpeg", None)
    with pytest.raises(DsbError, match=r"openjpeg.*\.\[dicom\]"):
        clean(data, 10**8)


@pytest.mark.parametrize("top", [15, 4095, 65535])
@pytest.mark.parametrize(("kind", "samples"), [(5, GREY), (6, RGB)], ids=["grey", "colour"])
def test_a_ppm_is_scaled_by_its_stated_white(kind, samples, top):
    values = (samples / 255 * top).round().astype("u1" if top < 256 else ">u2")
    assert error(b"P%d 32 32 %d\n" % (kind, top) + values.tobytes(), values / top * 255) <= 1


def test_a_ycck_jpeg_gives_its_colours():
    inverted_inks = np.dstack([RGB, np.full_like(GREY, 255)]).astype("u1")
    data = simplejpeg.encode_jpeg(inverted_inks, 100, "CMYK", "444")
    assert simplejpeg.decode_jpeg_header(data)[2] == "YCCK"
    assert error(data, RGB) <= 5
