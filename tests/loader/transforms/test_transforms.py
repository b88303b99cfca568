from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.config.input_spec import CUES, InputSpec
from ffcv_dsbias.loader.cpu.sample import GOOD, ONE_CHANNEL
from ffcv_dsbias.loader.plan.corruption import Corruption
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.transforms.pictures import as_pictures
from ffcv_dsbias.store.reader import BetonFile

from support import bicubic, fill_folder, flip_bit, levels, open_stream, stored

CPU = torch.device("cpu")


def first(root, input_spec, level="none", split="train", device=CPU, size=12, side=32, **options):
    stream = open_stream(
        root, StreamSpec(size, side, level, 0, None, input_spec), device, split=split, **options
    )
    with closing(stream.training(0) if split == "train" else stream.each_image_once()) as batches:
        return next(batches)


def test_seeds_as_targets_yields_each_images_seed_and_leaves_the_plan_its_labels(root):
    stream_spec = StreamSpec(6, 8, "crop", 0, None, InputSpec(seeds_as_targets=True))
    stream = open_stream(root, stream_spec, CPU)
    plan = next(stream.planner.training(0, 6))
    _, targets = next(stream.training(0))
    assert targets.tolist() == plan["sample_seed"].tolist()
    assert len(set(targets.tolist())) == 6
    assert plan["label"].tolist() == plan["source"].tolist()


@pytest.mark.parametrize("level", ["none", "full"])
def test_a_transformed_input_is_mixed_and_normalised_as_the_plain_one(root, engine, level):
    def batches(input_spec):
        stream = open_stream(root, StreamSpec(9, 32, level, 0, None, input_spec), CPU, engine)
        return list(islice(stream.training(0, 3, range(1, 7)), 8))

    transformed = batches(InputSpec(corner_patch=1))  # which rounds to no patch at this resolution
    for fused, (images, targets) in zip(batches(InputSpec()), transformed, strict=True):
        assert torch.allclose(images, fused[0], atol=1e-5) and torch.equal(targets, fused[1])
        assert images.is_contiguous(memory_format=torch.channels_last)


def test_the_x_ray_input_is_the_whole_grey_image_as_z_scores(root):
    input_spec = InputSpec(fit="whole", channels=1, z_score=True, corner_patch=35)
    images, _ = first(root, input_spec, split="val", size=7)
    expected = np.array([bicubic(i, 32, 32).convert("L") for i in stored(root / "beton/a", "val")])
    expected[:, :5, :5] = expected[:, :5, -5:] = 0
    scores = stats.zscore(expected.astype(float), axis=(1, 2))
    assert images.shape == (7, 1, 32, 32) and np.abs(images[:, 0].numpy() - scores).max() < 0.05
    assert (
        np.corrcoef(as_pictures(images, input_spec)[0, ..., 2].ravel(), expected[0].ravel())[0, 1]
        > 0.999
    )


def test_a_corruption_of_the_whole_image_has_the_outputs_grid(root):
    stream_spec = StreamSpec(
        4, 32, "none", 0, Corruption("low_res", 8, 32, "val", "whole"), InputSpec(fit="whole")
    )
    images = levels(next(open_stream(root, stream_spec, CPU, split="val").each_image_once())[0])
    for image, original in zip(images, stored(root / "beton/a", "val"), strict=False):
        expected = bicubic(bicubic(bicubic(original, 32, 32), 8, 8), 32, 32)
        assert np.abs(image - expected).mean() < 1


def test_mixup_alone_blends_unaugmented_images_and_never_cuts(root):
    plain, mixed = (
        open_stream(root, StreamSpec(6, 16, "none", 0, None, InputSpec(mixup=on)), CPU)
        for on in (False, True)
    )
    plans = islice(mixed.planner.training(0, 6), 12)
    for plan, (unmixed, _), (images, targets) in zip(
        plans, plain.training(0), mixed.training(0), strict=False
    ):
        share = plan["share"][0]
        assert torch.allclose(images, share * unmixed + (1 - share) * unmixed.flip(0), atol=1e-4)
        assert targets.shape == (6, 3) and share < 1


def test_the_13_transforms_depend_on_the_image_and_not_on_the_thread(root):
    input_spec = InputSpec(channels=1, intensity=0.2)
    one, two = (first(root, input_spec, workers=workers)[0] for workers in (1, 3))
    plain = first(root, InputSpec(channels=1))[0]
    assert torch.equal(one, two) and one.isfinite().all()
    assert (one - plain).abs().mean(dim=(1, 2, 3)).min() > 0.01
    assert np.corrcoef(one.flatten(), plain.flatten())[0, 1] > 0.2


def test_validations_shuffles_are_the_same_each_time_and_say_nothing_of_the_source(root):
    def sample_seeds(split, seed=0):
        stream_spec = StreamSpec(18, 8, "none", seed, None, InputSpec(cue="pixel_shuffle"))
        planner = open_stream(root, stream_spec, CPU, split=split).planner
        plans = planner.training(0, 18) if split == "train" else planner.each_image_once()
        return next(plans)["sample_seed"]

    assert np.array_equal(sample_seeds("val"), sample_seeds("val", seed=1))
    assert len({*sample_seeds("val"), *sample_seeds("train"), *sample_seeds("train", seed=1)}) == 54


@pytest.mark.parametrize("level", ["none", "randaug"])
def test_grey_sources_take_one_channel_and_give_the_same_pixels(tmp_path, engine, level):
    write("a", path=fill_folder(tmp_path / "a", 9), root=tmp_path, grey_square=True, short_side=75)
    write("b", path=tmp_path / "a", root=tmp_path)  # in colour, which the grey decoder declines
    options = {"level": level, "side": 37, "names": "ab", "engine": engine}
    colour, _ = first(tmp_path, InputSpec(fit="whole"), **options)
    grey, _ = first(tmp_path, InputSpec(fit="whole", channels=1), **options)
    expected = [Image.fromarray(i).convert("L") for i in levels(colour).round().astype(np.uint8)]
    assert np.array_equal(as_pictures(grey, InputSpec(channels=1))[..., 0], expected)

    stream = open_stream(
        tmp_path, StreamSpec(4, 37, "none", 0, None, InputSpec(channels=1)), CPU, engine, names="ab"
    )
    plan = next(stream.planner.training(0, 4))
    load = stream.engine.slot_loader(stream.files, plan)
    states = [load(slot, np.empty(9999, np.uint8)) for slot in range(4)]
    assert states == [GOOD if source else ONE_CHANNEL for source in plan["source"]]


def test_damage_is_an_error_in_a_transformed_input_too(own_root, engine):
    path = own_root / "beton/b/train.beton"
    for entry in BetonFile(path).entries:
        flip_bit(path, int(entry["offset"] + entry["size"] // 2))
    with pytest.raises(DsbError, match=r"b/train\.beton, sample \d+: it does not match"):
        first(own_root, InputSpec(cue="edges"), "full", engine=engine)


@pytest.mark.gpu
def test_the_gpu_backend_gives_the_cpus_input(root):
    x_ray = InputSpec(fit="whole", channels=1, z_score=True, corner_patch=30, intensity=0.5)
    for input_spec in [x_ray, *(InputSpec(cue=name) for name in CUES)]:
        on_gpu, _ = first(
            root,
            input_spec,
            "crop",
            device=torch.device("cuda", 0),
            engine="portable",
            kernels="triton",
        )
        assert torch.allclose(on_gpu.cpu(), first(root, input_spec, "crop")[0], atol=1e-4), (
            input_spec
        )
