"""No held-out image enters training, however a dataset names its splits."""

from collections import Counter

import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.readers.splits import read_layout, shape_of, usual_place

from support import keys, pictures, put, tar_of, write_small

OURS = {"train": "train", "validation": "val", "test": "test"}


@pytest.mark.parametrize(
    ("key", "file", "split"),
    [
        ("ILSVRC/Data/CLS-LOC/test/x.JPEG", "", "test"),
        ("ILSVRC2012_val_00000001.JPEG", "", "val"),
        ("imagenet22k-validation-0001.tar/a.jpg", "imagenet22k-validation-0001.tar", "val"),
        ("default/partial-test/0000.parquet/7", "default/partial-test/0000.parquet", "test"),
        ("train-part0/0000.parquet/7", "train-part0/0000.parquet", "train"),
        ("CheXpert-v1.0/valid/patient1/view1_frontal.jpg", "", "val"),
        ("testset/cat/x.jpg", "", "test"),
        ("ValidationImages/x.jpg", "", "val"),
        ("TestTube/x.jpg", "", ""),
        ("train/test/x.jpg", "", "train"),
        ("test_tube/n04468005_bullet_train.JPEG", "", ""),
        ("val.beton/3", "val.beton", ""),
    ],
)
def test_the_split_that_a_path_names_by_itself(key, file, split):
    assert usual_place(shape_of(key, file)).split == split


@pytest.mark.parametrize(
    "pattern",
    [
        "{}/cat/0.jpg",
        "{}/0.jpg",
        "{}2017/0.jpg",
        "my {}/cat/0.jpg",
        "data/seg_{}.v2/0.jpg",
        "{}_0.jpg",
        "a.{}.0.jpg",
        "data/{}-00000-of-00001.zip",
    ],
)
def test_every_word_and_pattern_of_hugging_face_names_the_same_split(tmp_path, pattern):
    data_files = pytest.importorskip("datasets.data_files")
    words = {str(split): words for split, words in data_files.SPLIT_KEYWORDS.items()}
    for number in range(4):
        chosen = [options[number % len(options)] for options in words.values()]
        folder = put(tmp_path / str(number), {pattern.format(word): b"" for word in chosen})
        theirs = {}
        for name, globs in data_files.get_data_patterns(str(folder)).items():
            split = next(OURS[split] for split in words if str(name) in words[split])
            for path in data_files.DataFilesList.from_patterns(globs, str(folder)):
                theirs[path.removeprefix(f"{folder}/")] = split
        shapes = {
            file: shape_of(f"{file}/0.jpg", file) if file.endswith(".zip") else shape_of(file)
            for file in theirs
        }
        layout = read_layout(Counter(shapes.values()), None, classes=True)
        assert len(theirs) == 3
        assert {file: layout.place_of(shape).split for file, shape in shapes.items()} == theirs


def images(**counts_by_pattern):
    """The keys of each split, from a pattern and a count for it."""
    return {
        split: [pattern.format(name, i) for name in ("cat", "dog") for i in range(count)]
        for split, (pattern, count) in counts_by_pattern.items()
    }


@pytest.mark.parametrize(
    ("train", "val", "unused"),
    [
        ("train/{}/{}.jpg", "val/{}/{}.jpg", "assets/{}{}.jpg"),
        ("training/{}/{}.jpg", "dev/{}/{}.jpg", "eval/{}/{}.jpg"),
        ("seg_train/{}/{}.jpg", "seg_val/{}/{}.jpg", "seg_test/{}/{}.jpg"),
        ("test/train/{}/{}.jpg", "test/val/{}/{}.jpg", "test/test/{}/{}.jpg"),
        ("{}/train/{}.jpg", "{}/valid/{}.jpg", "{}/test/{}.jpg"),
        ("{}/train_{}.jpg", "{}/val_{}.jpg", "{}/test_{}.jpg"),
        ("images/{}/{}.jpg", "images_val/{}/{}.jpg", "images_test/{}/{}.jpg"),
    ],
)
def test_with_classes_each_split_keeps_its_own_images(tmp_path, capsys, train, val, unused):
    expected = images(train=(train, 4), val=(val, 2), unused=(unused, 1))
    data = put(tmp_path / "data", pictures(key for split in expected.values() for key in split))
    folder, manifest = write_small(data, tmp_path, classes=True)
    for split in ("train", "val"):
        assert sorted(keys(folder, split)) == expected[split]
    assert manifest.classes == ["cat", "dog"] and sum(manifest.origin["left_out"].values()) == 2
    printed = capsys.readouterr().err
    assert "8 train, 4 val" in printed and "2 classes: cat, dog" in printed


def test_a_recipe_with_a_split_takes_neither_strays_nor_the_other_splits(tmp_path):
    wanted = [f"train/test_tube/{i}.jpg" for i in range(6)]
    files = pictures([*wanted, "assets/banner.jpg", "testing/0.jpg"])
    files["in1k.dev.0.tar"] = tar_of(pictures(["0.jpg"]))
    folder, manifest = write_small(put(tmp_path / "data", files), tmp_path, "imagenet")
    assert sorted(keys(folder)) == wanted
    assert "such as assets/banner.jpg" in manifest.origin["warnings"][0]


def test_a_class_called_train_does_not_shut_out_the_others(tmp_path):
    names = [f"{name}/{i}.jpg" for name in ("train", "cat", "dog") for i in range(2)]
    folder, _ = write_small(put(tmp_path / "data", pictures(names)), tmp_path, "imagenet")
    assert sorted(keys(folder)) == sorted(names)


def test_only_held_out_images_are_an_error(tmp_path):
    data = put(tmp_path / "data", pictures(["test/cat/0.jpg", "test/dog/0.jpg"]))
    with pytest.raises(DsbError, match=r"0 images \(left out: 2 other_split\)"):
        write_small(data, tmp_path, classes=True)
