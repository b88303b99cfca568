"""Related images stay in one split, and a dataset's own splits are followed."""

import io
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.store.phash import NEAR, HashIndex

from support import (
    as_stored,
    jpeg_of,
    keys,
    picture,
    pictures,
    put,
    rows,
    tar_of,
    write_small,
    zip_of,
)


def stems(folder, split, separator="/"):
    return {key.rpartition(separator)[0] for key in keys(folder, split)}


def copies(scenes, each):
    return {
        f"{scene}_{copy}.jpg": jpeg_of(picture(scene, 64, 64), quality=95 - 3 * copy)
        for scene in range(scenes)
        for copy in range(each)
    }


def test_the_copies_of_a_picture_go_to_one_split_and_none_is_lost(tmp_path):
    put(tmp_path / "set", copies(24, 3))
    folder, manifest = write_small(tmp_path / "set", tmp_path / "root")
    assert (manifest.counts["train"], manifest.counts["val"]) == (60, 12)
    assert not stems(folder, "train", "_") & stems(folder, "val", "_")
    folder, _ = write_small(tmp_path / "set", tmp_path / "root", ungrouped=True)
    assert stems(folder, "train", "_") & stems(folder, "val", "_")


def test_with_stated_sizes_a_copy_of_a_validation_image_is_replaced(tmp_path):
    put(tmp_path / "set", copies(24, 3))
    folder, manifest = write_small(tmp_path / "set", tmp_path / "root", n=40, n_val=7)
    assert (manifest.counts["train"], manifest.counts["val"]) == (40, 7)
    assert manifest.skips["copy_in_validation"] > 0
    assert not stems(folder, "train", "_") & stems(folder, "val", "_")
    larger = keys(folder)
    folder, _ = write_small(tmp_path / "set", tmp_path / "root", n=20, n_val=7)
    assert keys(folder) == larger[:20] + larger[40:]


def test_a_source_of_one_picture_is_refused(tmp_path):
    put(tmp_path / "set", copies(1, 8))
    with pytest.raises(DsbError, match=r"near copies of one another.*--ungrouped"):
        write_small(tmp_path / "set", tmp_path / "root")


