"""Whole batches, against Pillow, torchvision and timm given the same parameters."""

import platform
from itertools import islice

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image

from ffcv_dsbias import Loader, write
from ffcv_dsbias.loader.engines.portable_engine import PortableEngine
from ffcv_dsbias.loader.plan.operations import GEOMETRIC, SKIP
from ffcv_dsbias.loader.plan.planner import StreamSpec

from support import (
    STD,
    batches,
    bicubic,
    levels,
    need_ffcv,
    open_stream,
    picture,
    python,
    real,
    stored,
    timm_operation,
)


def by_pillow(image, row, side):
    x, y = row["box_x"], row["box_y"]
    image = bicubic(image.crop((x, y, x + row["box_width"], y + row["box_height"])), side, side)
    if row["flip"]:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for operation, argument in zip(row["operation"], row["argument"], strict=True):
        if operation != SKIP:
            image = timm_operation(image, operation, argument)
    return np.asarray(image, float)


def mixed(images, plan):
    result = images.copy()
    for slot, row in enumerate(plan):
        if row["cutmix"]:
            y, x = row["patch_y"], row["patch_x"]
            patch = np.s_[y : y + row["patch_height"], x : x + row["patch_width"]]
            result[slot][patch] = images[row["partner"]][patch]
        else:
            result[slot] = row["share"] * images[slot] + (1 - row["share"]) * images[row["partner"]]
    return result


def errors(root, names, stream_spec, engine, steps):
    """Each image's mean error in grey levels, and its row of the plan."""
    originals = [stored(root / "beton" / name) for name in names]
    stream = open_stream(root, stream_spec, torch.device("cpu"), engine, 3, names=names)
    plans = list(islice(stream.planner.training(0, stream_spec.batch_size), steps))
    side = stream_spec.resolution
    mean_errors = []
    for plan, (images, targets) in zip(plans, stream.training(0), strict=False):
        labels = torch.from_numpy(plan["source"].copy())
        expected = np.stack([by_pillow(originals[r["source"]][r["index"]], r, side) for r in plan])
        mean_errors.append(np.abs(levels(images) - mixed(expected, plan)).mean(axis=(1, 2, 3)))
        if stream_spec.augment == "full":
            labels = timm.data.mixup.mixup_target(labels, len(names), float(plan["share"][0]))
        torch.testing.assert_close(targets, labels)
    return np.concatenate(mean_errors), np.concatenate(plans)


@pytest.mark.parametrize(("level", "side"), [("crop", 37), ("randaug", 64), ("full", 33)])
def test_training_batches_match_pillow_and_timm(root, engine, level, side):
    error, plan = errors(root, ["a", "b", "c"], StreamSpec(15, side, level, 1), engine, steps=16)
    warped = np.isin(plan["operation"], np.flatnonzero(GEOMETRIC)).any(axis=1).reshape(16, 15)
    exact = ~(warped | warped[:, ::-1]).ravel()
    assert error[exact].max() < 0.001 and error.mean() < 0.02


@pytest.mark.parametrize("quality", [90, "keep"])
def test_the_full_recipe_matches_on_photographs(tmp_path, engine, quality):
    for name in ("imagenet", "caltech101"):
        write(name, path=real(f"photos/{name}"), root=tmp_path, n=40, quality=quality)
    error, _ = errors(
        tmp_path, ["imagenet", "caltech101"], StreamSpec(20, 224, "full", 0), engine, 4
    )
    assert error.mean() < 0.01


def test_ordinary_jpegs_are_cropped_by_our_decoder_to_pillows_pixels(tmp_path, monkeypatch):
    (folder := tmp_path / "raw/a").mkdir(parents=True)
    for seed, subsampling in enumerate(["4:4:4", "4:2:2", "4:2:0", "4:2:0"]):
        image = picture(seed, 231 + seed, 200).convert("L" if seed == 3 else "RGB")
        image.save(folder / f"{seed}.jpg", subsampling=subsampling, quality=95)
    write("a", root=tmp_path, n_val=0, quality="keep")
    monkeypatch.setattr(PortableEngine, "decode", lambda *_: pytest.fail("libjpeg was asked"))
    error, _ = errors(tmp_path, ["a"], StreamSpec(20, 32, "crop", 0), "portable", 3)
    assert error.max() < 0.001


@pytest.mark.parametrize("side", [224, 64, 31])
def test_validation_matches_timms_transform_on_odd_shapes(tmp_path, engine, side):
    (tmp_path / "raw/a").mkdir(parents=True)
    sizes = [(1, 1), (3, 40), (256, 256), (333, 500), (499, 375), (2000, 90), (70, 45), (45, 71)]
    for seed, size in enumerate([*sizes, (50, 50)]):
        picture(seed, *size).save(tmp_path / f"raw/a/{seed}.png")
    folder = write("a", root=tmp_path, n=1, n_val=8)
    transform = timm.data.create_transform(side, interpolation="bicubic", crop_pct=0.875)
    expected = torch.stack([transform(image) for image in stored(folder, "val")])
    ((images, _),) = Loader("a", tmp_path, "val", resolution=side, engine=engine)
    assert ((images - expected).abs().mean(dim=(1, 2, 3)) * 255 * STD.max()).max() < 0.3


def test_the_pixels_depend_on_neither_the_engine_nor_the_workers(root):
    need_ffcv()
    first, *others = (
        batches(3, "a,b,c", root, batch_size=130, resolution=24, engine=engine, workers=workers)
        for engine, workers in (("ffcv", 1), ("ffcv", 7), ("portable", 4), ("nvjpeg", 2))
    )
    for other in others:
        torch.testing.assert_close(first, other, rtol=0, atol=0)


@pytest.fixture
def plain_sse2(tmp_path, monkeypatch):
    """New processes compile for the oldest x86-64 processor."""
    if platform.machine() != "x86_64":
        pytest.skip("the target is an x86 one")
    monkeypatch.setenv("NUMBA_CPU_NAME", "x86-64")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


@pytest.mark.usefixtures("plain_sse2")
def test_the_resize_built_for_plain_sse2_is_pillows(tmp_path):
    code = """
import sys, numpy as np
from ffcv_dsbias.kernels.native import allocate
from ffcv_dsbias.kernels.resize import axis_filter, resample
pixels, out = allocate(50 * 70 * 3), allocate(33 * 41 * 3)
pixels[: 50 * 70 * 3] = np.load(sys.argv[1]).ravel()
resample(pixels, 0, 70 * 3, axis_filter(70, 41, 0, 41), axis_filter(50, 33, 0, 33), False, out, 3)
np.save(sys.argv[1], out[: 33 * 41 * 3].reshape(33, 41, 3))
"""
    image = picture(0, 70, 50)
    np.save(tmp_path / "pixels.npy", np.asarray(image))
    python(code, tmp_path / "pixels.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "pixels.npy"), bicubic(image, 41, 33))


@pytest.mark.slow
@pytest.mark.usefixtures("plain_sse2")
def test_kernels_built_for_plain_sse2_give_the_same_pixels(root, tmp_path):
    code = """
import sys, torch, ffcv_dsbias
options = dict(resolution=40, augment="randaug", engine="portable")
loader = ffcv_dsbias.Loader("a,b,c", sys.argv[1], **options)
torch.save(next(iter(loader))[0], sys.argv[2])
"""
    python(code, root, tmp_path / "batch.pt")
    ((here, _),) = batches(1, "a,b,c", root, resolution=40, augment="randaug", engine="portable")
    assert np.abs(levels(torch.load(tmp_path / "batch.pt")) - levels(here)).mean() < 0.001
