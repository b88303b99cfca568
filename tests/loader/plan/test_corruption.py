import colorsys
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from scipy import ndimage, stats

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.config.reference import CORRUPTIONS
from ffcv_dsbias.loader.cpu import corrupt as on_cpu
from ffcv_dsbias.loader.gpu.corrupt import corrupt
from ffcv_dsbias.loader.plan.corruption import Corruption, colour_maps
from ffcv_dsbias.loader.plan.planner import Planner, StreamSpec
from ffcv_dsbias.loader.plan.schema import blank_plan
from ffcv_dsbias.loader.runtime.side_stream import side_stream_for
from ffcv_dsbias.store.reader import BetonFile

from support import bicubic, fill_folder, levels, open_stream, padded

CPU = torch.device("cpu")
SIDE = 56
KINDS = ["jitter:2", "noise:0.2", "blur:0.5", "blur:3", "low_res:1", "low_res:14", "low_res:50"]


def stream(root, text, level="none", seed=0, split="train", engine="portable", side=SIDE, **more):
    stream_spec = StreamSpec(16, side, level, seed, Corruption.parse(text, SIDE, split))
    return open_stream(root, stream_spec, CPU, engine, split=split, **more)


def views(root, text, **options):
    return levels(next(stream(root, text, **options).each_image_once())[0]).round()


@pytest.fixture(scope="module")
def grey(tmp_path_factory):
    """Sources of flat grey that differ only in size and shape."""
    root = tmp_path_factory.mktemp("grey")
    for name, (width, height) in zip("abc", [(40, 40), (490, 250), (90, 130)], strict=True):
        (root / "raw" / name).mkdir(parents=True)
        for i in range(4):
            Image.new("RGB", (width + i, height), (128,) * 3).save(root / f"raw/{name}/{i}.png")
        write(name, root=root, n=2, n_val=2, quality="raw")
    return root


def test_low_resolution_is_pillows_shrinking_and_enlarging_of_the_view(root, engine):
    clean = [Image.fromarray(view.astype(np.uint8)) for view in views(root, "none")]
    expected = [np.asarray(bicubic(bicubic(view, 16, 16), SIDE, SIDE)) for view in clean]
    assert np.abs(views(root, "low_res:16", engine=engine) - expected).mean() < 0.01


@pytest.mark.parametrize("radius", [1, 3, 5])
def test_blur_is_a_gaussian_of_that_deviation(root, radius):
    expected = ndimage.gaussian_filter(views(root, "none"), (0, radius, radius, 0))
    error = np.abs(views(root, f"blur:{radius}") - expected)[:, 15:-15, 15:-15]
    assert error.mean() < 0.5 and error.max() < 4


def test_noise_is_white_and_normal_and_says_nothing_of_size_source_or_split(grey):
    both = [views(grey, "noise:0.1", split=split) for split in ("train", "val")]
    noise = (np.concatenate(both) - 128) / 25.5
    assert np.allclose(noise.std(axis=(1, 2, 3)), 1, atol=0.04)
    assert stats.kstest(noise.ravel(), "norm").statistic < 0.02
    for axis in (1, 2, 3):
        assert np.abs((noise * np.roll(noise, 1, axis)).mean(axis=(1, 2, 3))).max() < 0.05
    assert np.abs(np.corrcoef(noise.reshape(12, -1)) - np.eye(12)).max() < 0.06


def test_a_corruption_with_no_implementation_is_an_error_at_every_stage(root, monkeypatch):
    with pytest.raises(DsbError, match="one of jitter"):
        Corruption.parse("fog:1", SIDE, "train")
    monkeypatch.setitem(CORRUPTIONS, "fog", (0, 1))
    with pytest.raises(NotImplementedError, match="no planner"):
        views(root, "fog:1")
    plan = blank_plan(1, 4)
    plan["corruption"] = 99
    plan["grid_step"] = 1
    pixels = torch.zeros(1, 4, 4, 3, dtype=torch.uint8)
    with pytest.raises(NotImplementedError, match="cpu/corrupt"):
        on_cpu.corrupt(padded(pixels), 4, plan, 0)
    with pytest.raises(NotImplementedError, match="gpu/corrupt"):
        corrupt(pixels, plan, side_stream_for(CPU))


def test_jitter_agrees_with_pillow_and_colorsys():
    colour = (150, 110, 90)

    def mapped(*factors, turns=0.0):
        return colour_maps(np.array([factors]), np.array([turns]))[0] @ [*colour, 1]

    image = Image.new("RGB", (1, 1), colour)
    assert mapped(1.3, 1, 1) == pytest.approx(
        ImageEnhance.Brightness(image).enhance(1.3).getpixel((0, 0)), abs=1
    )
    assert mapped(1, 1, 1.7) == pytest.approx(
        ImageEnhance.Color(image).enhance(1.7).getpixel((0, 0)), abs=1.5
    )
    assert mapped(1, 0.5, 1) == pytest.approx([139, 119, 109])
    hues = [colorsys.rgb_to_hsv(*rgb)[0] for rgb in (colour, mapped(1, 1, 1, turns=0.2))]
    assert hues[1] - hues[0] == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("text", ["jitter:1", "noise:0.1"])
