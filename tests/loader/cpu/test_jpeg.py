"""Cutting and decoding, against libjpeg-turbo decoding the whole image."""

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from ffcv_dsbias.kernels.native import SLACK
from ffcv_dsbias.loader.cpu.jpeg.cut import cut
from ffcv_dsbias.loader.cpu.jpeg.decode import decode

from support import decoded, jpeg_of, padded, picture, real

SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 19, 20, 21, 31, 32, 33, 50, 65, 131]


def noise(random, width, height):
    return Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))


def span(random, length):
    """Often at an edge, and often a single pixel."""
    low = int(random.choice([0, length - 1, random.integers(length)]))
    return low, int(random.choice([low + 1, length, random.integers(low, length) + 1]))


def our_decoding(data, width, height):
    out = padded(bytes(width * height * 3))
    if decode(padded(data)[: len(data)], width, height, out, 3):
        return out[:-SLACK].reshape(height, width, 3)
    return None


@pytest.mark.parametrize(("mode", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 2)])
def test_a_cut_gives_the_whole_images_pixels_under_the_box(mode, subsampling):
    random = np.random.default_rng(subsampling)
    for _ in range(300):
        width, height = random.choice(SIDES, 2).tolist()
        image = noise(random, width, height).convert(mode)
        data = jpeg_of(image, quality=95, subsampling=subsampling, restart_marker_blocks=1)
        (left, right), (top, bottom) = span(random, width), span(random, height)
        part, (x, y, x_end, y_end) = cut(
            padded(data), len(data), width, height, (left, top, right, bottom)
        )
        pixels = simplejpeg.decode_jpeg(part, strict=True)
        assert pixels.shape[:2] == (y_end - y, x_end - x)
        assert x_end - x <= right - left + 48 and y_end - y <= bottom - top + 48
        np.testing.assert_array_equal(
            pixels[top - y : bottom - y, left - x : right - x],
            decoded(data)[top:bottom, left:right],
        )


@pytest.mark.parametrize(
    "options",
    [{}, {"restart_marker_rows": 1}, {"progressive": True, "restart_marker_blocks": 1}],
)
def test_other_jpegs_are_left_whole_and_to_the_library(options):
    data = jpeg_of(picture(0, 90, 70), **options)
    part, covered = cut(padded(data), len(data), 90, 70, (40, 40, 50, 50))
    assert (part.tobytes(), covered) == (data, (0, 0, 90, 70))
    assert our_decoding(data, 90, 70) is None


def test_a_jpeg_of_another_size_than_recorded_is_refused():
    data = jpeg_of(picture(0, 90, 70), restart_marker_blocks=1)
    assert len(cut(padded(data), len(data), 70, 90, (0, 0, 5, 5))[0]) == 0


def test_our_decoder_gives_libjpegs_pixels_at_every_size_and_quality():
    random = np.random.default_rng(0)
    for quality in [*range(1, 101), *[100] * 50] * 3:
        width, height = int(random.choice(SIDES[4:])), int(random.choice(SIDES))
        extremes = noise(random, width, height).point(lambda level: 255 * (level > 127))
        image = [noise(random, width, height), extremes, picture(quality, width, height)]
        data = jpeg_of(image[random.integers(3)], quality=quality, restart_marker_blocks=1)
        np.testing.assert_array_equal(our_decoding(data, width, height), decoded(data))


def test_our_decoder_gives_libjpegs_pixels_on_photographs():
    for path in sorted(real("photos").glob("*/*.*"))[::15]:
        image = Image.fromarray(np.asarray(Image.open(path).convert("RGB")))
        data = jpeg_of(image, quality=90, restart_marker_blocks=1)
        np.testing.assert_array_equal(our_decoding(data, *image.size), decoded(data))


def test_on_damaged_bytes_our_decoder_accepts_nothing_that_libjpeg_rejects():
    random, declined = np.random.default_rng(0), 0
    clean = jpeg_of(picture(0, 70, 50), quality=90, restart_marker_blocks=1)
    for _ in range(3000):
        data = np.frombuffer(clean, np.uint8).copy()
        at = random.integers(len(data))
        data[at : at + random.integers(1, 4)] = random.choice([0, 255, random.integers(256)])
        size = len(data) if random.random() < 0.9 else at
        part, box = cut(padded(data), size, 70, 50, (20, 20, 70, 50))
        width, height = box[2] - box[0], box[3] - box[1]
        if our_decoding(part.tobytes(), width, height) is None:
            declined += 1
        else:
            assert simplejpeg.decode_jpeg(part, strict=True).shape == (height, width, 3)
    assert declined > 1000
