"""Arrays, Arrow, lists of images and HEIC give their pixels. What is not read is named."""

import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.images.clean import clean

from support import (
    REPOSITORY,
    jpeg_of,
    keys,
    picture,
    pictures,
    put,
    rows,
    stored,
    tar_of,
    write_small,
)

PIXELS = np.stack([np.asarray(picture(seed, 20, 12)) for seed in range(5)])
HEIC = REPOSITORY / "tests/readers/gradient.heic"


def pixels_by_key(data, root, **options):
    folder, _ = write_small(data, root, n_val=0, quality="raw", **options)
    return dict(zip(keys(folder), map(np.asarray, stored(folder)), strict=True))


@pytest.mark.parametrize(
    "array", [PIXELS, PIXELS.transpose(0, 3, 1, 2).copy(), PIXELS / np.float32(255)]
)
def test_an_array_of_images_gives_each_ones_pixels(tmp_path, array):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/all.npy", array)
    for path in (tmp_path / "data", tmp_path / "data/all.npy"):
        found = pixels_by_key(path, tmp_path)
        assert np.array_equal([found[f"all.npy/{index}"] for index in range(5)], PIXELS)


def test_medmnists_archive_gives_its_splits_and_labels(tmp_path):
    labels = np.array([[1], [0], [1], [0], [1]])
    arrays = {"train_images": PIXELS[:3], "val_images": PIXELS[3:, ..., 0]}
    arrays |= {"train_labels": labels[:3], "val_labels": labels[3:]}
    arrays["features"] = np.zeros((5, 16, 32), np.float32)
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    folder, _ = write_small(tmp_path / "set.npz", tmp_path, classes=True)
    found = {(row["split"], row["key"], row["label"]) for row in rows(folder)}
    places = [("train", 0), ("train", 1), ("train", 2), ("val", 0), ("val", 1)]
    expected = zip(places, labels[:, 0], strict=True)
    assert found == {(split, f"set.npz/{split}_images/{n}", str(y)) for (split, n), y in expected}


def test_arrays_beside_images_are_their_features(tmp_path):
    data = put(tmp_path / "data", pictures(["1.jpg", "2.jpg"]))
    np.save(data / "1.npy", PIXELS[0])
    assert sorted(pixels_by_key(data, tmp_path)) == ["1.jpg", "2.jpg"]


def test_a_saved_hugging_face_dataset_gives_its_files_splits_and_classes(tmp_path):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["cat", "dog"])
    features = datasets.Features({"photo": datasets.Image(), "label": label})
    files = [jpeg_of(picture(seed)) for seed in range(7)]

    def split(numbers):
        cells = {"photo": [{"bytes": files[n], "path": None} for n in numbers]}
        return datasets.Dataset.from_dict(cells | {"label": [n % 2 for n in numbers]}, features)

    splits = {"train": split(range(5)), "validation": split([5, 6])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "data")
    folder, _ = write_small(tmp_path / "data", tmp_path, classes=True)
    found = {(row["split"], row["bytes"], row["label"]) for row in rows(folder)}
    assert found == {
        ("train" if n < 5 else "val", len(files[n]), ["cat", "dog"][n % 2]) for n in range(7)
    }


@pytest.mark.parametrize("as_struct", [True, False])
def test_parquet_gives_every_image_of_a_rows_list(tmp_path, as_struct):
    files = [jpeg_of(picture(seed)) for seed in range(5)]
    cells = [{"bytes": file, "path": "x"} if as_struct else file for file in files]
    table = pa.table({"images": [cells[:2], [], None, cells[2:]], "text": list("abcd")})
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=3)
    folder, _ = write_small(tmp_path / "0.parquet", tmp_path)
    names = [f"0.parquet/{name}" for name in ("0-0", "0-1", "3-0", "3-1", "3-2")]
    sizes = {row["key"]: row["bytes"] for row in rows(folder)}
    assert sizes == dict(zip(names, map(len, files), strict=True))


def test_heic_is_read_through_its_extra(monkeypatch):
    image, original = clean(HEIC.read_bytes(), 10**8)
    ramp = np.tile(np.arange(0, 256, 4), (64, 1))
    assert original.format == "HEIF" and np.abs(np.asarray(image.convert("L")) - ramp).max() < 6
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(DsbError, match=r"pip install '\.\[heic\]'"):
        clean(HEIC.read_bytes(), 10**8)


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%d\nsize 9999\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"a.mp4": b"1", "b.mp4": b"2", "c.txt": b""},
            r"2 are \.mp4 files, such as a\.mp4.*ffmpeg",
        ),
        ({"0.tfrec": b"1"}, r"such as 0\.tfrec.*a dataset in Python"),
        ({"data_batch_1": b"1"}, "no suffix, such as data_batch_1.*a dataset in Python"),
        ({"0.tar": POINTER % 0}, "git lfs pull"),
        ({"0.parquet": POINTER % 0}, "git lfs pull"),
        ({f"{n}.jpg": POINTER % n for n in range(3)}, "git lfs pull"),
    ],
)
def test_a_refusal_names_the_commonest_kind_and_its_route(tmp_path, files, words):
    with pytest.raises(DsbError, match=words) as refusal:
        write_small(put(tmp_path / "data", files), tmp_path)
    assert "damaged" not in str(refusal.value)


def test_a_tar_that_is_padded_to_a_large_record_is_not_called_damaged(tmp_path):
    content = tar_of(pictures(["1.jpg", "2.jpg"])).ljust(128 * 512, b"\0")
    _, manifest = write_small(put(tmp_path / "data", {"a.tar": content}), tmp_path)
    assert manifest.counts["found"] == 2 and not manifest.origin["warnings"]


def test_a_zips_names_are_read_as_utf_8_without_their_flag(tmp_path, monkeypatch):
    def unflagged(info):
        return info.filename.encode(), info.flag_bits

    files = pictures(["é/1.jpg", "猫/2.jpg"])
    with monkeypatch.context() as patch, zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        patch.setattr(zipfile.ZipInfo, "_encodeFilenameFlags", unflagged)
        for name, data in files.items():
            archive.writestr(name, data)
    folder, _ = write_small(tmp_path / "a.zip", tmp_path)
    assert sorted(keys(folder)) == [f"a.zip/{name}" for name in files]


def test_a_mistyped_range_is_refused_before_it_is_expanded(tmp_path):
    with pytest.raises(DsbError, match="Narrow the range"):
        write_small(f"{tmp_path}/{{0..9999999999}}.tar", tmp_path)
