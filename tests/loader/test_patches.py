"""Patches, against Pillow's decoding of the whole stored image."""

from itertools import islice

import numpy as np
import pytest
import torch

from ffcv_dsbias import DsbError, Loader, write
from ffcv_dsbias.config.input_spec import InputSpec
from ffcv_dsbias.loader.plan.corruption import Corruption
from ffcv_dsbias.loader.plan.patches import fixed_places, place_patches
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.plan.schema import blank_plan

from support import batches, levels, open_stream, picture, stored

CPU = torch.device("cpu")
SIZES = [(1, 1), (9, 70), (70, 9), (32, 32), (33, 47), (48, 48), (150, 97), (97, 150)]


def write_sizes(root, quality):
    (root / "raw/a").mkdir(parents=True)
    for seed, size in enumerate(SIZES * 2):
        picture(seed, *size).save(root / f"raw/a/{seed}.jpg", subsampling=seed % 3)
    return write("a", root=root, n=12, n_val=4, quality=quality)


def by_pillow(image, row, side):
    x, y = row["box_x"], row["box_y"]
    patch = np.asarray(image)[y : y + side, x : x + side]
    patch = np.pad(patch, [(0, side - len(patch)), (0, side - patch.shape[1]), (0, 0)], "edge")
    return patch[:, ::-1] if row["flip"] else patch


def assert_pillows(stream, originals, steps=6):
    plans = islice(stream.planner.training(0, stream.batch_size), steps)
    for plan, (images, _) in zip(plans, stream.training(0), strict=False):
        expected = [by_pillow(originals[row["index"]], row, 32) for row in plan]
        np.testing.assert_array_equal(levels(images).round(), expected)


@pytest.mark.parametrize("level", ["none", "crop"])
@pytest.mark.parametrize("quality", [90, "keep", "raw"])
def test_a_patch_is_the_stored_pixels_with_a_short_edge_repeated(tmp_path, engine, quality, level):
    folder = write_sizes(tmp_path, quality)
    spec = StreamSpec(12, 32, level, 0, None, InputSpec(fit="patch"))
    assert_pillows(open_stream(tmp_path, spec, CPU, engine, names="a"), stored(folder))


@pytest.mark.parametrize("decoder", ["portable", "nvjpeg"])
def test_the_gpus_kernels_give_the_same_patches(tmp_path, triton_device, decoder):
    folder = write_sizes(tmp_path, 90)
    spec = StreamSpec(12, 32, "none", 0, None, InputSpec(fit="patch"))
    stream = open_stream(tmp_path, spec, triton_device, decoder, names="a", kernels="triton")
    if decoder == "nvjpeg" and triton_device.type == "cuda":
        pytest.skip("nvJPEG's pixels differ a little from the host's")
    assert_pillows(stream, stored(folder), steps=1)


def test_random_patches_start_on_the_grid_and_reach_every_place_on_it_alike(tmp_path):
    (tmp_path / "raw/a").mkdir(parents=True)
    for seed in range(3):
        picture(seed, 90, 64).save(tmp_path / f"raw/a/{seed}.png")
    write("a", root=tmp_path, n=2, n_val=1)
    spec = StreamSpec(120, 32, "none", 0, None, InputSpec(fit="patch"))
    planner = open_stream(tmp_path, spec, CPU, names="a").planner
    plan = np.concatenate(list(islice(planner.training(0, 120), 40)))
    places, counts = np.unique(plan[["box_x", "box_y"]].tolist(), axis=0, return_counts=True)
    assert places.tolist() == [[x, y] for x in (0, 16, 32, 48) for y in (0, 16, 32)]
    assert np.abs(counts / 400 - 1).max() < 0.25


def test_the_fixed_patches_start_at_the_centre_and_cover_the_image():
    plan = blank_plan(24, 64)
    plan["width"], plan["height"] = 512, 384
    place_patches(plan, fixed_places(24), 64)
    assert (plan["box_x"][0], plan["box_y"][0]) == (224, 160)
    ninths = {(3 * (row["box_x"] + 32) // 512, 3 * (row["box_y"] + 32) // 384) for row in plan}
    assert len(ninths) == 9


def test_an_images_validation_patches_are_consecutive_rows_of_one_batch(root):
    options = {"resolution": 32, "fit": "patch", "patches": 5, "batch_size": 4}
    found = list(Loader("a,b", root, "val", **options))
    assert [len(images) for images, _ in found] == [20, 20, 20]
    assert torch.cat([labels for _, labels in found]).tolist() == [0] * 35 + [1] * 25
    patches = levels(torch.cat([images for images, _ in found])).round().reshape(12, 5, 32, 32, 3)
    originals = stored(root / "beton/a", "val") + stored(root / "beton/b", "val")
    for image, of_image in zip(originals, patches, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(np.asarray(image), (32, 32, 3))
        on_grid = windows[::16, ::16].reshape(-1, 32, 32, 3)
        assert all((on_grid == patch).all(axis=(1, 2, 3)).any() for patch in of_image)


def test_patches_depend_on_neither_the_workers_nor_the_first_step(root):
    options = {"resolution": 32, "fit": "patch", "augment": "none", "batch_size": 9}
    whole = batches(4, "a,b,c", root, workers=1, **options)
    later = batches(2, "a,b,c", root, workers=3, start_step=2, **options)
    torch.testing.assert_close(later, whole[2:], rtol=0, atol=0)


@pytest.mark.parametrize("side", [128, 132])
def test_the_grid_of_low_res_starts_at_the_patch_whatever_the_images_size(side):
    plan = blank_plan(24, 32)
    plan["width"] = plan["height"] = side
    place_patches(plan, fixed_places(24), 32)
    Corruption("low_res", 7, 32, "val", "patch").add_to(plan, np.zeros(1, np.int64))
    assert not plan["grid_origin"].any()


def test_several_patches_without_the_fit_for_them_are_refused(root):
    with pytest.raises(DsbError, match="patches needs fit patch"):
        Loader("a", root, "val", patches=4)
