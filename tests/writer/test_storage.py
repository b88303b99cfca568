import hashlib
import io
import zlib

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.store.reader import BetonFile

from support import bicubic, decoded, jpeg_of, keys, picture, real, rows, segment, stored


@pytest.fixture
def store(tmp_path):
    """Writes one file's bytes as a source."""

    def store(data, **options):
        (tmp_path / "raw/a").mkdir(parents=True, exist_ok=True)
        (tmp_path / "raw/a/image.jpg").write_bytes(data)
        return write("a", root=tmp_path, n_val=0, overwrite=True, **options)

    return store


def stored_bytes(folder):
    return BetonFile(folder / "train.beton").read_verified(0)


def png_of(image, tmp_path):
    image.save(tmp_path / "made.png")
    return (tmp_path / "made.png").read_bytes()


@pytest.mark.parametrize(
    ("size", "expected"), [((800, 600), (666, 500)), ((501, 1000), (500, 998)), ((30, 700),) * 2]
)
def test_the_shorter_side_is_cut_to_500_by_bicubic_and_never_enlarged(store, size, expected):
    original = jpeg_of(picture(0, *size))
    (image,) = stored(store(original, quality="raw"))
    np.testing.assert_array_equal(image, bicubic(Image.fromarray(decoded(original)), *expected))


@pytest.mark.parametrize("quality", [1, 75, 100])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_image_gets_the_same_encoding_and_no_metadata(store, quality, mode):
    original = jpeg_of(picture(0).convert(mode), subsampling=0, comment="secret", xmp=b"secret")
    expected = jpeg_of(
        Image.fromarray(decoded(original)), quality=quality, subsampling=2, restart_marker_blocks=1
    )
    assert stored_bytes(store(original, quality=quality)) == expected


def test_keep_keeps_the_compressed_bytes_without_metadata(store):
    original = jpeg_of(picture(0), quality=63, progressive=True, comment="secret", xmp=b"secret")
    expected = jpeg_of(picture(0), quality=63, progressive=True)
    assert stored_bytes(store(original, quality="keep")) == expected


def test_keep_drops_thumbnails_later_frames_and_notes_among_the_scans(store):
    bare = jpeg_of(picture(0), progressive=True, restart_marker_rows=1)
    last_scan, frames = bare.rindex(b"\xff\xda"), io.BytesIO()
    for original in (
        bare + b"secret",
        bare[:last_scan] + segment(0xFE, b"secret") + bare[last_scan:],
        bare[:2] + segment(0xE0, bare[6:18] + b"\2\1secret") + bare[20:],
        bare[:20] + segment(0xE0, b"JFXX\0\x10secret") + bare[20:],
    ):
        assert stored_bytes(store(original, quality="keep")) == bare
    picture(0).save(frames, "MPO", save_all=True, append_images=[picture(1)], quality=63)
    assert stored_bytes(store(frames.getvalue(), quality="keep")) == jpeg_of(picture(0), quality=63)


def test_what_keep_cannot_keep_is_stored_losslessly(store, tmp_path):
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    for data in (
        png_of(picture(0), tmp_path),
        jpeg_of(picture(0).convert("CMYK")),
        jpeg_of(picture(0), exif=upside_down),
        jpeg_of(picture(0, 600, 600)),
    ):
        assert stored_bytes(store(data, quality="keep")) == stored_bytes(store(data, quality="raw"))


def test_the_samples_table_describes_the_original(store):
    original = jpeg_of(picture(0, 900, 600), quality=37)
    folder = store(original)
    (row,) = rows(folder)
    assert len(row.pop("phash")) == 32
    assert [row] == [
        {
            "split": "train",
            "index": 0,
            "key": "image.jpg",
            "sha256": hashlib.sha256(original).hexdigest(),
            "width": 900,
            "height": 600,
            "format": "JPEG",
            "bytes": len(original),
            "jpeg_quality": 37,
            "group": None,
            "crc": zlib.crc32(stored_bytes(folder)),
        }
    ]


def test_sixteen_bits_are_scaled_and_transparency_is_white(store, tmp_path):
    deep = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    clear = Image.fromarray(np.array([[[9, 9, 9, 255], [0, 0, 0, 155], [9, 9, 9, 0]]], np.uint8))
    for image, expected in ((deep, [0, 100, 255]), (clear, [9, 100, 255])):
        (result,) = stored(store(png_of(image, tmp_path), quality="raw"))
        assert np.asarray(result)[0].T.tolist() == [expected] * 3


def test_an_image_with_too_many_pixels_is_refused(store):
    for limit in ("max_pixels", "max_bytes"):
        with pytest.raises(DsbError, match=r"1 too_large.*--max-pixels"):
            store(jpeg_of(picture(0)), **{limit: 100})


def test_one_scene_in_four_orientations_comes_out_upright(tmp_path):
    folder = write("a", path=real("formats/exif"), root=tmp_path, n_val=0, short_side=64)
    first, *others = (np.asarray(image, float) for image in stored(folder))
    assert len(others) == 3
    assert all(np.abs(image - first).mean() < 4 for image in others)


def test_every_valid_png_is_stored_or_is_a_duplicate(tmp_path):
    suite = real("formats/pngsuite")
    folder = write("a", path=suite, root=tmp_path, n_val=0)
    assert len(keys(folder)) == len({path.read_bytes() for path in suite.glob("*.png")})


def test_what_has_no_decoder_or_no_agreed_scale_is_counted_as_unsupported(tmp_path):
    (folder := tmp_path / "raw/a").mkdir(parents=True)
    (folder / "clip.jpg").write_bytes(b"\0\0\0\x18ftypisom" + bytes(99))
    (folder / "new.jxl").write_bytes(b"\xff\x0a" + bytes(99))
    for name, value in (("deep", 70_000), ("signed", -5)):
        Image.fromarray(np.full((4, 4), value, np.int32)).save(folder / f"{name}.tif")
    with pytest.raises(DsbError, match=r"4 unsupported.*Convert"):
        write("a", root=tmp_path)
