"""A torch or Hugging Face dataset in place of a path."""

import hashlib

import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

from ffcv_dsbias import DsbError
from ffcv_dsbias.readers.formats.dataset import _labels
from ffcv_dsbias.store.source import Source

from support import class_folders, keys, pictures, rows, stored, write_small


def indices(folder, split):
    return [int(key.rpartition("/")[2]) for key in keys(folder, split)]


@pytest.mark.parametrize("transform", [None, transforms.ToTensor(), np.asarray])
def test_a_torch_dataset_gives_its_pixels_and_its_classes(tmp_path, transform):
    images = class_folders(tmp_path / "data", 2)
    dataset = ImageFolder(images, transform)
    folder, manifest = write_small(dataset, tmp_path, classes=True, quality="raw", n_val=0)
    originals = [ImageFolder(images)[index] for index in indices(folder, "train")]
    assert len(originals) == 6 and manifest.classes == dataset.classes
    np.testing.assert_array_equal(np.stack(stored(folder)), [image for image, _ in originals])
    assert Source(tmp_path, "x").open("train").labels().tolist() == [n for _, n in originals]


def test_a_hugging_face_dataset_gives_its_original_files_and_its_splits(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = {"photo": datasets.Image(), "pet": datasets.ClassLabel(names=["dog", "cat"])}
    files = {s: list(pictures(s + n for n in "abcd").values()) for s in ("train", "dev", "test")}
    splits = {
        split: datasets.Dataset.from_dict(
            {"photo": [{"bytes": file, "path": None} for file in images], "pet": [0, 1, 1, 0]},
            datasets.Features(features),
        )
        for split, images in files.items()
    }
    folder, manifest = write_small(datasets.DatasetDict(splits), tmp_path, label_column="pet")
    for ours, theirs in (("train", "train"), ("val", "dev")):
        order = indices(folder, ours)
        expected = [hashlib.sha256(files[theirs][index]).hexdigest() for index in order]
        assert [row["sha256"] for row in rows(folder, ours)] == expected and len(order) == 4
        labels = [manifest.classes[n] for n in Source(tmp_path, "x").open(ours).labels()]
        assert labels == [["dog", "cat", "cat", "dog"][index] for index in order]


class Faulty(list):
    def __getitem__(self, index):
        raise ValueError("a typo")


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (torch.utils.data.TensorDataset(torch.full((4, 3, 8, 8), -1.0)), "Normalize"),
        (torch.full((4, 3, 8, 8), -1.0, dtype=torch.bfloat16), "Normalize"),
        (["absent.jpg"] * 2, "gives 'absent.jpg' for an image"),
        (torch.utils.data.ChainDataset([]), "map-style"),
        (Faulty(range(4)), "Item . of the dataset raised ValueError: a typo"),
    ],
)
def test_a_dataset_that_cannot_be_stored_as_it_is_meant_is_refused(tmp_path, dataset, message):
    with pytest.raises(DsbError, match=message):
        write_small(dataset, tmp_path)


def listed_labels(dataset, column=None):
    return list(_labels(dataset, 0, column))


def test_a_label_is_the_one_that_the_item_has(tmp_path):
    class Shifted(ImageFolder):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, np.array([(label + 1) % 3])

    images = class_folders(tmp_path, 1)
    edited = ImageFolder(images)
    edited.samples = edited.samples[::-1]
    a, b, c = edited.classes
    assert listed_labels(edited) == [c, b, a]
    assert listed_labels(Shifted(images)) == [b, c, a]
    assert listed_labels(torch.utils.data.Subset(edited, [2, 0])) == [a, c]
    assert listed_labels(ImageFolder(images, target_transform=lambda n: 2 - n)) == ["2", "1", "0"]
    with pytest.raises(DsbError, match="no named columns"):
        listed_labels(edited, "sex")
    with pytest.raises(DsbError, match="2 values"):
        listed_labels([(None, torch.tensor([0, 1]))])


def test_a_mask_is_not_stored_for_being_the_first_column_of_images(tmp_path):
    datasets = pytest.importorskip("datasets")
    files = [{"bytes": file, "path": None} for file in pictures("ab").values()]
    features = datasets.Features({"mask": datasets.Image(), "photo": datasets.Image()})
    with pytest.raises(DsbError, match="mask, photo"):
        write_small(datasets.Dataset.from_dict({"mask": files, "photo": files}, features), tmp_path)
