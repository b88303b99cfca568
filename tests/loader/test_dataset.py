import copy
import pickle
import shutil

import numpy as np
import pytest
from torch.utils.data import DataLoader

from ffcv_dsbias import Dataset, DsbError, write
from ffcv_dsbias.store.reader import BetonFile

from support import REPOSITORY, class_folders, flip_bit, keys, rows, stored, write_small


def pixels(dataset):
    return [np.asarray(image).tobytes() for image, _ in dataset]


def test_a_dataset_is_its_splits_images_and_rows_in_order(root):
    dataset = Dataset("a", root, "val")
    folder = root / "beton/a"
    assert pixels(dataset) == [image.tobytes() for image in stored(folder, "val")]
    assert dataset.samples.to_pylist() == rows(folder, "val")
    assert dataset.keys == keys(folder, "val")
    assert (dataset.classes, dataset.targets) == ([], [0] * 7)
    assert dataset[np.int64(-7)] == dataset[0]
    for index in (7, -8):
        with pytest.raises(IndexError):
            dataset[index]
    assert Dataset("a", root, "val", lambda image: image.size)[2] == (dataset[2][0].size, 0)


def test_a_released_source_opens():
    root = REPOSITORY / "tests/stored/v1"
    assert pixels(Dataset("tiny", root)) == [i.tobytes() for i in stored(root / "beton/tiny")]


def test_classes_and_raw_pixels_survive_writing_a_dataset_again(tmp_path):
    options = {"classes": True, "quality": "raw", "n_val": 0}
    write_small(class_folders(tmp_path / "raw", 2), tmp_path, **options)
    first = Dataset("x", tmp_path)
    assert [first.classes[label] for _, label in first] == [key[:3] for key in first.keys]
    write_small(first, tmp_path, "y", **options)
    second = Dataset("y", tmp_path)
    assert second.classes == ["cat", "dog", "eel"]
    assert set(zip(pixels(second), second.targets, strict=True)) == set(
        zip(pixels(first), first.targets, strict=True)
    )


def test_a_damaged_image_raises(own_root):
    path = own_root / "beton/a/train.beton"
    flip_bit(path, int(BetonFile(path).entries["offset"][3]) + 700)
    with pytest.raises(DsbError, match="sample 3"):
        Dataset("a", own_root)[3]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_the_version_that_was_opened(own_root, method):
    dataset = Dataset("b", own_root, "val", np.array)
    expected = pixels(dataset)
    shutil.rmtree(own_root / "beton/b")
    shutil.copytree(own_root / "beton/c", own_root / "beton/b")
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context=method)
    assert pixels(loader) == expected


def test_a_pickle_refuses_a_rewritten_source_and_a_copy_keeps_the_old_one(own_root):
    dataset = Dataset("b", own_root)
    pickled = pickle.dumps(dataset)
    expected = pixels(pickle.loads(pickled))
    write("b", root=own_root, n=2, n_val=0, workers=1, overwrite=True)
    assert pixels(copy.deepcopy(dataset)) == expected and len(dataset.keys) == 13
    with pytest.raises(DsbError, match="has changed"):
        pickle.loads(pickled)


def test_a_file_without_a_manifest_has_its_labels_numbers_for_classes(tmp_path):
    images = class_folders(tmp_path / "in", 4)
    folder = write("a", path=images, root=tmp_path, classes=True, n_val=2)
    targets = Dataset("a", tmp_path).targets
    for name in ("manifest.json", "samples.parquet"):
        (folder / name).unlink()
    dataset = Dataset("a", tmp_path)
    assert dataset.targets == targets and max(targets) > 0
    assert dataset.classes == [str(label) for label in range(max(targets) + 1)]
