"""The writer's own JPEG decoder, against libjpeg-turbo."""

import io
import itertools

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from ffcv_dsbias.images import jpeg, pixels, workload
from ffcv_dsbias.kernels.jpeg import lanes
from ffcv_dsbias.kernels.jpeg.codes import make_codes
from ffcv_dsbias.kernels.jpeg.decoder import decode
from ffcv_dsbias.kernels.jpeg.frame import TABLE_BYTES, read_frame
from ffcv_dsbias.loader.cpu.jpeg.cut import box_on_grid

from support import real

KINDS = ["grey", "4:4:4", "4:2:2", "4:2:0"]
GUARD = 0xA5


def picture(rng, width, height):
    """Return smooth colours with noise that grows towards the right."""
    coarse = rng.integers(0, 256, (height // 12 + 2, width // 12 + 2, 3), np.uint8)
    smooth = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
    noise = rng.normal(size=smooth.shape) * np.linspace(5, 40, width)[:, None]
    return Image.fromarray((smooth + noise).clip(0, 255).astype(np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    if kind == "grey":
        image.convert("L").save(file, "JPEG", **options)
    else:
        image.save(file, "JPEG", subsampling=kind, **options)
    return file.getvalue()


def theirs(data):
    """Return libjpeg's bytes, or None if it complains."""
    try:
        is_grey = simplejpeg.decode_jpeg_header(data)[2] == "Gray"
        return simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGBX").tobytes()
    except ValueError:
        return None


def ours(data):
    """Return our decoder's bytes, or None if it declines the file."""
    frame = read_frame(pixels.padded(data))
    channels = 1 if frame.channels == 1 else 4
    size = frame.width * frame.height * channels
    if size > 10**8:  # as a damaged header may say
        return None
    room = len(pixels.allocate(size))
    out = np.full(room + 256, GUARD, np.uint8)
    is_taken = decode(pixels.padded(data), (0, 0, frame.width, frame.height), channels, out[:room])
    assert (out[room:] == GUARD).all()
    return out[:size].tobytes() if is_taken else None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("interval", [0, 1, 7, 100])
def test_any_size_quality_and_table_gives_libjpegs_pixels(kind, interval):
    rng = np.random.default_rng(interval)
    for quality, optimize in itertools.product([30, 75, 95], [False, True]):
        image = picture(rng, *rng.integers(250, 400, 2))
        data = saved(
            image, kind, quality=quality, optimize=optimize, restart_marker_blocks=interval
        )
        assert ours(data) == theirs(data)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("interval", [0, 1, 7])
def test_a_box_has_the_pixels_of_the_whole_image(kind, interval):
    """The detail is at the top or at the bottom, so a row lies far from where it is expected."""
    rng = np.random.default_rng(interval)
    for turn in (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_270):
        image = picture(rng, *rng.integers(250, 300, 2)).transpose(turn)
        data = saved(image, kind, quality=95, restart_marker_blocks=interval)
        expected = simplejpeg.decode_jpeg(data)
        for _ in range(25):
            left, right = sorted(rng.choice([*range(0, 250, 8), image.width], 2, False).tolist())
            top, bottom = sorted(rng.choice([*range(0, 250, 7), image.height], 2, False).tolist())
            x, y, x_end, y_end = box = box_on_grid((left, top, right, bottom), *image.size)
            size = (x_end - x) * (y_end - y) * 3
            out = pixels.allocate(size)
            assert decode(pixels.padded(data), box, 3, out)
            rgb = out[:size].reshape(y_end - y, x_end - x, 3)
            np.testing.assert_array_equal(
                rgb[top - y : bottom - y, left - x : right - x], expected[top:bottom, left:right]
            )


def test_a_file_in_another_colour_model_is_declined():
    image = picture(np.random.default_rng(0), 300, 300)
    as_rgb = saved(image, "4:4:4", keep_rgb=True)
    with_usual_ids = as_rgb.replace(b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3")
    with_usual_ids = with_usual_ids.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0")
    assert as_rgb != with_usual_ids and theirs(as_rgb) == theirs(with_usual_ids)
    for data in (as_rgb, with_usual_ids, saved(image.convert("CMYK"), "4:4:4"), b"", b"\xff\xd8"):
        assert ours(data) is None


@pytest.mark.parametrize("kind", KINDS)
def test_narrow_and_short_images_are_right_or_declined(kind):
    rng = np.random.default_rng(0)
    taken = 0
    for side in range(1, 35):
        for size in ((side, 900), (900, side), (side, side)):
            data = saved(picture(rng, *size), kind, quality=95)
            decoded = ours(data)
            assert decoded in (None, theirs(data))
            taken += decoded is not None
    assert taken > 30


def test_real_photographs_are_taken_and_right():
    files = sorted(real("photos/imagenet").iterdir())[:100]
    for data in (file.read_bytes() for file in files):
        assert ours(data) == theirs(data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_taken_only_if_libjpeg_gives_the_same_without_complaint(kind):
    rng = np.random.default_rng(1)
    image = picture(rng, 150, 130)
    taken = refused = 0
    for trial in range(1200):
        data = bytearray(saved(image, kind, quality=85, restart_marker_blocks=trial % 3 * 11))
        at = int(rng.integers(2, [len(data), 700][trial % 2]))  # half are in the header
        damage = rng.choice(["bit", "byte", "cut", "insert", "zeros"], p=[0.4, 0.3, 0.1, 0.1, 0.1])
        if damage == "bit":
            data[at] ^= 1 << int(rng.integers(8))
        elif damage == "byte":
            data[at] = int(rng.choice([0, 0xFF, rng.integers(256)]))
        elif damage == "cut":
            del data[at : at + int(rng.integers(1, 40))]
        elif damage == "insert":
            data[at:at] = rng.bytes(int(rng.integers(1, 9)))
        else:
            data[at : at + 50] = bytes(50)
        decoded = ours(bytes(data))
        if decoded is not None:
            assert decoded == theirs(bytes(data)), (trial, damage, at)
        taken += decoded is not None
        refused += decoded is None
    assert min(taken, refused) > 150


def test_coefficients_that_overflow_libjpegs_arithmetic_are_declined():
    data = bytearray(saved(picture(np.random.default_rng(2), 300, 300), "grey", quality=100))
    assert ours(bytes(data)) is not None
    steps_at = data.index(b"\xff\xdb") + 5
    data[steps_at : steps_at + 64] = bytes([255]) * 64
    assert theirs(bytes(data)) is not None
    assert ours(bytes(data)) is None


def test_an_extra_marker_or_stray_bytes_before_the_end_are_declined():
    image = picture(np.random.default_rng(3), 300, 300)
    data = saved(image, "4:2:0", restart_marker_blocks=50)
    for extra in (b"\xff\xd7", b"\x12" * 20, b"\0"):
        assert ours(data[:-2] + extra + data[-2:]) is None
    assert ours(data + b"after the end") == theirs(data)


def test_the_writer_opens_every_kind_alike_with_the_kernel_and_without(monkeypatch):
    image = picture(np.random.default_rng(4), 320, 240)
    files = [saved(image, kind) for kind in KINDS]
    files += [saved(image, "4:2:0", progressive=True), saved(Image.new("RGB", (900, 900)), "4:2:0")]
    by_kernel = jpeg._decode_by_kernel
    taken = []
    monkeypatch.setattr(
        jpeg, "_decode_by_kernel", lambda *a: taken.append(by_kernel(*a)) or taken[-1]
    )
    monkeypatch.setattr(workload, "decoding_suits_numba", lambda *_: True)
    for data in files:
        assert jpeg.open_plain(data, 10**8).image.tobytes() == theirs(data)
    assert taken[:5] == [True, True, True, True, False]


@pytest.mark.parametrize("limit", ["_LONGEST_FOR_NUMBA", "_LARGEST_FOR_NUMBA"])
def test_a_file_that_could_exhaust_a_workers_memory_never_reaches_the_kernel(monkeypatch, limit):
    data = saved(picture(np.random.default_rng(5), 200, 200), "4:2:0")
    monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", 0)
    assert workload.decoding_suits_numba(data, 200 * 200)
    monkeypatch.setattr(workload, limit, 1000)
    assert not workload.decoding_suits_numba(data, 200 * 200)


def tables(*symbols_by_length):
    """Return a DC and an AC table for one component, each with these symbols of 1, 2... bits."""
    counts = bytes(map(len, symbols_by_length)).ljust(16, b"\0")
    table = (counts + b"".join(map(bytes, symbols_by_length))).ljust(TABLE_BYTES, b"\0")
    return make_codes(np.frombuffer(table * 2, np.uint8), np.zeros(1, np.int64))


def test_a_table_with_a_code_of_all_ones_is_refused():
    assert tables([0], [1])[1]
    assert not tables([0], [1, 2])[1]


def test_no_lane_writes_beyond_its_share_however_short_the_codes_are():
    """Zeros are symbols of one bit here, which is denser than the tokens have room for."""
    codes, _ = tables([0], [1])
    outcomes = set()
    for size in range(600, 2400, 3):
        clean = np.zeros(size + 128, np.uint8)
        clean[size - lanes.GAP : size] = 0xFF
        clean[0] = size % 2 * 0b10000000  # three bits first, so that the lanes never meet
        tokens, firsts = lanes.read_blocks(clean, np.array([0, size]), codes, size * 3, 1.0)
        assert (np.diff(firsts) > 0).all() and firsts.max(initial=0) <= len(tokens)
        outcomes.add(len(firsts) > 0)
    assert outcomes == {False, True}
