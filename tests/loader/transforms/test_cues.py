import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from ffcv_dsbias import DsbError
from ffcv_dsbias.config.cues import CUE_TABLE, Cue
from ffcv_dsbias.config.input_spec import CUES, InputSpec
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.transforms.cues import load_cue

from support import open_stream, picture, real


def apply_cue(images, name, size=None):
    sample_seeds = np.random.default_rng(0).integers(0, 2**63, len(images)).tolist()
    return np.array(list(map(load_cue(name, size), np.array(images), sample_seeds)))


def stream_with(root, cue):
    stream_spec = StreamSpec(3, 32, "none", 0, None, InputSpec(cue=cue))
    return open_stream(root, stream_spec, torch.device("cpu"), "portable")


@pytest.mark.parametrize("name", [name for name in CUES if name != "none"])
def test_every_cue_in_the_table_changes_a_streams_images(root, name):
    plain, _ = next(stream_with(root, "none").training(0))
    images, _ = next(stream_with(root, name).training(0))
    assert images.shape == plain.shape and images.isfinite().all()
    assert (images - plain).abs().mean() > 0.05


@pytest.mark.parametrize("side", [1, 2, 33])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_cue_takes_each_kind_of_image_and_gives_grey_levels(channels, side):
    images = np.array([picture(seed, side, side) for seed in range(2)])[..., :channels]
    for name in CUES:
        result = apply_cue(images, *InputSpec(cue=name).cue_at(side))
        assert result.shape in (images.shape, (2, side, side, 1)), name
        assert result.min() >= 0 and result.max() <= 255, name


@pytest.mark.parametrize(("side", "radius"), [(224, 40), (33, 5.5), (8, 99), (8, 0.5)])
def test_the_low_pass_is_the_ffts(side, radius):
    grey = np.array(picture(0, side, side).convert("L"))
    cycles = np.fft.fftfreq(side, 1 / side)
    passes = cycles[:, None] ** 2 + cycles**2 <= radius**2 + 1e-9
    expected = np.fft.ifft2(np.fft.fft2(grey) * passes).real.clip(0, 255)
    found = apply_cue([grey[..., None]], "low_pass", float(radius))[0, ..., 0]
    assert np.abs(found - expected).max() < 1e-3


@pytest.mark.parametrize("row", [Cue("absent", "fog"), Cue("colour", "absent")])
def test_a_listed_cue_with_no_function_fails_when_the_stream_is_built(root, monkeypatch, row):
    monkeypatch.setitem(CUE_TABLE, "fog", row)
    with pytest.raises(DsbError, match="fog has no implementation"):
        stream_with(root, "fog")


def test_a_cue_that_is_not_listed_fails_when_the_stream_is_built(root):
    with pytest.raises(DsbError, match="Did you mean edges"):
        stream_with(root, "edge")


def test_grey_is_pillows_and_the_mean_colour_is_the_mean():
    images = [picture(seed, 24, 24) for seed in range(3)]
    greys = [image.convert("L") for image in images]
    assert np.array_equal(apply_cue(images, "grey")[..., 0], greys)
    assert apply_cue(images, "mean_colour")[:, 0, 0] == pytest.approx(np.mean(images, axis=(1, 2)))


def test_edges_are_opencvs():
    cv2 = pytest.importorskip("cv2")
    paths = sorted(real("photos/bsds500").iterdir())[:6]
    images = [Image.open(path).resize((224, 224)) for path in paths]
    blurred = (cv2.GaussianBlur(np.asarray(image.convert("L")), (3, 3), 0) for image in images)
    expected = np.array([cv2.Canny(image, 85, 255) for image in blurred])
    assert expected.mean() > 5 and np.array_equal(apply_cue(images, "edges")[..., 0], expected)


def test_the_filters_part_waves_at_their_radius():
    y, x = np.mgrid[:64, :64] * 2 * np.pi / 64
    on_the_radius = 40 * np.cos(6 * x - 8 * y)
    beyond = 30 * np.sin(10 * x + y)
    image = (100 + on_the_radius + beyond).astype(np.float32)[None, :, :, None]
    low = apply_cue(image, "low_pass", 10.0)[0, ..., 0]
    high = apply_cue(image, "high_pass", 10.0)[0, ..., 0]
    assert low == pytest.approx(100 + on_the_radius, abs=1e-3)
    assert high == pytest.approx(128 + beyond, abs=1e-3)


@pytest.mark.parametrize(("name", "size"), [("patch_shuffle", 2), ("pixel_shuffle", None)])
def test_a_shuffle_keeps_each_patch_whole_and_sends_it_anywhere(name, size):
    patch = size or 1

    def patches(images):
        split = images.reshape(-1, 8 // patch, patch, 8 // patch, patch, 3).swapaxes(2, 3)
        return split.reshape(len(images), (8 // patch) ** 2, -1)

    image = np.arange(8 * 8 * 3, dtype=np.uint8).reshape(1, 8, 8, 3)
    original = patches(image)
    moved = patches(apply_cue(image.repeat(3000, 0), name, size))
    assert (np.sort(moved, axis=1) == original).all()
    places = moved[:, :, 0].argsort(axis=1)
    assert stats.chisquare(np.bincount(places[:, 0])).pvalue > 1e-3
    assert (places[:, 1] == places[:, 0] + 1).mean() < 2.5 / len(original[0])
    assert len(np.unique(places, axis=0)) > 1500


def test_cue_sizes_scale_with_the_resolution_and_patches_must_tile():
    assert [InputSpec(cue="patch_shuffle").cue_at(side)[1] for side in (224, 64, 32)] == [16, 4, 2]
    assert [InputSpec(cue=text).cue_at(112)[1] for text in ("low_pass", "high_pass:7")] == [20, 7]
    with pytest.raises(DsbError, match="one of 1, 2, 4, 8, 16, 32"):
        InputSpec(cue="patch_shuffle:5").cue_at(32)