def test_the_index_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    bits = rng.random((3000, 256)) < 0.5
    flips = rng.permuted(np.arange(256) < rng.integers(0, 60, (3000, 1)), axis=1)
    distances = flips.sum(axis=1)
    found = HashIndex(np.packbits(bits, axis=1)).has_copy(np.packbits(bits ^ flips, axis=1))
    assert not found[distances > NEAR].any()
    assert found[distances <= NEAR // 2].all()
    assert found[distances <= NEAR].mean() > 0.97


def dicom_of(seed, patient, study="1.2.3", modality="CT", padding=0):
    scan = pydicom.Dataset()
    scan.file_meta = pydicom.dataset.FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    scan.SOPClassUID, scan.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3.4"
    scan.Modality, scan.PatientID, scan.StudyInstanceUID = modality, patient, study
    scan.private_block(0x0009, "maker", create=True).add_new(1, "OB", bytes(padding))
    scan.set_pixel_data(np.asarray(picture(seed, 24, 24).convert("L")), "MONOCHROME2", 8)
    scan.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def series(suffix, patient_of="P{}".format):
    return {
        f"{who}/IM{depth}{suffix}": dicom_of(
            [who, depth], patient_of(who), f"1.2.{who}", padding=20_000 * (depth % 2)
        )
        for who in range(9)
        for depth in range(5)
    }


PACKINGS = {
    "files": lambda files: files,
    "tar.gz": lambda files: {"a.tar.gz": tar_of(files, "gz")},
    "zip": lambda files: {"a.zip": zip_of(files)},
}


@pytest.mark.parametrize("suffix", ["", ".dcm"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_dicom_files_are_split_by_the_patient_in_their_headers(tmp_path, packing, suffix):
    outline = {f"0/outline{suffix}": dicom_of(99, "P0", modality="SEG")}
    put(tmp_path / "ct", PACKINGS[packing](series(suffix) | outline))
    for seed in (0, 1):  # the second reads a kept listing
        folder, manifest = write_small(tmp_path / "ct", tmp_path / "root", seed=seed)
        assert manifest.origin["split_by"] == "patient"
        assert manifest.origin["left_out"] == {"companion": 1}
        assert Counter(row["group"] for row in rows(folder)) == {
            as_stored(f"P{n}", folder): 5 for n in range(9)
        }
        assert not stems(folder, "train") & stems(folder, "val")


def test_anonymous_files_are_split_by_study_and_one_patient_is_refused(tmp_path):
    put(tmp_path / "anonymous", series(".dcm", lambda _: "Anonymous"))
    folder, _ = write_small(tmp_path / "anonymous", tmp_path / "root")
    assert stems(folder, "val")
    assert not stems(folder, "train") & stems(folder, "val")
    put(tmp_path / "one", series(".dcm", lambda _: "7"))
    with pytest.raises(DsbError, match=r"one PatientID.*--ungrouped"):
        write_small(tmp_path / "one", tmp_path / "root")
    assert write_small(tmp_path / "one", tmp_path / "root", ungrouped=True)[1].counts["val"] == 7


def test_sources_of_one_table_store_every_image_and_agree_on_every_patient(tmp_path):
    lines = [f"{n}.jpg,{n // 3},PA" for n in range(90)]
    lines += [f"{n}.jpg,{n % 25},AP" for n in range(90, 140)]
    put(tmp_path / "set", pictures(line.split(",")[0] for line in lines))
    (tmp_path / "t.csv").write_text("\n".join(["file,patient,view", *lines]))
    for seed in range(3):
        stored = []
        for view in ("PA", "AP"):
            options = {"table": tmp_path / "t.csv", "file_column": "file", "filter": f"view={view}"}
            stored += rows(
                write_small(tmp_path / "set", tmp_path / "root", seed=seed, **options)[0]
            )
        assert len(stored) == 140
        assert len({(row["group"], row["split"]) for row in stored}) == 30


@pytest.mark.parametrize(
    ("counts", "trains", "validates"),
    [
        ({"train": 9, "val": 4, "test": 5}, {"train"}, {"val"}),
        ({"training": 9, "test": 5, "extra": 3}, {"training", "extra"}, {"test"}),
        ({"images": 9, "validation": 3}, {"images"}, {"validation"}),
    ],
)
@pytest.mark.parametrize("packing", ["files", "zip"])
def test_the_splits_in_folders_are_followed_unless_pooled(
    tmp_path, counts, trains, validates, packing
):
    files = pictures(f"{name}/{n}.jpg" for name, count in counts.items() for n in range(count))
    put(tmp_path / "set", PACKINGS[packing](files))
    folder, _ = write_small(tmp_path / "set", tmp_path / "root")
    for split, names in (("train", trains), ("val", validates)):
        stored = Counter(key.split("/")[-2] for key in keys(folder, split))
        assert stored == {name: counts[name] for name in names}
    folder, manifest = write_small(tmp_path / "set", tmp_path / "root", pool_splits=True)
    assert len(keys(folder)) == len(files)
    assert manifest.origin["split_by"] == "image"


@pytest.mark.parametrize("container", ["table", "parquet", "urls"])
def test_a_column_of_splits_is_followed(tmp_path, container, server):
    splits = ["Train"] * 8 + ["valid"] * 3 + ["test"] * 2 + [""]
    files = pictures(f"{n}.jpg" for n in range(len(splits)))
    options = {}
    path = put(tmp_path / "set", files)
    if container == "parquet":
        path = tmp_path / "a.parquet"
        pq.write_table(pa.table({"image": list(files.values()), "split": splits}), path)
    elif container == "urls":
        path = tmp_path / "a.csv"
        server.files = {f"/{name}": data for name, data in files.items()}
        urls = [server.url + name for name in server.files]
        path.write_text(
            "\n".join(map(",".join, [("url", "split"), *zip(urls, splits, strict=True)]))
        )
        options = {"allow_private": True}
    else:
        table = tmp_path / "a.csv"
        table.write_text(
            "\n".join(map(",".join, [("file", "Set"), *zip(files, splits, strict=True)]))
        )
        options = {"table": table, "file_column": "file"}
    folder, manifest = write_small(path, tmp_path / "root", **options)
    for split, numbers in (("train", range(8)), ("val", range(8, 11))):
        stored = [key.rpartition("/")[2].removesuffix(".jpg") for key in keys(folder, split)]
        assert sorted(map(int, stored)) == list(numbers)
    assert manifest.origin["left_out"] == {"no_split": 1, "other_split": 2}


@pytest.mark.parametrize("condition", ["kind=cat,dgo", "kind!=dgo,cat", "kind~ca,dgo"])
def test_a_filters_value_that_no_url_has_is_refused(tmp_path, server, condition):
    lines = [f"{server.url}/{n}.jpg,{kind}" for n, kind in enumerate(["cat", "dog"] * 4)]
    (tmp_path / "a.csv").write_text("\n".join(["url,kind", *lines]))
    with pytest.raises(DsbError, match="no row has kind=dgo"):
        write_small(tmp_path / "a.csv", tmp_path / "root", filter=condition, allow_private=True)


def test_a_few_names_from_imagenets_validation_make_no_split(tmp_path):
    names = [f"{kind}/{n}.jpg" for kind in ("cat", "dog") for n in range(14)]
    put(
        tmp_path / "set", pictures([*names, "cat/ILSVRC2012_val_1.jpg", "dog/ILSVRC2012_val_2.jpg"])
    )
    _, manifest = write_small(tmp_path / "set", tmp_path / "root", classes=True, n=20, n_val=6)
    assert manifest.origin["split_by"] == "image"
