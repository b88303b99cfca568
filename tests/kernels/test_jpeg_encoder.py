"""The writer's own JPEG encoder, against Pillow's libjpeg-turbo."""

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias.images import jpeg_encoding, workload
from ffcv_dsbias.images.jpeg_encoding import _by_kernel, _by_pillow, to_jpeg

from support import picture, real


@pytest.fixture
def with_kernel(monkeypatch):
    monkeypatch.setattr(workload, "_PIXELS_WORTH_NUMBA", 0)
    monkeypatch.setattr(workload, "_SMALLEST_JPEG", 0)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBX"])
def test_every_way_of_ending_in_an_mcu_gives_pillows_bytes(mode):
    whole = picture(0, 300, 60).convert(mode)
    for width in [*range(1, 35), 127, 128, 129, 255, 256, 257]:
        for height in range(1, 35):
            image = whole.crop((0, 0, width, height))
            assert _by_kernel(image, 90) == _by_pillow(image, 90), image.size


def test_every_quality_gives_pillows_bytes_for_the_largest_and_the_sparsest_coefficients():
    rng = np.random.default_rng(0)
    content = np.full((160, 96, 3), 128, np.uint8)
    content[:16] = rng.integers(0, 2, (16, 96, 3)) * 255
    content[16:32] = rng.integers(0, 2, (2, 12, 3)).repeat(8, 0).repeat(8, 1) * 255
    content[32:48] = (np.indices((16, 96)).sum(0) % 2 * 255)[..., None]
    last_wave = np.cos((np.arange(96) % 8 + 0.5) * 7 * np.pi / 8)
    content[48:64] = (128 + 100 * np.outer(last_wave[:16], last_wave))[..., None]
    image = Image.fromarray(content)
    for quality in range(1, 101):
        assert _by_kernel(image, quality) == _by_pillow(image, quality), quality


def test_real_photographs_give_pillows_bytes():
    for file in sorted(real("photos/imagenet").iterdir())[:100]:
        image = Image.open(file).convert("RGB")
        assert _by_kernel(image, 90) == _by_pillow(image, 90)


def test_noise_that_outgrows_the_kernels_room_is_left_to_pillow(with_kernel):
    noise = np.random.default_rng(0).integers(0, 2, (128, 128, 3), np.uint8) * 255
    image = Image.fromarray(noise)
    assert _by_kernel(image, 100) is None
    assert to_jpeg(image, 100) == _by_pillow(image, 100)


@pytest.mark.parametrize("agrees", [True, False])
def test_the_kernel_is_used_only_if_it_agrees_with_this_pillow(with_kernel, monkeypatch, agrees):
    image = picture(1, 80, 60)

    def by_kernel(given, quality):
        return _by_pillow(given, quality) if agrees and given is not image else b"the kernel's"

    monkeypatch.setattr(jpeg_encoding, "_by_kernel", by_kernel)
    monkeypatch.setattr(jpeg_encoding, "_kernel_agrees", jpeg_encoding._kernel_agrees.__wrapped__)
    assert to_jpeg(image, 90) == (b"the kernel's" if agrees else _by_pillow(image, 90))


@pytest.mark.parametrize("mode", ["1", "CMYK", "YCbCr"])
def test_other_modes_are_left_to_pillow(with_kernel, mode):
    image = picture(2, 40, 30).convert(mode)
    assert to_jpeg(image, 90) == _by_pillow(image, 90)
