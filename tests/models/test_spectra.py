import io

import numpy as np
import pytest
import scipy.fft
import torch
from PIL import Image

from ffcv_dsbias import DsbError
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.models.spectra import BlockSpectra

from support import MEAN, STD, jpeg_of, picture

LOWEST_FIRST = sorted(np.ndindex(8, 8), key=sum)


def normalised(pixels):
    mean, std = (MEAN, STD) if pixels.shape[2] == 3 else (MEAN.mean(), STD.mean())
    return torch.tensor((pixels / 255 - mean) / std).float().permute(2, 0, 1)[None]


def terms_by_scipy(plane):
    blocks = (plane - 128).reshape(len(plane) // 8, 8, -1, 8).transpose(0, 2, 1, 3)
    terms = scipy.fft.dctn(blocks, axes=(2, 3), norm="ortho")
    return np.array([terms[..., down, across] for down, across in LOWEST_FIRST])


@pytest.mark.parametrize("channels", [3, 1])
def test_the_first_features_are_the_log_sizes_of_scipys_terms_of_luma(channels):
    pixels = np.asarray(picture(0, 48, 32), float)[..., :channels]
    luma = pixels @ [0.299, 0.587, 0.114] if channels == 3 else pixels[..., 0]
    features = BlockSpectra(channels)(normalised(pixels))[0]
    np.testing.assert_allclose(features[:64], np.log1p(np.abs(terms_by_scipy(luma))), atol=1e-3)


def test_the_last_features_are_those_of_chroma_at_half_the_resolution():
    pixels = np.asarray(picture(0, 48, 32), float)
    red = 128 + pixels @ [0.5, -0.418688, -0.081312]
    terms = terms_by_scipy(red.reshape(16, 2, 24, 2).mean(axis=(1, 3)))[:10]
    features = BlockSpectra(3)(normalised(pixels))[0]
    expected = np.log1p(np.abs(terms)).repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_allclose(features[-10:], expected, atol=1e-3)


def test_the_step_of_an_earlier_compression_stands_out():
    grey = picture(0, 128, 128).convert("L")
    compressed = Image.open(io.BytesIO(jpeg_of(grey, qtables=[[7] * 64])))
    features = BlockSpectra(1)(normalised(np.asarray(compressed, float)[..., None]))[0]
    nearness = features[64:].reshape(10, 10, -1).mean(dim=(1, 2))
    best, second = nearness.topk(2).values
    assert nearness.argmax() == 4  # the steps begin with 3, 4, 5, 6 and 7
    assert best > second + 0.25


def test_half_precision_does_not_round_the_spectra():
    images = normalised(np.asarray(picture(0, 32, 32), float))
    with torch.autocast("cpu", torch.bfloat16):
        found = BlockSpectra(3)(images)
    torch.testing.assert_close(found, BlockSpectra(3)(images), rtol=0, atol=0)


def test_a_side_that_cuts_a_block_is_refused():
    with pytest.raises(DsbError, match="multiple of 16"):
        build_model("spectra_w8", 2, 40)
