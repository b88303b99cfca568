"""A file in which bytes were zeroed is skipped, and a sound file with runs of zeros is not."""

import io

import pytest
from PIL import Image

from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images import damage, jpeg
from ffcv_dsbias.images.clean import clean

from support import jpeg_of, picture, real, segment

KINDS = {
    "jpeg": ("RGB", "JPEG", {}),
    "optimised": ("RGB", "JPEG", {"optimize": True, "quality": 95}),
    "progressive": ("RGB", "JPEG", {"progressive": True, "quality": 95}),
    "restarts": ("RGB", "JPEG", {"restart_marker_rows": 1}),
    "cmyk": ("CMYK", "JPEG", {}),
    "png": ("RGB", "PNG", {}),
    "stored png": ("RGB", "PNG", {"compress_level": 0}),
    "deflate": ("RGB", "TIFF", {"compression": "tiff_adobe_deflate"}),
    "jpeg 2000": ("RGB", "JPEG2000", {}),
    "avif": ("RGB", "AVIF", {"speed": 10}),
}


def file_of(image, kind):
    mode, format_, options = KINDS[kind]
    image.convert(mode).save(file := io.BytesIO(), format_, **options)
    return file.getvalue()


def zeroed(data, start, count):
    return data[:start] + bytes(count) + data[start + count :]


def outcome(data):
    try:
        return clean(data, 10**8)[0].convert("RGB").tobytes()
    except Unusable as reason:
        return str(reason)


def half_flat():
    """A picture above a black area, which optimised tables code as zeros."""
    image = Image.new("RGB", (512, 768))
    image.paste(picture(0, 64, 64))
    return image


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("jpeg 2000", "avif")])
def test_a_hole_is_damage(kind):
    data = file_of(picture(0, 160, 160), kind)
    assert outcome(zeroed(data, len(data) // 2, 512)) == "damaged"


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "deflate"])
def test_a_tail_of_zeros_is_damage(kind):
    data = file_of(picture(0, 160, 160), kind)
    assert outcome(zeroed(data, len(data) - 600, 600)) == "damaged"


def test_a_hole_that_draws_no_warning_from_the_decoder_is_damage():
    data = jpeg_of(picture(0, 160, 160), quality=90)
    holed = [zeroed(data, 1000, count) for count in range(256, 1500, 5)]
    silent = [file for file in holed if not jpeg.strict_complaint(file)]
    assert silent and {outcome(file) for file in silent} == {"damaged"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_flat_picture_and_zeros_after_a_files_end_are_not_damage(kind):
    data = file_of(half_flat(), kind)
    expected = Image.open(io.BytesIO(data)).convert("RGB").tobytes()
    assert outcome(data) == expected
    assert not damage.is_damaged(data + bytes(4096))


@pytest.mark.parametrize("optimize", [False, True])
def test_a_sound_jpeg_with_harmless_faults_is_kept(optimize):
    data = jpeg_of(half_flat(), optimize=optimize)
    assert (jpeg.HOLE in data) == optimize
    for odd in (
        data[:-2] + bytes(1000) + data[-2:],  # padding after the scan
        data[:-2] + b"stray bytes" + data[-2:],
        data[:11] + b"\7" + data[12:],  # an unknown version of JFIF
        data[:20] + segment(0xFE, bytes(1000)) + b"\0\0" + data[20:],
    ):
        assert outcome(odd) == outcome(data)


def test_no_real_image_is_called_damaged():
    paths = [path for path in real("formats").parent.rglob("*") if path.is_file()]
    assert [path for path in paths if damage.is_damaged(path.read_bytes())] == []
