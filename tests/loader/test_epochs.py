"""The Loader in place of a DataLoader: epochs, ranks, resuming, paths and Lightning."""

import json
import pickle
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
import torch.distributed as dist

from ffcv_dsbias import Dataset, DsbError, Loader

from support import batches, class_folders, fill_folder, levels, picture

SMALL = {"batch_size": 6, "resolution": 8, "with_ids": True, "workers": 1}


def ids_of(some_batches):
    return [tuple(pair) for *_, ids in some_batches for pair in ids.tolist()]


def assert_same(first, second):
    torch.testing.assert_close(list(first), list(second), rtol=0, atol=0)


def test_each_epoch_of_one_source_has_every_image_once_in_a_new_order_and_new_crops(root):
    loader = Loader("a", root, augment="crop", **SMALL)
    epochs = [list(loader) for _ in range(3)]
    assert (len(loader), loader.epoch, loader.counts) == (4, 3, {"a": 20})
    for epoch in epochs:
        assert [len(images) for images, *_ in epoch] == [6, 6, 6, 2]
        assert sorted(ids_of(epoch)) == [(0, index) for index in range(20)]
    assert len({tuple(ids_of(epoch)) for epoch in epochs}) == 3
    images = torch.cat([images for epoch in epochs for images, *_ in epoch])
    assert len(images.flatten(1).unique(dim=0)) == 60
    loader.set_epoch(1)
    assert_same(loader, epochs[1])
    assert_same(Loader("a", root, augment="crop", start_step=9, **SMALL), epochs[2][1:])


def test_a_pass_that_is_cut_short_is_followed_by_a_new_epoch(root):
    loader, whole = Loader("a", root, **SMALL), Loader("a", root, **SMALL)
    iter(loader)  # which takes no batch, and so is no pass
    assert_same(islice(loader, 2), list(whole)[:2])
    assert_same(loader, whole)


def test_drop_last_leaves_whole_batches_and_drops_other_images_in_each_epoch(root):
    loader = Loader("a", root, drop_last=True, **SMALL)
    first, second = set(ids_of(loader)), set(ids_of(loader))
    assert (len(loader), len(first), len(second)) == (3, 18, 18) and first != second
    with pytest.raises(DsbError, match="leaves no batch of 256"):
        len(Loader("a", root, drop_last=True))


def test_several_sources_have_equal_shares_until_the_largest_has_been_seen(root, tmp_path):
    many = fill_folder(tmp_path / "many/train", 72, width=9, height=9)
    few = fill_folder(tmp_path / "few/train", 50, seed=1, width=9, height=9)
    loader = Loader([many, few], tmp_path, augment="none", **SMALL)
    assert (len(loader), loader.classes) == (24, ["many", "few"])
    for _ in range(3):
        epoch = list(loader)
        assert all(targets.bincount().tolist() == [3, 3] for _, targets, _ in epoch)
        seen = Counter(ids_of(epoch))
        assert [seen[0, index] for index in range(72)] == [1] * 72
        assert sorted(seen[1, index] for index in range(50)) == [1] * 28 + [2] * 22
    assert len(Loader("a,b,c", root, batch_size=50)) == 3  # whole batches for 128 images


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(("size", "world_size", "steps"), [(3, 2, 3), (2, 3, 3), (4, 2, 2)])
def test_ranks_get_as_many_batches_and_together_every_image_once(
    root, size, world_size, steps, shuffle
):
    options = {**SMALL, "batch_size": size, "world_size": world_size, "shuffle": shuffle}
    loaders = [Loader("b", root, rank=rank, **options) for rank in range(world_size)]
    ranks = [list(loader) for loader in loaders]
    assert {*map(len, loaders), *map(len, ranks)} == {steps}
    assert sorted(pair for rank in ranks for pair in ids_of(rank)) == [(0, i) for i in range(13)]
    assert all(0 < len(images) <= size for rank in ranks for images, *_ in rank)


def test_batches_of_one_image_are_filled_up_so_that_no_rank_waits(root):
    options = {**SMALL, "batch_size": 1, "world_size": 2}
    first, second = (ids_of(Loader("b", root, rank=rank, **options)) for rank in range(2))
    assert (len(first), len(second), len({*first, *second})) == (7, 7, 13)


def test_training_takes_its_rank_from_a_process_group_that_starts_later(root, monkeypatch):
    loader = Loader("a", root, **SMALL)
    expected = list(Loader("a", root, rank=1, world_size=2, **SMALL))
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(dist, name, lambda value=value: value)
    assert len(loader) == 2
    assert_same(loader, expected)


def test_without_shuffle_the_training_split_comes_once_in_order_and_unaugmented(root):
    loader = Loader("b,a", root, shuffle=False, fit="whole", **SMALL)
    first = list(loader)
    assert ids_of(first) == [(0, i) for i in range(13)] + [(1, i) for i in range(20)]
    expected = [image.resize((8, 8)) for name in "ba" for image, _ in Dataset(name, root)]
    assert np.abs(levels(torch.cat([images for images, *_ in first])) - expected).mean() < 0.5
    assert_same(loader, first)