def test_every_crop_shows_the_same_corrupted_image_at_any_seed(grey, text):
    """Each pixel of a crop is looked up in the evaluation view, by geometry worked out here."""
    whole = views(grey, text).reshape(3, 2, SIDE, SIDE, 3)
    assert len(np.unique(whole[:, :, 0, 0].reshape(6, 3), axis=0)) == 6
    for seed, side in ((1, SIDE), (2, 33)):
        crops = stream(grey, text, "crop", seed, side=side)
        plan, images = next(crops.planner.training(3, 16)), levels(next(crops.training(3))[0])
        for row, image in zip(plan, images.round(), strict=True):
            places = []
            for at, length in (("y", "height"), ("x", "width")):
                resized = row[length] * 64 // min(row["width"], row["height"])
                stored = row[f"box_{at}"] + (np.arange(side) + 0.5) * row[f"box_{length}"] / side
                places.append(stored * resized / row[length] - round((resized - SIDE) / 2))
            ys, xs = ((p > 0) & (p < SIDE) & (np.abs(p - p.round()) > 1e-6) for p in places)
            view = whole[row["source"], row["index"]]
            expected = view[places[0][ys].astype(int)][:, places[1][xs].astype(int)]
            assert (image[:, :: -1 if row["flip"] else 1][ys][:, xs] == expected).all()


@pytest.mark.parametrize("text", ["blur:2", "low_res:16"])
def test_a_small_crop_holds_no_more_detail_than_the_corrupted_image(tmp_path, text):
    fill_folder(tmp_path / "raw/a", 1, width=256, height=256)
    write("a", root=tmp_path, n_val=0)
    whole = Image.fromarray(views(tmp_path, text, names="a")[0].astype(np.uint8))
    crops = stream(tmp_path, text, "crop", names="a")
    errors = []
    for step in range(4):
        plan, images = next(crops.planner.training(step, 16)), levels(next(crops.training(step))[0])
        for row, image in zip(plan, images, strict=True):
            x, y = row["box_x"] / 4 - 4, row["box_y"] / 4 - 4
            box = x, y, x + row["box_width"] / 4, y + row["box_height"] / 4
            if min(box) >= 0 and max(box) <= SIDE:
                expected = np.asarray(whole.resize((SIDE, SIDE), Image.BICUBIC, box))
                error = np.abs(image[:, :: -1 if row["flip"] else 1] - expected)
                errors.append(error[20:-20, 20:-20].mean())
    assert len(errors) > 5 and np.mean(errors) < 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("text", KINDS)
def test_the_gpus_operations_give_the_cpus_pixels(root, text, device):
    ours = stream(root, text, "crop")
    plan, expected = next(ours.planner.training(0, 16)), levels(next(ours.training(0))[0])
    clean = levels(next(stream(root, "none", "crop").training(0))[0]).round().astype(np.uint8)
    flips = plan["flip"][:, None, None, None] != 0
    pixels = torch.tensor(np.where(flips, clean[:, :, ::-1], clean), device=device)
    actual = corrupt(pixels, plan, side_stream_for(pixels.device)).cpu().numpy()
    error = np.abs(np.where(flips, actual[:, :, ::-1], actual) - expected)
    assert error.mean() < 0.01 and error.max() < 2.1


def test_the_gpu_backend_corrupts_once(root, triton_device, monkeypatch):
    monkeypatch.setattr("ffcv_dsbias.loader.backends.select.check", lambda *_: 0.0)
    stream_spec = StreamSpec(4, 12, "crop", 0, Corruption.parse("noise:0.3", 12, "train"))
    actual, expected = (
        levels(
            next(open_stream(root, stream_spec, device, "portable", kernels=kind).training(0))[0]
        )
        for device, kind in ((triton_device, "triton"), (CPU, "cpu"))
    )
    assert np.abs(actual - expected).max() < 0.001


@pytest.mark.parametrize("text", ["jitter:1", "noise:0.1"])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_image_keeps_its_corruption_in_a_larger_sample(own_root, text, has_manifest):
    corrupted = []
    for n in (5, 16):
        folder = write("a", root=own_root, n=n, n_val=2, overwrite=True)
        for name in () if has_manifest else ("manifest.json", "samples.parquet"):
            (folder / name).unlink()
        corrupted.append(views(own_root, text, names="a")[:5])
    assert np.array_equal(*corrupted)


def test_an_images_noise_does_not_depend_on_its_source(own_root):
    shutil.copytree(own_root / "beton/a", own_root / "beton/z")
    assert np.array_equal(*(views(own_root, "noise:0.1", names=name) for name in "az"))


def test_raw_images_of_one_size_with_no_manifest_never_share_their_noise(tmp_path):
    """A pattern shared by a source's training and held-out images would give their label away."""
    fill_folder(tmp_path / "raw/a", 6, width=8, height=8)
    file = BetonFile(write("a", root=tmp_path, n_val=0, quality="raw") / "train.beton")
    stream_spec = StreamSpec(6, 8, "none", 0, Corruption.parse("noise:0.1", 8, "train"))
    noise_keys = set()
    for part in (slice(3), slice(3, 6)):
        planner = Planner(["a"], [file.subset(part).entries], stream_spec)
        noise_keys.update(next(planner.each_image_once())["noise_key"])
    assert len(noise_keys) == 6


def test_seeding_by_offset_gives_the_noise_of_the_first_release():
    plan = blank_plan(2, 8)
    plan["offset"] = 2154, 70_000
    for length in ("width", "height", "box_width", "box_height"):
        plan[length] = 8
    Corruption("noise", 0.1, 8, "train", by_offset=True).add_to(plan, np.array([12345]))
    assert plan["noise_key"].tolist() == [1572382719, 3584963810]
