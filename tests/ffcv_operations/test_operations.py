"""Our operations in an unpatched ffcv.Loader, against Pillow and timm.

FFCV compiles every Loader's pipelines, so the tests share one that has a branch for each.
"""

import contextlib
import io
import runpy
import shutil
import sys

import numba
import numpy as np
import pytest
import timm.data
import torch

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.loader.plan.operations import GEOMETRIC, SKIP
from ffcv_dsbias.store.reader import BetonFile

from support import (
    REPOSITORY,
    bicubic,
    flip_bit,
    need_ffcv,
    picture,
    stored,
    timm_operation,
)

HEIGHT, WIDTH = 24, 36
COUNT, CLASSES = 14, 5


@pytest.fixture(scope="module")
def ffcv():
    need_ffcv()
    import ffcv.fields.decoders
    import ffcv.transforms

    return ffcv


@pytest.fixture(scope="module")
def ops(ffcv):
    import ffcv_dsbias.ffcv

    return ffcv_dsbias.ffcv


@pytest.fixture(scope="module")
def files(ffcv, tmp_path_factory):
    """The same pictures in a file of ours, and as JPEGs and raw pixels in one of FFCV's writer."""
    folder = tmp_path_factory.mktemp("files")
    pictures = [picture(seed, 150 + 9 * seed, 250 - 7 * seed) for seed in range(COUNT)]
    items = [(image, number % CLASSES) for number, image in enumerate(pictures)]
    field = ffcv.fields.RGBImageField("smart", smart_threshold=pictures[2].width * 236 * 3)
    fields = {"image": field, "label": ffcv.fields.IntField()}
    with contextlib.redirect_stderr(io.StringIO()):
        ffcv.DatasetWriter(str(folder / "train.beton"), fields, num_workers=1).from_indexed_dataset(
            items
        )
    assert set(BetonFile(folder / "train.beton").entries["mode"]) == {0, 1}
    ours = write("ours", path=items, root=folder, classes=True, n_val=0)
    return {"theirs": folder / "train.beton", "ours": ours / "train.beton"}


@pytest.fixture
def uncompiled(ffcv, monkeypatch):
    """FFCV's own switch, which spares its compilation. Our kernels stay compiled."""
    monkeypatch.setattr(ffcv.pipeline.Compiler, "is_enabled", False)


def make_loader(ffcv, path, pipelines, **options):
    options = {"batch_size": 6, "num_workers": 1, "seed": 5, "drop_last": False, **options}
    return ffcv.Loader(str(path), pipelines=pipelines, **options)


def recipe(ffcv, ops, path, **options):
    """Yields crops, their labels, the crops augmented, those mixed, the shares, and centres."""
    branch = ffcv.pipeline.PipelineSpec
    crop = ops.RandomResizedCropDecoder((HEIGHT, WIDTH), scale=(0.2, 0.6), ratio=(1, 2))
    label = ffcv.fields.decoders.IntDecoder()
    augment, mix = ops.RandAugment(), ops.MixUpCutMix(CLASSES)
    pipelines = {
        "image": [crop],
        "label": [label],
        "augmented": branch(crop, transforms=[augment]),
        "mixed": branch(augment, transforms=[mix.images]),
        "shares": branch(label, transforms=[mix.labels]),
        "centre": branch("image", ops.CenterCropDecoder((HEIGHT, WIDTH), 224 / 256)),
    }
    return make_loader(ffcv, path, pipelines, **options)


def epoch_of(loader):
    return [[np.array(item) for item in batch] for batch in loader]


def spy_on(monkeypatch, name):
    """Lists the arguments of each call of a kernel that draws into them."""
    module, _, function = name.rpartition(".")
    owner = sys.modules[f"ffcv_dsbias.ffcv.{module}"]
    kernel, calls = getattr(owner, function), []
    monkeypatch.setattr(owner, function, lambda *given: (kernel(*given), calls.append(given)))
    return calls


@pytest.mark.parametrize(("name", "is_compiled"), [("theirs", True), ("ours", False)])
def test_every_operation_matches_pillow_and_timm(
    ffcv, ops, files, monkeypatch, request, name, is_compiled
):
    if not is_compiled:
        request.getfixturevalue("uncompiled")
    boxes = spy_on(monkeypatch, "decoders.draw_crops")
    layers = spy_on(monkeypatch, "randaugment.draw_layers")
    mixings = spy_on(monkeypatch, "mixing.draw_mixing")
    originals = stored(files[name].parent)
    loader = recipe(ffcv, ops, files[name], batch_size=COUNT)
    for epoch in range(8):
        ((crops, labels, augmented, mixed, shares, centres),) = epoch_of(loader)
        for slot, (image, row) in enumerate(zip(originals, boxes[epoch][0], strict=True)):
            x, y, width, height = row[["box_x", "box_y", "box_width", "box_height"]].item()
            assert 0.19 < width * height / (image.width * image.height) < 0.61
            assert 0.98 < width / height < 2.04
            expected = bicubic(image.crop((x, y, x + width, y + height)), WIDTH, HEIGHT)
            np.testing.assert_array_equal(crops[slot], expected)

            y, x, side, _ = ffcv.fields.rgb_image.get_center_crop(*image.size[::-1], 0, 224 / 256)
            centre = bicubic(image.crop((x, y, x + side, y + side)), WIDTH, HEIGHT)
            np.testing.assert_array_equal(centres[slot], centre)

            operations, arguments = (drawn[slot] for drawn in layers[epoch][2:])
            for operation, argument in zip(operations, arguments, strict=True):
                if operation != SKIP:
                    expected = timm_operation(expected, operation, argument)
            error = np.abs(augmented[slot] - np.asarray(expected, float)).mean()
            assert error <= (0.5 if GEOMETRIC[operations[operations != SKIP]].any() else 0)
        assert_mixed_as_by_timm(augmented, labels, mixings[2 * epoch][0][0], mixed, shares)
    assert {plan[0]["cutmix"] for plan, *_ in mixings} == {0, 1}
    assert len(np.unique([operations for _, _, operations, _ in layers])) > 12


