"""Odd formats come out as they look, and a source's own marks draw a warning."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from ffcv_dsbias import write
from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images import encode, jpeg
from ffcv_dsbias.images.clean import clean
from ffcv_dsbias.store.manifest import Manifest

from support import jpeg_of, keys, picture, real, rows, segment


def pixels(data):
    data = data if isinstance(data, bytes) else real(f"formats/{data}").read_bytes()
    return np.asarray(clean(data, 10**8)[0].convert("RGB")).astype(int)


def test_every_ordinary_file_is_stored(tmp_path):
    pytest.importorskip("pydicom")
    folder = write("a", path=f"{real('formats')}/{{pillow,dicom}}", root=tmp_path, short_side=32)
    assert len(rows(folder)) == 33 and Manifest.load(folder).skips == {"unreadable": 1}
    assert "pillow/ultrahdr.jpg" not in keys(folder)  # it ends where its pixels should begin


@pytest.mark.parametrize(
    "name",
    [
        "hopper.Lab.tif",
        "hopper.avif",
        "hopper.gif",
        "hopper.webp",
        "hopper_rle8.bmp",
        "hopper_jpg.tif",
    ],
)
def test_one_portrait_looks_the_same_in_each_format(name):
    assert np.abs(pixels(f"pillow/{name}") - pixels("pillow/hopper.bmp")).mean() < 10


def test_adobes_inverted_cmyk_looks_like_its_rgb_twin():
    assert (
        np.abs(pixels("pillow/pil_sample_cmyk.jpg") - pixels("pillow/pil_sample_rgb.jpg")).mean()
        < 15
    )


def test_an_animation_gives_its_first_frame_and_bad_exif_is_ignored():
    first, file = Image.new("RGB", (4, 4), "red"), io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=[Image.new("RGB", (4, 4), "blue")])
    np.testing.assert_array_equal(pixels(file.getvalue()), first)
    odd = jpeg_of(picture(0), exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    np.testing.assert_array_equal(pixels(odd), pixels(jpeg_of(picture(0))))


def chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


@pytest.mark.parametrize(
    ("side", "extra", "reason"),
    [
        (60_000, b"", "too_large"),
        (1, chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(3 << 20))), "unreadable"),
        (1, b"\0\0\0\1\xff\xff\xff\xff", "unreadable"),
    ],
)
def test_a_png_that_lies_is_refused(side, extra, reason):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    with pytest.raises(Unusable, match=reason):
        pixels(b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", zlib.compress(b"\0\0")))


def odd_jpegs():
    random = np.random.default_rng(0)
    for seed in range(150):
        exif = Image.Exif()
        exif[0x0112] = int(random.integers(1, 9))
        steps = random.integers(1, random.choice([50, 600]), (2, 64)).tolist()
        options = [{"quality": int(random.integers(1, 101))}, {"qtables": steps}][seed % 2]
        extra = [{}, {"exif": exif}, {"progressive": True}, {"restart_marker_rows": 1}][seed % 4]
        image = picture(seed, *random.integers(1, 70, 2).tolist())
        image.convert(random.choice(["RGB", "RGB", "L", "CMYK"])).save(
            file := io.BytesIO(), "JPEG", subsampling=seed % 3, **options, **extra
        )
        data = bytearray(file.getvalue())
        if seed % 5 == 0:
            data[random.integers(len(data))] ^= 1 << int(random.integers(8))
        yield bytes(data)
    plain = jpeg_of(picture(0))
    stumps = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe", 0xFE: bytes(104) + b"DICM"}
    for marker, content in stumps.items():
        yield plain[:20] + segment(marker, content) + plain[20:]
    yield plain.replace(b"\xff\xc0", b"\xff\xc9")  # arithmetic coding


@pytest.mark.parametrize("photographs", [False, True])
def test_the_quick_way_to_open_a_jpeg_changes_nothing_that_is_stored(monkeypatch, photographs):
    """Or sources of plain JPEGs would bear a mark that the others lack."""
    if photographs:
        paths = [*sorted(real("photos").rglob("*.jp*g"))[::20], *real("formats").rglob("*.[jm]p?")]
    files = [path.read_bytes() for path in paths] if photographs else list(odd_jpegs())
    storages = encode.Storage(90, 40), encode.Storage("keep", 500), encode.Storage(90, 16, True)

    def outcomes():
        for number, data in enumerate(files):
            try:
                yield encode.prepare(data, storages[number // 4 % 3], 10**7)
            except Unusable as reason:
                yield str(reason)

    quick = list(outcomes())
    assert sum(jpeg.open_plain(data, 10**7) is not None for data in files) > len(files) / 3
    monkeypatch.setattr(jpeg, "open_plain", lambda *_: None)
    assert quick == list(outcomes())


@pytest.mark.parametrize(
    ("treat", "expected"),
    [
        (lambda image: image, []),
        (lambda image: ImageOps.contain(image, (64, 64)), ["resized"]),
        (lambda image: ImageOps.pad(image, (64, 64), color="white"), ["padded", "resized"]),
    ],
)
def test_a_source_that_was_padded_or_resized_has_that_caveat(tmp_path, notices, treat, expected):
    (tmp_path / "raw/a").mkdir(parents=True)
    for seed in range(24):
        treat(picture(seed)).save(tmp_path / f"raw/a/{seed}.png")
    caveats = Manifest.load(write("a", root=tmp_path)).origin["caveats"]
    assert list(caveats) == expected and all(words in notices.text for words in expected)


def test_a_placeholder_is_kept_once_and_reported(tmp_path):
    (tmp_path / "raw/a").mkdir(parents=True)
    for number in range(12):
        picture(min(number, 5)).save(tmp_path / f"raw/a/{number}.png")
    folder = write("a", root=tmp_path, n_val=2)
    (repeat,) = Manifest.load(folder).origin["top_repeats"]
    assert len(rows(folder)) == 6 and repeat["copies_skipped"] == 6 and int(repeat["key"][:-4]) >= 5
