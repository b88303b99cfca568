"""A worker stores the same bytes before it has turned to Numba's kernels and after."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias.common.errors import Unusable
from ffcv_dsbias.images import pixels, png, workers, workload
from ffcv_dsbias.images.encode import Storage, prepare
from ffcv_dsbias.kernels import native

from support import bicubic, fill_folder, jpeg_of, picture, write_small


@pytest.fixture
def with_numba(monkeypatch):
    monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", 0)


def chunk(kind, content=b""):
    body = kind + content
    return len(content).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)


def noise_rows(seed, width, height, bits=8, levels=256):
    """Filtered rows, each with any of the five filters. Few levels make Paeth's ties common."""
    random = np.random.default_rng(seed)
    rows = random.integers(0, levels, (height, 1 + width * bits // 8), np.uint8)
    rows[:, 0] = random.integers(0, 5, height)
    return rows.tobytes()


def grey_png(stream, width=20, height=20, bits=8, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0))
    content = chunk(b"IDAT", stream[:9]) + chunk(b"IDAT", stream[9:])
    return b"\x89PNG\r\n\x1a\n" + header + before + content + after + chunk(b"IEND")


def both_ways(monkeypatch, data, storage):
    monkeypatch.setattr(workload, "_SMALLEST_JPEG", 0)
    outcomes = []
    for threshold in (float("inf"), 0):
        monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", threshold)
        try:
            outcomes.append(prepare(data, storage, 10**8))
        except Unusable as reason:
            outcomes.append(str(reason))
    return outcomes


def test_numba_is_used_only_once_there_have_been_enough_pixels(monkeypatch):
    monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", 2 * 40 * 50)
    image = Image.new("L", (40, 50))
    assert [workload.suits_numba(image) for _ in range(4)] == [False, False, True, True]


@pytest.mark.parametrize(("files", "expected"), [(100, True), (2, False)])
def test_numba_is_used_at_once_and_for_good_if_enough_pixels_are_foreseen(
    monkeypatch, files, expected
):
    monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", 10 * 40 * 50)
    image = Image.new("L", (40, 50))
    for foreseen in (files, 0):
        workload.begin_file(foreseen)
        assert workload.suits_numba(image) == expected


def test_a_buffer_has_the_room_that_kernels_need():
    assert len(pixels.allocate(10)) == 10 + native.SLACK


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_bytes_do_not_depend_on_which_resize_a_worker_has_come_to(
    monkeypatch, mode, orientation
):
    exif = Image.Exif()
    exif[274] = orientation
    for seed in range(12):
        data = jpeg_of(picture(seed, 40 + 30 * seed).convert(mode), exif=exif)
        storage = Storage("raw", 37, grey_square=seed % 3 == 0)
        by_pillow, by_numba = both_ways(monkeypatch, data, storage)
        assert by_pillow == by_numba and min(by_numba[0].width, by_numba[0].height) == 37


def test_an_image_that_was_changed_is_not_resized_from_its_old_pixels(with_numba):
    flat = pixels.allocate(400)
    flat[:] = 7
    image = pixels.as_image(flat, "L", (20, 20))
    image.paste(200, (0, 0, 10, 20))
    assert pixels.resize(image, 8, 8).tobytes() == bicubic(image, 8, 8).tobytes()


@pytest.mark.parametrize("bits", [8, 16])
def test_grey_pngs_of_any_shape_and_filters_decode_as_in_pillow(with_numba, bits):
    shapes = np.random.default_rng(0).integers(1, 70, (60, 2)).tolist()
    for seed, (width, height) in enumerate([(1, 1), (1, 33), (33, 1), (16, 16), *shapes]):
        rows = noise_rows(seed, width, height, bits, levels=256 if seed % 2 else 3)
        data = grey_png(zlib.compress(rows), width, height, bits)
        opened = Image.open(io.BytesIO(data))
        ours = png.load(opened, data)
        assert ours is not opened
        assert (ours.mode, ours.tobytes()) == (opened.mode, opened.tobytes())


def test_odd_and_broken_pngs_meet_the_same_fate_with_numba(monkeypatch):
    rows = noise_rows(0, 20, 20)
    stream = zlib.compress(rows)
    exif = Image.Exif()
    exif[274] = 6
    turned = chunk(b"eXIf", exif.tobytes()[6:])
    files = [
        grey_png(stream, before=turned),
        grey_png(stream, after=turned),
        grey_png(stream, before=chunk(b"tRNS", b"\0\x09")),
        grey_png(stream)[:-12],
        grey_png(stream[:-40]),
        grey_png(stream[:-4] + bytes(4)),
        grey_png(stream[:100] + bytes(64) + stream[164:]),
        grey_png(zlib.compress(rows[:-21])),
        grey_png(zlib.compress(rows + rows)),
        grey_png(zlib.compress(b"\5" + rows[1:])),
    ]
    for data in files:
        by_pillow, by_numba = both_ways(monkeypatch, data, Storage("raw", 500))
        assert by_pillow == by_numba


def test_no_number_of_thumbnails_is_worth_the_memory_that_numba_takes(with_numba):
    for side, expected in ((32, False), (224, True)):
        image = picture(0, side, side)
        assert workload.encoding_suits_numba(image) == expected
        assert workload.decoding_suits_numba(jpeg_of(image), side * side) == expected


def test_workers_write_the_same_source_by_the_libraries_and_by_the_kernels(tmp_path, monkeypatch):
    images = fill_folder(tmp_path / "images", 6, width=260, height=220)
    checksums = {}
    for path, threshold in {"libraries": 10**18, "kernels": 0}.items():
        code = f"""
import sys
from ffcv_dsbias.images import worker, workload
workload._PIXELS_WORTH_NUMBA = {threshold}
real = worker.prepare
def prepare(*arguments):
    prepared = real(*arguments)
    assert ("numba" in sys.modules) == {path == "kernels"}
    return prepared
worker.prepare = prepare
worker.serve()
"""
        monkeypatch.setattr(workers, "_CODE", code)
        _, manifest = write_small(images, tmp_path / path, short_side=200)
        assert manifest.counts["train"] + manifest.counts["val"] == 6
        checksums[path] = manifest.checksums
    assert checksums["libraries"] == checksums["kernels"]
