import random

import pytest

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.readers.formats import webdataset
from ffcv_dsbias.readers.items import Columns, Limits
from ffcv_dsbias.readers.locate import open_source
from ffcv_dsbias.store.source import Source

from support import (
    class_folders,
    dsb,
    fill_folder,
    jpeg_of,
    keys,
    picture,
    pictures,
    put,
    tar_of,
    write_small,
)


def labelled(root, name, split):
    source = Source(root, name)
    return [source.manifest.classes[label] for label in source.open(split).labels()]


def test_labels_and_the_official_split_are_kept_and_can_be_learnt(tmp_path, tiny):
    for seed, (split, count) in enumerate([("train", 8), ("val", 3), ("test", 2)]):
        class_folders(tmp_path / "raw/imagenet" / split, count, seed=seed)
    folder = write("imagenet", root=tmp_path, classes=True)
    for split, count in (("train", 24), ("val", 9)):
        parts = [key.split("/") for key in keys(folder, split)]
        assert [part[0] for part in parts] == [split] * count
        assert labelled(tmp_path, "imagenet", split) == [part[1] for part in parts]
    tiny |= {"data.root": tmp_path, "data.sources": "imagenet", "training.steps": 40}
    result = train("small_cpu", tiny | {"data.labels": "eel,cat", "training.learning_rate": 0.01})
    assert result["confusion"] == [[3, 0], [0, 3]] and result["sources"] == ["eel", "cat"]
    with pytest.raises(DsbError, match="Did you mean dog"):
        train("small_cpu", tiny | {"data.labels": "dogs,cat"})


def test_a_tar_of_tars_has_a_class_in_each_and_shards_have_none(tmp_path):
    inner = {
        f"{name}.tar": tar_of({f"{i}.jpg": jpeg_of(picture([k, i])) for i in range(3)})
        for k, name in enumerate(["ant", "bee"])
    }
    (tmp_path / "all.tar").write_bytes(tar_of(inner))
    write("x", path=tmp_path / "all.tar", root=tmp_path, classes=True, n_val=0)
    assert sorted(labelled(tmp_path, "x", "train")) == ["ant"] * 3 + ["bee"] * 3
    (tmp_path / "0.tar").write_bytes(inner["ant.tar"])
    with pytest.raises(DsbError, match="folder named after its class"):
        write("y", path=tmp_path / "0.tar", root=tmp_path, classes=True)
    with pytest.raises(DsbError, match="only one class"):
        write("y", path=fill_folder(tmp_path / "one", 1), root=tmp_path, classes=True, n_val=0)


@pytest.mark.parametrize("compression", ["", "gz"])
def test_webdataset_shards_are_labelled_by_their_cls_files(tmp_path, compression):
    for split, numbers in (("train", range(24)), ("validation", range(24, 36))):
        members = {}
        for i in numbers:
            pair = {f"a.{i}.jpg": jpeg_of(picture(i)), f"a.{i}.cls": f"{i % 12}\n".encode()}
            members |= dict(sorted(pair.items(), reverse=i % 2))
        members |= {"bare.jpg": jpeg_of(picture(99)), "lone.cls": b"3"}
        (tmp_path / f"in1k-{split}-0.tar").write_bytes(tar_of(members, compression))
    folder = write("x", path=f"{tmp_path}/*.tar", root=tmp_path, classes=True)
    source = Source(tmp_path, "x")
    assert source.manifest.origin["left_out"] == {"no_class": 2}
    for split, count in (("train", 24), ("val", 12)):
        numbers = [int(key.split(".")[-2]) % 12 for key in keys(folder, split)]
        assert source.open(split).labels().tolist() == numbers and len(numbers) == count

    contents = open_source(tmp_path, "x", f"{tmp_path}/*.tar", None, Columns(), Limits(), True)
    listed = list(contents.list("in1k-train-0.tar", "archive", 0))
    for _, cursor in listed:  # as a scan that resumes would
        again = list(contents.list("in1k-train-0.tar", "archive", cursor))
        assert again == [pair for pair in listed if pair[1] >= cursor]


@pytest.mark.parametrize(
    ("names", "expected"), [(["tench, Tinca tinca", "cat"], None), (None, ["0", "1"])]
)
def test_parquet_is_labelled_by_its_column_and_can_be_trained_on(tmp_path, tiny, names, expected):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=names) if names else datasets.Value("int64")
    features = datasets.Features({"image": datasets.Image(), "label": label})
    labels = [0, 1, 1, -1, 0, 1]
    for seed, split in enumerate(["train", "validation", "test"]):
        images = [{"bytes": jpeg_of(picture([seed, i])), "path": None} for i in range(6)]
        table = datasets.Dataset.from_dict({"image": images, "label": labels}, features)
        table.to_parquet(tmp_path / f"raw/x/data/{split}-00000-of-00001.parquet")
    folder, expected = write("x", root=tmp_path, classes=True), expected or names
    for split in ("train", "val"):
        rows = [int(key.rpartition("/")[2]) for key in keys(folder, split)]
        assert sorted(rows) == [0, 1, 2, 4, 5]
        assert labelled(tmp_path, "x", split) == [expected[labels[row]] for row in rows]
    tiny |= {"data.root": tmp_path, "data.sources": "x", "training.steps": 1}
    for _ in range(2):  # the second reads the saved config
        assert train("small_cpu", tiny)["sources"] == sorted(expected)
    assert dsb("eval", tiny["run.dir"]) == 0


