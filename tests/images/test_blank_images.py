"""A source whose stored images show almost nothing draws a warning."""

import io

import numpy as np
import pytest
from PIL import Image

from ffcv_dsbias.images.clean import clean
from ffcv_dsbias.store.phash import count_levels
from ffcv_dsbias.writer.assemble.artefact_warnings import blank_warnings
from ffcv_dsbias.writer.fetch.journal import RECORD

from support import jpeg_of, picture, real


def warnings_for(files):
    records = np.zeros(len(files), RECORD)
    for number, data in enumerate(files):
        _, original = clean(data, 10**8)
        records["levels"][number] = count_levels(original.levels)
        records["dim"][number] = original.dim
    return blank_warnings(records)


def faint(seed):
    """A picture within 16 grey levels, with a small white label."""
    pixels = np.asarray(picture(seed, 60, 60)) // 16 + 37 * seed % 200
    pixels[:4, :8] = 255
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("blank", "total", "warns"),
    [(0, 0, False), (1, 1, True), (2, 3, True), (1, 3, False), (3, 30, True), (2, 30, False)],
)
def test_a_tenth_of_a_source_or_most_of_a_tiny_one_must_be_blank(blank, total, warns):
    images = [faint(seed) if seed < blank else picture(seed) for seed in range(total)]
    warnings = warnings_for([jpeg_of(image) for image in images])
    expected = [f"{blank} of the {total} stored images are nearly blank"] if warns else []
    assert [warning.split(".")[0] for warning in warnings] == expected


def test_twelve_bits_in_a_sixteen_bit_png_draw_one_warning_that_names_the_cause():
    file = io.BytesIO()
    Image.fromarray(np.asarray(picture(0))[..., 0].astype(np.uint16) * 16).save(file, "PNG")
    (warning,) = warnings_for([file.getvalue()])
    assert "lowest 12 of their 16 bits" in warning


@pytest.mark.parametrize("folder", ["photos/caltech101", "xray/nih"])
def test_real_images_are_not_called_blank(folder):
    for path in sorted(real(folder).rglob("*.[jp][pn]g"))[:5]:
        assert warnings_for([path.read_bytes()]) == []