def assert_mixed_as_by_timm(images, labels, row, mixed, shares):
    share = float(row["share"])
    expected = share * images + (1 - share) * images[::-1]
    if row["cutmix"]:
        x, y, width, height = row[["patch_x", "patch_y", "patch_width", "patch_height"]].item()
        expected = images.astype(float)
        expected[:, y : y + height, x : x + width] = images[::-1, y : y + height, x : x + width]
        assert x + width <= WIDTH and y + height <= HEIGHT
        assert share == pytest.approx(1 - width * height / (WIDTH * HEIGHT))
    assert np.abs(mixed - expected).max() < 0.501
    targets = timm.data.mixup.mixup_target(torch.from_numpy(labels), CLASSES, share)
    np.testing.assert_allclose(shares, targets, atol=1e-6)


@pytest.mark.usefixtures("uncompiled")
def test_the_seed_and_the_epoch_decide_the_draws_and_the_threads_do_not(ffcv, ops, files):
    def pixels(epochs=1, first=0, **options):
        loader = recipe(ffcv, ops, files["theirs"], **options)
        loader.next_epoch = first
        return [b"".join(x.tobytes() for b in epoch_of(loader) for x in b) for _ in range(epochs)]

    first, second = pixels(2)
    threads = min(3, numba.config.NUMBA_NUM_THREADS)
    assert pixels(2, num_workers=threads) == [first, second]
    assert pixels(first=1) == [second]
    assert len({first, second, *pixels(seed=6)}) == 3


@pytest.mark.usefixtures("uncompiled")
def test_two_decoders_crop_apart_and_the_size_may_change_between_epochs(ffcv, ops, files):
    one, other = (ops.RandomResizedCropDecoder((8, 8)) for _ in range(2))
    view = ffcv.pipeline.PipelineSpec("image", other)
    loader = make_loader(ffcv, files["ours"], {"image": [one], "label": None, "view": view})
    first, second = epoch_of(loader)[0]
    assert first.shape == second.shape == (6, 8, 8, 3) and (first != second).mean() > 0.9
    one.output_size = 16, 12
    assert epoch_of(loader)[-1][0].shape == (2, 16, 12, 3)


@pytest.mark.usefixtures("uncompiled")
def test_damage_to_our_file_is_raised_in_the_training_loop(ffcv, ops, files, tmp_path):
    path = shutil.copytree(files["ours"].parent, tmp_path / "ours") / "train.beton"
    flip_bit(path, int(BetonFile(path).entries["offset"][7]) + 900)
    with pytest.raises(DsbError, match="sample 7: it does not match its checksum"):
        epoch_of(recipe(ffcv, ops, path))


@pytest.mark.usefixtures("uncompiled")
def test_a_pipeline_that_would_give_wrong_targets_is_refused(ffcv, ops, files):
    def run(images, labels):
        pipelines = {
            "image": [ops.CenterCropDecoder((8, 8), 1), *images],
            "label": [ffcv.fields.decoders.IntDecoder(), *labels],
        }
        epoch_of(make_loader(ffcv, files["theirs"], pipelines))

    mix, too_few = ops.MixUpCutMix(CLASSES), ops.MixUpCutMix(3)
    for images, labels, message in [
        ([mix.images], [], "mixed together"),
        ([], [mix.labels], "mixed together"),
        ([too_few.images], [too_few.labels], "has the label 3, and num_classes is 3"),
        ([ffcv.transforms.ToTensor(), ops.RandAugment()], [], "before ToTensor"),
        ([mix.images], [ffcv.transforms.ToTensor(), mix.labels], "right after IntDecoder"),
    ]:
        with pytest.raises(DsbError, match=message):
            run(images, labels)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("RandomResizedCropDecoder", [224], "output_size must be two numbers"),
        ("RandomResizedCropDecoder", [(8, 8), (0.9, 0.1)], r"scale\[1\] must be .* at least 0.9"),
        ("CenterCropDecoder", [(8, 8), 256 / 224], "ratio must be"),
        ("RandAugment", [2, 30], "magnitude must be a number from 0 to 10"),
        ("MixUpCutMix", [10, 0], "mixup_alpha must be"),
    ],
)
def test_a_bad_argument_is_named(ops, name, arguments, message):
    with pytest.raises(DsbError, match=message):
        getattr(ops, name)(*arguments)


@pytest.mark.usefixtures("uncompiled")
def test_the_example_runs_our_decoder_beside_ffcvs_own_transforms(files, monkeypatch, capsys):
    words = [files["theirs"], "--batch-size", 7, "--resolution", 4, "--workers", 1]
    monkeypatch.setattr(sys, "argv", ["example", *map(str, words)])
    runpy.run_path(str(REPOSITORY / "examples/ffcv_pipeline.py"), run_name="__main__")
    assert capsys.readouterr().out.count(f": {COUNT} images") == 3
