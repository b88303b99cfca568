"""The Loader in someone's own loop: ranks, classes, ids, a transform and the input options."""

import pickle
import shutil
import warnings
from contextlib import closing

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset
from torchvision.transforms import v2

from ffcv_dsbias import DsbError, Loader, write
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.loader.backends.select import LoaderOptions
from ffcv_dsbias.selection.classes import open_run_sources
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.training.data.split import Split

from support import batches, class_folders, keys, levels, need_ffcv, picture, stored

SMALL = {"batch_size": 6, "resolution": 16}
XRAY = {"fit": "whole", "channels": 1, "normalise": "z_score"}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A workspace whose source `pets` has three classes."""
    root = tmp_path_factory.mktemp("labelled")
    class_folders(root / "in/train", 5)
    class_folders(root / "in/val", 2, seed=1)
    for name in ("pets", "more"):
        write(name, path=root / "in", root=root, classes=True)
    return root


def joined(batch_of_each_rank):
    return [torch.cat(items) for items in zip(*batch_of_each_rank, strict=True)]


def assert_same(first, second, **tolerance):
    torch.testing.assert_close(list(first), list(second), **{"rtol": 0, "atol": 0, **tolerance})


@pytest.mark.parametrize(("size", "world_size"), [(4, 3), (50, 3), (128, 2)])
def test_the_ranks_batches_together_are_the_one_process_batch(root, size, world_size):
    options = {"resolution": 16, "with_ids": True, "start_step": 5}
    whole = batches(2, "a,b,c", root, batch_size=size * world_size, **options)
    ranks = [
        batches(2, "a,b,c", root, batch_size=size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for step in range(2):
        assert [len(rank[step][0]) for rank in ranks] == [size] * world_size
        assert_same(joined(rank[step] for rank in ranks), whole[step], atol=1e-5)


@pytest.mark.parametrize(
    ("size", "sizes"),
    [(4, [[4, 2], [4, 2], [4, 2]]), (2, [[2, 2, 2]] * 3), (1, [[1] * 2] * 2 + [[1]] * 2)],
)
def test_validation_is_divided_with_every_image_once(root, size, sizes):
    names = "c" if size == 1 else "a,b,c"
    options = {"split": "val", "resolution": 16, "with_ids": True}
    world_size = len(sizes)
    loaders = [
        Loader(names, root, batch_size=size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    ranks = [list(loader) for loader in loaders]
    assert sorted([len(batch[0]) for batch in rank] for rank in ranks) == sorted(sizes)
    assert list(map(len, loaders)) == list(map(len, ranks))
    for step, whole in enumerate(Loader(names, root, batch_size=size * world_size, **options)):
        assert_same(joined(rank[step] for rank in ranks if step < len(rank)), whole)


def test_a_rank_with_no_validation_image_yields_nothing(root):
    lengths = [len(list(Loader("b", root, "val", rank=r, world_size=6, **SMALL))) for r in range(6)]
    assert sorted(lengths) == [0, 1, 1, 1, 1, 1]


def test_validation_with_no_rank_warns_in_a_process_group(root):
    earlier = Loader("a", root, "val", **SMALL)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with pytest.warns(UserWarning, match="every rank gets the same") as caught:
            iter(Loader("a", root, "val", **SMALL))
            iter(earlier)
        assert [warning.filename for warning in caught] == [__file__] * 2
        with warnings.catch_warnings(action="error"):
            iter(Loader("a", root, "val", rank=0, world_size=1, **SMALL))
            iter(Loader("a", root, **SMALL))
    finally:
        dist.destroy_process_group()


class WarningsOf(IterableDataset):
    def __init__(self, make_loader):
        self.make_loader = make_loader

    def __iter__(self):
        with warnings.catch_warnings(record=True, action="always") as caught:
            iter(self.make_loader())
        yield " ".join(str(warning.message) for warning in caught)


def test_a_loader_warns_in_a_dataloaders_worker_unless_it_was_given_its_rank_there(root):
    def make():
        return Loader("a", root, rank=0, world_size=2, engine="portable", **SMALL)

    def said(make_loader):
        return next(iter(DataLoader(WarningsOf(make_loader), None, num_workers=1)))

    outside = make()
    assert "every worker gets the same images" in said(lambda: outside)
    assert "every worker" not in said(make)


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_source_with_class_labels_yields_the_folder_of_each_image(labelled, split):
    loader = Loader("pets", labelled, split, augment="crop", with_ids=True, **SMALL)
    _, targets, ids = next(iter(pickle.loads(pickle.dumps(loader))))
    files = keys(labelled / "beton/pets", split)
    assert loader.classes == ["cat", "dog", "eel"]
    assert [loader.classes[t] for t in targets] == [files[i].split("/")[-2] for i in ids[:, 1]]


def test_mixed_images_have_a_share_for_every_class_even_one_that_n_leaves_out(labelled):
    ((_, hard),) = batches(1, "pets", labelled, augment="crop", **SMALL)
    ((_, soft),) = batches(1, "pets", labelled, **SMALL)
    torch.testing.assert_close(soft.sum(0), hard.bincount(minlength=3).float())
    ((_, soft),) = batches(1, "pets", labelled, n=1, **SMALL)
    assert sorted(soft.sum(0).tolist()) == [0, 0, 6]


def test_the_classes_of_several_sources_are_pooled_by_name(labelled, tmp_path):
    root = shutil.copytree(labelled, tmp_path / "root")
    class_folders(tmp_path / "zoo", 2, ("Dog", "ant"), seed=2)
    write("zoo", path=tmp_path / "zoo", root=root, classes=True, n_val=0)
    files = [keys(root / "beton" / name, "train") for name in ("pets", "zoo")]
    loader = Loader("pets,zoo", root, augment="crop", target="class", with_ids=True, **SMALL)
    assert loader.classes == ["ant", "cat", "dog", "eel"]
    for _, targets, ids in loader:
        folders = [files[source][index].split("/")[-2].lower() for source, index in ids.tolist()]
        assert [loader.classes[target] for target in targets] == folders
    assert Loader("pets", root, target="source").classes == ["pets"]


def test_several_labelled_sources_are_still_labelled_by_source(labelled):
    loader = Loader("pets,more", labelled, "val", batch_size=12, resolution=16)
    assert loader.classes == ["pets", "more"]
    assert next(iter(loader))[1].tolist() == [0] * 6 + [1] * 6


@pytest.mark.parametrize(
    ("labels", "targets", "classes"),
    [
        ([2, 0, 2], [2, 0, 2], ["0", "1", "2"]),
        ([7] * 3, [0] * 3, ["x"]),
        ([-1, 0, 1], [0] * 3, ["x"]),
    ],
)
def test_the_labels_of_a_file_from_ffcvs_writer_are_its_classes(tmp_path, labels, targets, classes):
    need_ffcv()
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    (tmp_path / "beton/x").mkdir(parents=True)
    fields = {"id": IntField(), "label": IntField(), "image": RGBImageField()}
    writer = DatasetWriter(str(tmp_path / "beton/x/val.beton"), fields, num_workers=1)
    writer.from_indexed_dataset([(9, label, picture(0, 24, 24)) for label in labels])
    loader = Loader("x", tmp_path, "val", **SMALL)
    assert (next(iter(loader))[1].tolist(), loader.classes) == (targets, classes)


def test_ids_name_the_stored_image_in_each_slot(root):
    options = {"augment": "none", "fit": "whole", "with_ids": True, "n": 4}
    ((images, targets, ids),) = batches(1, "c,a", root, batch_size=8, resolution=16, **options)
    assert (ids.dtype, ids[:, 0].tolist()) == (torch.int64, targets.tolist())
    assert sorted(ids.tolist()) == [[source, index] for source in (0, 1) for index in range(4)]
    for image, (source, index) in zip(levels(images), ids.tolist(), strict=True):
        original = Source(root, "ca"[source]).open("train").image(index)
        assert np.abs(image - np.asarray(original.resize((16, 16)))).mean() < 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rank": 1, "world_size": 3},
        {"split": "val", "dtype": torch.bfloat16},
        {"augment": "crop", "mixup": True, **XRAY},
        {"cue": "low_pass"},
    ],
)
def test_a_transform_that_does_nothing_gives_the_kernels_batches(root, options):
    options = {**SMALL, "with_ids": True, **options}
    plain = batches(6, "a,b,c", root, **options)  # enough for both MixUp and CutMix
    through = batches(6, "a,b,c", root, transform=lambda images: images, **options)
    assert_same(through, plain, atol=0.02 if "dtype" in options else 1e-4)
    assert through[0][0].is_contiguous(memory_format=torch.channels_last)


def test_a_transform_gets_unmixed_levels_and_its_result_is_mixed_and_normalised(root):
    seen = []

    def invert(images):
        seen.append(images.clone())
        return v2.functional.invert(v2.functional.to_dtype(images, torch.uint8, scale=True))

    ((inverted, _),) = batches(1, "a,b", root, transform=invert, **SMALL)
    ((mixed, _),) = batches(1, "a,b", root, **SMALL)
    ((unmixed, _),) = batches(1, "a,b", root, augment="randaug", **SMALL)
    np.testing.assert_allclose(seen[0].permute(0, 2, 3, 1) * 255, levels(unmixed), atol=0.01)
    np.testing.assert_allclose(levels(inverted), 255 - levels(mixed), atol=0.01)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda images: None, "must return a tensor, not NoneType"),
        (lambda images: images[:, :, :8], r"\(6, 3, 16, 16\), and returned \(6, 3, 8, 16\)"),
        (lambda images: images.long(), "floats from 0 to 1"),
        (lambda images: images * 0 + 255, "values from 255 to 255"),
        (lambda images: images * 0 - 0.5, "values from -0.5 to -0.5"),
        (lambda images: images.index_fill(3, torch.tensor(5), torch.nan), "from nan"),
    ],
)
@pytest.mark.parametrize("name", ["transform", "train_transform"])
def test_a_transform_that_returns_the_wrong_thing_is_explained(root, name, transform, message):
    with pytest.raises(DsbError, match=f"^{name} .*{message}"):
        batches(1, "a", root, **{name: transform}, **SMALL)


def test_a_train_transform_runs_first_and_in_shuffled_training_alone(root):
    options = {"train_transform": torch.ones_like, "transform": lambda images: images / 5}
    ((trained, _),) = batches(1, "a", root, **options, **SMALL)
    np.testing.assert_allclose(levels(trained), 51, atol=0.01)
    for in_order in ({"split": "val"}, {"shuffle": False}):
        plain = next(iter(Loader("a", root, **in_order, **SMALL)))[0]
        images = next(iter(Loader("a", root, **in_order, **options, **SMALL)))[0]
        np.testing.assert_allclose(levels(images), levels(plain) / 5, atol=0.01)


EACH_PATH = [{}, {"corner_patch": 40}, {"transform": lambda images: images}]


@pytest.mark.parametrize("options", EACH_PATH)
@pytest.mark.parametrize(("mean", "std"), [(0.5, 0.5), ((0.48, 0.46, 0.41), (0.27, 0.26, 0.28))])
def test_any_mean_and_std_give_what_torchvision_gives(root, options, mean, std):
    normalise = v2.Normalize(np.resize(mean, 3).tolist(), np.resize(std, 3).tolist())
    usual = batches(4, "a,b", root, **options, **SMALL)
    ours = batches(4, "a,b", root, mean=mean, std=std, **options, **SMALL)
    for (images, _), (expected, _) in zip(ours, usual, strict=True):
        unit = torch.from_numpy(levels(expected) / 255).permute(0, 3, 1, 2).float()
        torch.testing.assert_close(images, normalise(unit), rtol=0, atol=1e-4)


@pytest.mark.parametrize("options", EACH_PATH)
def test_uint8_is_the_nearest_grey_level_even_when_mixed(root, engine, options):
    options = {"engine": engine, "batch_size": 7, "resolution": 15, **options}
    usual = batches(6, "a,b", root, **options)  # enough for both MixUp and CutMix
    ours = batches(6, "a,b", root, dtype=torch.uint8, **options)
    for (images, targets), (expected, same_targets) in zip(ours, usual, strict=True):
        assert images.dtype == torch.uint8 and torch.equal(targets, same_targets)
        assert np.abs(images.permute(0, 2, 3, 1).numpy() - levels(expected)).max() < 0.501


@pytest.mark.parametrize(
    ("data", "augment"),
    [
        ({"cue": "patch_shuffle", "n": 5}, {}),
        ({"corruption": "noise:0.2"}, {"least_crop": 0.5}),
        ({**XRAY, "corner_patch": 56}, {"intensity": 0.5, "mixup": True}),
    ],
)
def test_the_input_options_give_the_batches_that_a_config_gives_a_run(root, tiny, data, augment):
    overrides = {f"data.{key}": value for key, value in data.items()}
    overrides |= {f"augment.{key}": value for key, value in {"level": "crop", **augment}.items()}
    config = load_config("small_cpu.yaml", tiny | overrides)
    cpu = LoaderOptions(torch.device("cpu"))
    options = {"batch_size": 12, "resolution": 32, "augment": "crop"}
    train, val = (Split(open_run_sources(config), split, config) for split in ("train", "val"))
    streams = {
        "train": train.for_training(cpu, 32).training(0),
        "val": val.for_evaluation(cpu).each_image_once(),
    }
    for split, stream in streams.items():
        with closing(stream), warnings.catch_warnings(action="ignore"):
            (ours,) = batches(1, "a,b,c", root, split, **options, **data, **augment)
            assert_same(ours, next(stream))
        (plain,) = batches(1, "a,b,c", root, split, **options)
        assert not torch.equal(ours[0], plain[0])


def test_n_says_that_it_leaves_validation_whole(root):
    with pytest.warns(UserWarning, match="only the training split"):
        loader = Loader("a", root, "val", n=2, **SMALL)
    assert sum(len(images) for images, _ in loader) == len(stored(root / "beton/a", "val"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank and world_size go together"),
        ({"rank": 2, "world_size": 2}, "rank must be a whole number from 0 to 1"),
        ({"n": 14}, r"n is 14, but .*b/train\.beton has only 13"),
        ({"cue": "edge"}, "^cue must be .*edges"),
        ({"cue": "patch_shuffle:5"}, "In cue, leave the size out"),
        ({"corruption": "noise"}, "^corruption must be"),
        ({"channels": 2}, "^channels must be"),
        ({"view": "cropped"}, "dsb views --sources a"),
        ({"cue": "mean_colour", **XRAY}, "Set normalise to imagenet"),
        ({"transform": "flip"}, "transform must be a function"),
        ({"target": "class"}, "a has images without a class"),
        ({"mean": 0.5}, "mean and std go together"),
        ({"mean": (124, 116, 104), "std": 58}, "Divide grey levels by 255"),
        ({"mean": (0.5, 0.5), "std": 1}, "mean must be a number, or one for each channel"),
        ({"mean": 0, "std": 0}, "std is above 0"),
        ({"mean": 0, "std": 1, "normalise": "z_score"}, "own mean and std"),
        ({"mean": 0, "std": 1, "dtype": torch.uint8}, "not normalised"),
        ({"split": "val", "shuffle": True}, "read in order"),
        ({"shuffle": False, "augment": "crop"}, "once and unaugmented"),
        ({"endless": True, "drop_last": True}, "no last batch"),
    ],
)
def test_a_bad_option_is_refused_by_the_name_that_the_caller_gave_it(root, options, message):
    with pytest.raises(DsbError, match=message):
        Loader("a,b", root, **SMALL, **options)
