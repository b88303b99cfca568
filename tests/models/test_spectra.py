import io

import numpy as np
import pytest
import scipy.fft
import torch
from PIL import Image

from ffcv_dsbias import DsbError
from ffcv_dsbias.models.build import build_model
from ffcv_dsbias.models.spectra import FrontEnd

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
    features = FrontEnd(channels)(normalised(pixels)).blocks[0]
    np.testing.assert_allclose(features[:64], np.log1p(np.abs(terms_by_scipy(luma))), atol=1e-3)


def test_the_last_features_are_those_of_chroma_at_half_the_resolution():
    pixels = np.asarray(picture(0, 48, 32), float)
    red = 128 + pixels @ [0.5, -0.418688, -0.081312]
    terms = terms_by_scipy(red.reshape(16, 2, 24, 2).mean(axis=(1, 3)))[:10]
    features = FrontEnd(3)(normalised(pixels)).blocks[0]
    expected = np.log1p(np.abs(terms)).repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_allclose(features[-10:], expected, atol=1e-3)


def test_the_step_of_an_earlier_compression_stands_out():
    grey = picture(0, 128, 128).convert("L")
    compressed = Image.open(io.BytesIO(jpeg_of(grey, qtables=[[7] * 64])))
    histograms = FrontEnd(1)(normalised(np.asarray(compressed, float)[..., None])).histograms
    shares = histograms.reshape(64, 16).square()
    torch.testing.assert_close(shares.sum(dim=1), torch.ones(64))
    assert shares[20:, [0, 7, 14, 15]].sum(dim=1).min() > 0.75


@pytest.mark.parametrize("side", [64, 128])
def test_a_grid_of_blocks_shows_in_the_edges_wherever_it_starts(side):
    blocks = np.random.default_rng(0).integers(0, 256, (20, 20))
    shifted = np.kron(blocks, np.ones((8, 8)))[3 : 3 + side, 5 : 5 + side, None]
    for spectrum in FrontEnd(1)(normalised(shifted)).edges.reshape(2, 32):
        assert spectrum[7::8].min() > spectrum.median() + 1  # at 8, 16, 24 and 32 cycles in 64 px


def test_half_precision_does_not_round_the_spectra():
    images = normalised(np.asarray(picture(0, 32, 32), float))
    with torch.autocast("cpu", torch.bfloat16):
        found = FrontEnd(3)(images)
    torch.testing.assert_close(found, FrontEnd(3)(images), rtol=0, atol=0)


def test_a_side_that_cuts_a_block_is_refused():
    with pytest.raises(DsbError, match="multiple of 16"):
        build_model("spectra_w8", 2, 40)