def in_folders(folders, count=2):
    return pictures(f"{folder}/{i}.jpg" for folder in folders for i in range(count))


@pytest.mark.parametrize(
    ("folders", "classes", "warning"),
    [
        (["2", "10", "1"], ["1", "2", "10"], None),
        (["cats.zip", "x.db", "n01.tar"], ["cats.zip", "n01.tar", "x.db"], None),
        (["cats/cats", "dogs/dogs"], ["cats", "dogs"], None),
        (["a/abbey", "b/barn"], ["abbey", "barn"], None),
        (["cat", "dog", "test", "train"], ["cat", "dog", "test", "train"], "word for a split"),
        (["bullet_train", "cat", "test_tube"], ["bullet_train", "cat", "test_tube"], "a split"),
        (["d/n01/images", "d/n02/images"], ["n01", "n02"], None),
    ],
)
def test_classes_may_be_nested_and_named_anything(tmp_path, folders, classes, warning):
    data = put(tmp_path / "data", in_folders(folders))
    folder, manifest = write_small(data, tmp_path, classes=True, n_val=0)
    assert manifest.classes == classes and manifest.counts["train"] == 2 * len(folders)
    for key, name in zip(keys(folder), labelled(tmp_path, "x", "train"), strict=True):
        assert f"/{name}/" in f"/{key}"
    warnings = manifest.origin["warnings"]
    assert warning in warnings[0] if warning else not warnings


@pytest.mark.parametrize(
    ("folders", "readings"),
    [
        (["photo/cat", "photo/dog", "art/cat"], {1: "art, photo", 2: "cat, dog"}),
        (["run/v1", "run/v2", "swim/v3"], {1: "run, swim", 2: "v1, v2, v3"}),
        (
            ["a/abbey", "m/market/indoor", "m/museum/indoor"],
            {2: "abbey, market, museum", 3: "abbey, indoor"},
        ),
    ],
)
def test_depths_that_could_each_be_the_class_are_listed_to_choose(tmp_path, folders, readings):
    data = put(tmp_path / "data", in_folders(folders))
    with pytest.raises(DsbError, match="Several depths") as refusal:
        write_small(data, tmp_path, classes=True)
    for depth, classes in readings.items():
        assert f"--class-depth {depth}: {classes}" in str(refusal.value)
        assert write_small(data, tmp_path, class_depth=depth)[1].classes == classes.split(", ")
    assert write_small(data, tmp_path, class_depth=0)[1].classes == sorted(folders)


def test_the_class_is_the_depth_that_the_splits_share(tmp_path):
    folders = ["train/run/v1", "train/run/v2", "train/swim/v3", "val/run/v4", "val/swim/v5"]
    data = put(tmp_path / "data", in_folders(folders))
    assert write_small(data, tmp_path, classes=True)[1].classes == ["run", "swim"]


def test_validation_images_that_are_not_sorted_into_the_classes_stop_the_job(tmp_path):
    data = put(tmp_path / "data", in_folders(["train/n1/images", "train/n2/images", "val/images"]))
    with pytest.raises(DsbError, match=r"classes \(images\) are none of .* \(n1, n2\)"):
        write_small(data, tmp_path, classes=True)


def test_a_label_finds_its_image_by_the_first_dot_and_in_any_order(tmp_path, monkeypatch):
    members = list(pictures(f"{i:03}.input.jpg" for i in range(12)).items())
    members += [(f"{i:03}.output.cls", b"%d" % (i % 3)) for i in range(12)]
    sorted_by_kind = put(tmp_path / "late", {"0.tar": tar_of(members)})
    random.Random(0).shuffle(members)
    data = put(tmp_path / "data", {"0.tar": tar_of(members)})
    folder, _ = write_small(data, tmp_path, classes=True, n_val=0)
    assert labelled(tmp_path, "x", "train") == [str(int(key[6:9]) % 3) for key in keys(folder)]
    assert len(keys(folder)) == 12
    monkeypatch.setattr(webdataset, "_ENTRIES_SEARCHED", 5)
    with pytest.raises(DsbError, match="--sort=name"):
        write_small(sorted_by_kind, tmp_path, classes=True)
