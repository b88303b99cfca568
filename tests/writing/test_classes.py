import pytest

from ffcv_dsbias import DsbError, train, write
from ffcv_dsbias.beton.source import Source

from support import class_folders, fill_folder, jpeg_of, keys, picture, tar_of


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
