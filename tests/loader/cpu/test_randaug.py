import random

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias.loader.backends.self_check import KERNEL_LIMIT
from ffcv_dsbias.loader.cpu import randaug
from ffcv_dsbias.loader.plan.operations import INVERT, OPERATIONS

from support import padded, picture, timm_argument, timm_operation

each_operation = pytest.mark.parametrize(
    "operation", range(len(OPERATIONS)), ids=[row.name for row in OPERATIONS]
)


def images():
    noise = np.random.default_rng(0).integers(0, 256, (33, 33, 3), np.uint8)
    yield from (picture(side, side, side) for side in (1, 2, 3, 17, 64, 224))
    yield from (picture(0, 64, 17), picture(1, 33, 64))
    yield from (Image.fromarray(noise), Image.fromarray(noise // 4 + 90))
    yield from (Image.new("RGB", (40, 40), colour) for colour in ("white", "black", (7, 200, 131)))


def applied(image, operation, argument):
    pixels = padded(image)
    randaug.apply(pixels, *image.size, operation, float(argument))
    return pixels[: image.width * image.height * 3].reshape(*image.size[::-1], 3).astype(int)


@each_operation
def test_colour_is_exactly_timms_and_geometry_is_within_a_level_everywhere(operation):
    random.seed(operation)
    tolerance = 1 if OPERATIONS[operation].geometric else 0
    for image in images():
        for magnitude in [0, 5, 10, 10, 10, *(random.uniform(0, 10) for _ in range(8))]:
            argument = timm_argument(operation, magnitude)
            expected = np.asarray(timm_operation(image, operation, argument))
            error = np.abs(applied(image, operation, argument) - expected)
            assert error.max() <= tolerance, (image.size, argument)
            assert image.width < 17 or error.mean() < 0.1


@each_operation
def test_the_start_up_checks_argument_would_expose_a_kernel_that_does_nothing(operation):
    image = picture(0, 32, 32).point(lambda level: level // 2 + 60)
    changed = applied(image, operation, OPERATIONS[operation].check_argument)
    assert np.abs(changed - np.asarray(image)).mean() > 10 * KERNEL_LIMIT


@pytest.mark.parametrize("operation", [-2, len(OPERATIONS)])
def test_an_operation_that_is_not_in_the_table_is_an_error(operation):
    with pytest.raises(ValueError, match="no RandAugment operation"):
        applied(picture(0, 8, 8), operation, 0.3)


def test_an_operation_with_no_matrix_is_not_run_as_another_warp():
    with pytest.raises(NotImplementedError, match="no matrix"):
        randaug.matrix_of(INVERT, 0.3, 8, 8)


def test_a_row_with_no_cpu_kernel_is_an_error(monkeypatch):
    """A compiled kernel has the table frozen into it, so this runs the dispatch in Python."""
    monkeypatch.setattr(randaug, "is_geometric", lambda _: False)
    with pytest.raises(NotImplementedError, match="no branch"):
        randaug.apply.py_func(padded(picture(0, 8, 8)), 8, 8, len(OPERATIONS), 0.3)