@pytest.mark.parametrize("taken", [0, 2, 4])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_loaded_state_goes_on_with_the_same_batches(root, taken, sets_epoch):
    whole = Loader("a", root, **SMALL)
    expected = [batch for _ in range(3) for batch in whole]
    stopped = Loader("a", root, **SMALL)
    done = [*stopped, *islice(stopped, taken)]
    resumed = Loader("a", root, **SMALL)
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    for epoch in range(resumed.epoch, 3):
        if sets_epoch:
            resumed.set_epoch(epoch)
        done += resumed
    assert_same(done, expected)


def test_an_endless_loader_resumes_and_has_no_epochs(root):
    stopped, resumed = (Loader("a", root, endless=True, **SMALL) for _ in range(2))
    list(islice(stopped, 7))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(islice(resumed, 2), batches(9, "a", root, **SMALL)[7:])
    with pytest.raises(DsbError, match="no epochs"):
        resumed.set_epoch(1)
    with pytest.raises(TypeError, match="no len"):
        len(resumed)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed 0"),
        ({"batch_size": 5}, "whole_batch_size 6"),
        ({"n": 19}, "images"),
        ({"endless": True}, "order in epochs"),
    ],
)
def test_a_state_from_within_another_loaders_epoch_is_refused(root, change, named):
    stopped = Loader("a", root, **SMALL)
    next(iter(stopped))
    with pytest.raises(DsbError, match=f"saved with {named}"):
        Loader("a", root, **SMALL | change).load_state_dict(stopped.state_dict())


def test_a_folder_is_written_once_and_again_when_its_files_change(tmp_path):
    folder = class_folders(tmp_path / "pets", 4)
    train = Loader(folder, tmp_path / "ws", **SMALL)
    (file,) = tmp_path.glob("ws/beton/*/train.beton")
    written = file.stat().st_ino
    val = Loader(str(folder), tmp_path / "ws", "val", **SMALL)
    assert (train.classes, train.counts, val.counts) == (
        ["cat", "dog", "eel"],
        {"pets": 10},
        {"pets": 2},
    )
    assert file.stat().st_ino == written
    picture(0, 9, 9).save(folder / "cat/new.png")
    assert Loader(folder, tmp_path / "ws").counts == {"pets": 11}


def test_a_folder_that_is_named_as_a_split_is_read_whole_and_only_as_that(tmp_path):
    train = class_folders(tmp_path / "pets/train", 4)
    val = class_folders(tmp_path / "pets/val", 2, seed=1)
    assert Loader(train, tmp_path / "ws").counts == {"pets": 12}
    ((images, targets),) = Loader(val, tmp_path / "ws", "val", resolution=8)
    assert levels(images).mean(axis=(1, 2)).argmax(axis=1).tolist() == targets.tolist()
    assert sorted(targets.tolist()) == [0, 0, 1, 1, 2, 2]
    with pytest.raises(DsbError, match="named as the train split"):
        Loader(train, tmp_path / "ws", "val")


def test_a_written_folder_or_a_beton_file_gives_the_batches_of_its_name(root, tmp_path):
    lone = shutil.copy(root / "beton/a/train.beton", tmp_path / "a.beton")
    expected = list(Loader("a", root, **SMALL))
    for path in (root / "beton/a", str(root / "beton/a/train.beton"), lone):
        loader = Loader(path, tmp_path / "unused", **SMALL)
        assert_same(pickle.loads(pickle.dumps(loader)), expected)
    assert not (tmp_path / "unused").exists()
    with pytest.raises(DsbError, match="named as the train split"):
        Loader(root / "beton/a/train.beton", split="val")
    with pytest.raises(DsbError, match="listed twice"):
        Loader([lone, str(lone)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("limit", [None, 3])
def test_lightning_validates_each_epoch_and_resumes_with_the_same_batches(
    root, tmp_path, monkeypatch, limit
):
    lightning = pytest.importorskip("lightning.pytorch")
    monkeypatch.chdir(tmp_path)

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.trained, self.validated = [], Counter()

        def training_step(self, batch):
            self.trained.append(batch)
            return self.weight * batch[0].mean()

        def validation_step(self, batch):
            self.validated[self.current_epoch] += len(batch[0]) * (not self.trainer.sanity_checking)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(checkpoint=None, **settings):
        model = Recorder()
        loaders = (Loader("a", root, split, **SMALL) for split in ("train", "val"))
        if limit:
            settings["limit_train_batches"] = limit
        lightning.Trainer(max_epochs=3, **settings).fit(model, *loaders, ckpt_path=checkpoint)
        return model

    steps = limit or 4
    model = fit()
    plain = Loader("a", root, **SMALL)
    assert model.validated == {0: 7, 1: 7, 2: 7}
    assert_same(model.trained, [batch for _ in range(3) for batch in islice(plain, steps)])

    kinds = {"epoch": {}, "step": {"every_n_train_steps": steps + 2}}
    savers = [
        lightning.callbacks.ModelCheckpoint(kind, "{step}", save_top_k=-1, **when)
        for kind, when in kinds.items()
    ]
    fit(callbacks=savers, logger=False)
    for kind, step in (("epoch", steps), ("step", steps + 2)):
        assert_same(fit(f"{kind}/step={step}.ckpt", logger=False).trained, model.trained[step:])
