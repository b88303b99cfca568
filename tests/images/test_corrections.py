"""What a file's numbers do not show is applied, for each image alone, and counted."""

import io
import json
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from ffcv_dsbias import train, write
from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images.clean import clean
from ffcv_dsbias.store.caveats import Correction
from ffcv_dsbias.store.source import open_sources, settings_mismatch

from support import dsb, jpeg_of, keys, picture, put, real, stored, write_small

PICTURE = picture(0, 48, 40)
PIXELS = np.asarray(PICTURE)


def linear_profile():
    """sRGB's primaries with no gamma."""

    def xyz(*values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    curve = b"curv" + bytes(8)
    tags = {b"wtpt": xyz(0.9642, 1, 0.8249), b"rTRC": curve, b"gTRC": curve, b"bTRC": curve}
    tags[b"rXYZ"] = xyz(0.4361, 0.2225, 0.0139)
    tags[b"gXYZ"] = xyz(0.3851, 0.7169, 0.0971)
    tags[b"bXYZ"] = xyz(0.1431, 0.0606, 0.7141)
    table, body = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += name + struct.pack(">2I", 132 + 12 * len(tags) + len(body), len(content))
        body += content
    head = struct.pack(">3I", 128 + len(table + body), 0, 2 << 24) + b"mntrRGB XYZ "
    return (head.ljust(36, b"\0") + b"acsp").ljust(128, b"\0") + table + body


def by_the_srgb_formula(linear):
    share = linear / 255
    return 255 * np.where(share <= 0.0031308, 12.92 * share, 1.055 * share ** (1 / 2.4) - 0.055)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff_of(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def cleaned(data, **options):
    image, original = clean(data, 10**8, **options)
    return np.asarray(image.convert("L" if image.mode == "L" else "RGB")), original.corrections


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_a_colour_profile_is_converted_to_srgb(kind):
    data = saved(PICTURE, kind, icc_profile=linear_profile())
    numbers, untouched = cleaned(data, as_encoded=True)
    pixels, corrections = cleaned(data)
    assert np.abs(pixels - by_the_srgb_formula(numbers)).mean() < 1
    assert (corrections, untouched) == (Correction.PROFILE, 0)


def test_a_profile_of_srgb_changes_nothing_and_a_bad_one_is_counted():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile, expected in ((srgb, 0), (srgb[:200], Correction.BAD_PROFILE)):
        pixels, corrections = cleaned(saved(PICTURE, "PNG", icc_profile=profile))
        assert np.array_equal(pixels, PIXELS) and corrections == expected


def test_a_hot_pixel_does_not_darken_a_twelve_bit_image():
    expected = PIXELS[..., 0].copy()
    values = (expected * (4095 / 255)).round().astype(np.uint16)
    values[0, 0], expected[0, 0] = 65_535, 255
    assert np.array_equal(cleaned(saved(Image.fromarray(values), "PNG"))[0], expected)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("form", ["png", "tiff", "colour", "big-endian colour", "deflated colour"])
def test_fewer_bits_in_a_sixteen_bit_file_give_the_same_picture(form, bits):
    expected = PIXELS if "colour" in form else PIXELS[..., 0]
    values = (expected * ((2**bits - 1) / 255)).round().astype(np.uint16)
    order = ">" if "big" in form else "<"
    data = tiff_of(values, byteorder=order, compression="zlib" if "deflated" in form else None)
    pixels, corrections = cleaned(saved(Image.fromarray(values), "PNG") if form == "png" else data)
    assert np.array_equal(pixels, expected)
    assert corrections == (Correction.STRETCHED if bits < 16 else 0)


def test_a_file_that_states_its_depth_is_scaled_by_that():
    pixels, corrections = cleaned(b"P5 1 1 4095\n" + (900).to_bytes(2))
    assert (pixels.item(), corrections) == (56, 0)


def test_an_infrared_band_is_dropped_and_real_transparency_is_blended():
    def with_fourth(band):
        return tiff_of(np.dstack([PIXELS, band]), photometric="rgb", extrasamples=["unassalpha"])

    pixels, corrections = cleaned(with_fourth(PIXELS[..., 1] // 2 + 60))
    assert np.array_equal(pixels, PIXELS) and corrections == Correction.BAND
    cut_out = np.where(PIXELS[..., 0] > 128, 255, 0).astype(np.uint8)
    pixels, corrections = cleaned(with_fourth(cut_out))
    assert np.array_equal(pixels, np.where(cut_out[..., None], PIXELS, 255)) and not corrections


@pytest.mark.parametrize("bands", [3, 13])
def test_a_valid_tiff_of_many_bands_is_not_called_damaged(bands):
    values = np.stack([PIXELS[..., 0]] * bands)
    with pytest.raises(Unusable, match="unsupported"):
        cleaned(tiff_of(values, photometric="minisblack", planarconfig="separate"))


def test_a_webp_that_ends_in_zeros_is_damaged_and_a_flat_one_is_not():
    data = saved(picture(0, 200, 200), "WEBP")
    with pytest.raises(Unusable, match="damaged"):
        cleaned(data[: len(data) // 2].ljust(len(data), b"\0"))
    for lossless in (False, True):
        flat = saved(Image.new("RGB", (2000, 2000)), "WEBP", lossless=lossless, method=0)
        assert not cleaned(flat)[0].any()


def test_a_pil_images_orientation_and_profile_count_as_its_files_do(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    data = saved(PICTURE, "PNG", exif=exif, icc_profile=linear_profile())
    images = [Image.open(io.BytesIO(data)).convert("RGB")]
    folder, _ = write_small(images, tmp_path, n_val=0, quality="raw")
    assert np.array_equal(stored(folder)[0], cleaned(data)[0])
    assert stored(folder)[0].size == (40, 48)


def test_each_image_is_counted_and_a_runs_report_repeats_it(own_root, tiny, tmp_path, no_plots):
    files = {f"{seed}.jpg": jpeg_of(picture(seed)) for seed in range(24)}
    files["deep.png"] = saved(Image.fromarray(PIXELS[..., 0] * np.uint16(16)), "PNG")
    files["blank.jpg"] = jpeg_of(Image.new("L", (30, 30), 90))
    _, manifest = write_small(put(tmp_path / "data", files), own_root)
    assert manifest.origin["caveats"] == {"blank": 1, "stretched": 1}
    train("small_cpu.yaml", tiny | {"data.root": own_root, "data.sources": "a,x"})
    assert not dsb("report", tiny["run.dir"], "--no-images")
    page = (tiny["run.dir"] / "report.html").read_text()
    assert "1 of the images of x use only a part of their 16 bits" in page


def test_like_gives_the_bytes_of_a_source_from_before_the_corrections(tmp_path):
    files = {f"{n}.png": saved(picture(n), "PNG", icc_profile=linear_profile()) for n in range(4)}
    data = put(tmp_path / "data", files)
    old, _ = write_small(data, tmp_path, "old", as_encoded=True)
    manifest = json.loads((old / "manifest.json").read_text())
    del manifest["settings"]["as_encoded"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    new, _ = write_small(data, tmp_path, "new")
    assert keys(old) == keys(new) and stored(old) != stored(new)
    assert "in new and not in old" in settings_mismatch(open_sources(tmp_path, ["old", "new"]))
    for template in (old, new):
        again = write("again", like=template, path=data, root=tmp_path, workers=1, overwrite=True)
        assert (again / "train.beton").read_bytes() == (template / "train.beton").read_bytes()


def test_real_films_are_not_called_blank(tmp_path):
    _, manifest = write_small(real("xray/nih"), tmp_path, n=5, short_side=32)
    assert manifest.origin["caveats"] == {}
