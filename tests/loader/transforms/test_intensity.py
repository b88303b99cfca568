"""MONAI is the oracle: for each step at equal parameters, and for the draws in distribution."""

import numpy as np
import pytest
import torch
from scipy import stats

from ffcv_dsbias.loader.transforms import intensity_steps as steps
from ffcv_dsbias.loader.transforms.intensity import vary_intensity
from ffcv_dsbias.loader.transforms.planes import extremes, mean_and_std, scale_and_shift

from support import picture


@pytest.fixture(scope="module")
def monai():
    return pytest.importorskip("monai.transforms")


def planes_of(width, height, channels):
    pixels = np.asarray(picture(0, width, height), np.float32) / 255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[:channels]) * 1.2 - 0.1


def generator(seed=0):
    return np.full(1, seed, np.uint64)


def pairs(monai):
    """MONAI's transform, and ours with the parameters that MONAI has just drawn."""
    return [
        (monai.RandShiftIntensity(0.1, prob=1), lambda p, m: scale_and_shift(p, 1.0, m._offset)),
        (monai.RandStdShiftIntensity(0.1, prob=1), lambda p, m: steps.shift_by_std(p, m.factor)),
        (monai.RandScaleIntensity(0.1, prob=1), lambda p, m: scale_and_shift(p, 1 + m.factor, 0.0)),
        (
            monai.RandScaleIntensityFixedMean(prob=1, factors=0.1),
            lambda p, m: steps.scale_about_mean(p, 1 + m.factor),
        ),
        (monai.RandAdjustContrast(prob=1), lambda p, m: steps.adjust_gamma(p, m.gamma_value)),
        (monai.AdjustContrast(0.5), lambda p, m: steps.adjust_gamma(p, 0.5)),
        (monai.SavitzkyGolaySmooth(5, 2), lambda p, m: steps.savitzky_golay(p)),
        (monai.RandGaussianSmooth(prob=1), lambda p, m: steps.gaussian_smooth(p, m.x, m.y)),
        (monai.MedianSmooth(radius=1), lambda p, m: steps.median_smooth(p)),
        (
            monai.RandGaussianSharpen(prob=1),
            lambda p, m: steps.gaussian_sharpen(p, (m.x1, m.y1), (m.x2, m.y2), m.a),
        ),
        (
            monai.RandHistogramShift(10, prob=1),
            lambda p, m: steps.shift_histogram(p, m.floating_control_points),
        ),
    ]


@pytest.mark.parametrize("shape", [(70, 41, 1), (9, 12, 3), (130, 64, 1)])
def test_each_step_is_monais_at_equal_parameters(monai, shape):
    for oracle, ours in pairs(monai):
        for seed in range(3):
            getattr(oracle, "set_random_state", int)(seed)
            planes = planes_of(*shape)
            expected = np.asarray(oracle(torch.tensor(planes)))
            assert np.abs(planes - expected).max() > 1e-4
            ours(planes, oracle)
            assert np.abs(planes - expected).max() < 3e-5, oracle


def test_holes_are_monais_squares_filled_as_monai_fills_them(monai):
    before = planes_of(64, 64, 3)
    dropout = monai.RandCoarseDropout(holes=5, spatial_size=(9, 9), prob=1)
    shuffle = monai.RandCoarseShuffle(holes=5, spatial_size=(9, 9), max_holes=10, prob=1)
    for oracle, ours in ((dropout, steps.fill_holes), (shuffle, steps.shuffle_holes)):
        oracle.set_random_state(0)
        expected = np.asarray(oracle(torch.tensor(before)))
        corners = np.array([[rows.start, columns.start] for _, rows, columns in oracle.hole_coords])
        planes = before.copy()
        ours(planes, corners, 9, generator())
        changed = (expected != before).any(axis=0)
        assert ((planes != before).any(axis=0) != changed).sum() <= 1
        assert (
            stats.ks_2samp(planes[:, changed].ravel(), expected[:, changed].ravel()).pvalue > 1e-3
        )
    assert np.array_equal(np.sort(planes.reshape(3, -1)), np.sort(before.reshape(3, -1)))


def test_the_noise_is_gaussian_and_white():
    planes = np.zeros((1, 201, 201), np.float32)
    steps.add_noise(planes, 0.05, generator())
    noise = planes.ravel()
    assert stats.kstest(noise, stats.norm(0, 0.05).cdf).pvalue > 1e-3
    assert max(abs(np.corrcoef(noise[:-lag], noise[lag:])[0, 1]) for lag in (1, 4, 201)) < 0.02


def test_the_13_together_vary_an_image_as_the_studys_monai_pipeline_does(monai):
    hole = (5, 5)  # 32 px at 224
    always = [monai.SavitzkyGolaySmooth(5, 2), monai.MedianSmooth(radius=1)]
    study = monai.Compose(
        [
            monai.RandGaussianNoise(prob=0.2),
            monai.RandShiftIntensity(0.1, prob=0.5),
            monai.RandStdShiftIntensity(0.1, prob=0.5),
            monai.RandScaleIntensity(0.1, prob=0.5),
            monai.RandScaleIntensityFixedMean(prob=0.5, factors=0.1),
            monai.RandAdjustContrast(prob=0.5),
            monai.RandLambda(always[0], prob=0.5),
            monai.RandGaussianSmooth(sigma_x=(1, 1), sigma_y=(1, 1), prob=0.5),
            monai.RandLambda(always[1], prob=0.5),
            monai.RandGaussianSharpen(prob=0.5),
            monai.RandHistogramShift(10, prob=0.5),
            monai.RandCoarseDropout(holes=5, spatial_size=hole, prob=0.5),
            monai.RandCoarseShuffle(holes=5, spatial_size=hole, max_holes=10, prob=0.5),
        ]
    ).set_random_state(0)
    image = np.array(picture(1, 32, 32).convert("L"))[..., None]
    planes = image.transpose(2, 0, 1) / np.float32(255)
    theirs = np.array([255 * np.asarray(study(torch.tensor(planes)))[0] for _ in range(400)])
    ours = np.array([vary_intensity(image, seed, 0.2)[..., 0] for seed in range(4000)])
    for summary in (
        lambda x: x.mean(axis=(1, 2)),
        lambda x: x.std(axis=(1, 2)),
        lambda x: x.max(axis=(1, 2)),
        lambda x: x[:, 0].mean(axis=1) - x[:, :, 0].mean(axis=1),
        lambda x: np.median(np.abs(np.diff(x)), axis=(1, 2)),
        lambda x: np.abs(np.diff(x)).mean(axis=(1, 2)),
    ):
        assert stats.ks_2samp(summary(ours).round(2), summary(theirs).round(2)).pvalue > 1e-3


def test_a_blank_image_stays_blank_and_any_size_is_finite():
    assert np.ptp(vary_intensity(np.full((8, 8, 1), 7, np.uint8), 1, 0.9)) == 0
    for side in (1, 2, 5):
        image = np.array(picture(side, side, side))
        assert all(np.isfinite(vary_intensity(image, seed, 0.5)).all() for seed in range(50))


@pytest.mark.parametrize("count", [1, 63, 64, 50_176])
def test_statistics_are_numpys_even_for_a_nearly_flat_image(count):
    values = np.random.default_rng(0).normal(200, 0.01, (count, 1, 1)).astype(np.float32)
    exact = values.astype(float)
    assert mean_and_std(values) == pytest.approx((exact.mean(), exact.std()), rel=1e-5)
    assert extremes(values) == (values.min(), values.max())
