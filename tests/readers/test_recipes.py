"""The shipped recipes on miniatures of the layouts that their users hold."""

import csv
import gzip

import numpy as np
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.readers.items import Columns, Item, Limits
from ffcv_dsbias.readers.locate import open_source
from ffcv_dsbias.readers.recipe import load_recipe, recipe_names
from ffcv_dsbias.readers.tables.filters import parse_filters
from ffcv_dsbias.store.manifest import Manifest

from support import (
    as_stored,
    dsb,
    jpeg_of,
    keys,
    picture,
    pictures,
    put,
    real,
    rows,
    stored,
    tar_of,
    write_small,
    zip_of,
)


def images_at(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(number, 12 + number, 20).save(folder / name)
    return folder


def patients(folder, split):
    return {row["group"] for row in rows(folder, split)}


def assert_split_by_patient(folder, expected):
    """`expected` maps the keys that may be drawn to their patients."""
    expected = {key: as_stored(patient, folder) for key, patient in expected.items()}
    assert all(expected[row["key"]] == row["group"] for row in rows(folder))
    assert patients(folder, "val") and not patients(folder, "train") & patients(folder, "val")
    unused = {expected[key] for key in set(expected) - set(keys(folder))}
    assert unused <= {rows(folder, "val")[-1]["group"]}


def test_the_released_recipes_keep_their_ids_and_no_two_recipes_share_one():
    names = (
        "yfcc cc datacomp wit laion imagenet imagenetv2 imagenet_val nih chexpert mimic padchest"
    )
    assert recipe_names()[:12] == names.split()
    ids = [load_recipe(name).id for name in recipe_names()]
    assert ids == list(range(len(ids)))


@pytest.mark.parametrize("name", recipe_names())
def test_with_no_copy_the_error_says_where_which_layouts_and_how_to_get_it(tmp_path, name):
    with pytest.raises(DsbError) as caught:
        write(name, root=tmp_path)
    recipe = load_recipe(name)
    layouts = recipe.layouts or "a folder tree of images; tar, tar.gz and zip shards; parquet"
    assert all(part and part in str(caught.value) for part in (f"raw/{name}", layouts, recipe.get))


@pytest.mark.parametrize(
    ("archive", "variant"),
    [("ILSVRC2012_img_train.tar", "ImageNet-1K"), ("winter21_whole.tar.gz", "ImageNet-21K")],
)
def test_imagenet_takes_training_images_and_records_its_variant(tmp_path, archive, variant):
    classes = {
        f"n0000000{i}.tar": tar_of({f"n0000000{i}_1.JPEG": jpeg_of(picture(i))}) for i in range(4)
    }
    data = images_at(tmp_path / "raw/imagenet", ["val/n00000001/a.JPEG"])
    (data / archive).write_bytes(tar_of(classes, "gz" if archive.endswith("gz") else ""))
    manifest = Manifest.load(write("imagenet", root=tmp_path))
    assert (manifest.counts["found"], manifest.origin["variant"]) == (4, variant)


def test_nih_is_stored_as_grey_squares_with_the_real_tables_patients(tmp_path):
    folder = write("nih", path=real("xray/nih"), root=tmp_path)
    names = [path.name for path in real("xray/nih/images").iterdir()]
    assert_split_by_patient(folder, {f"images/{name}": str(int(name[:8])) for name in names})
    assert len(rows(folder)) == 30 and 0 < len(rows(folder, "val")) <= 12
    pixels = np.stack(stored(folder))
    assert pixels.shape[1:] == (512, 512, 3) and not np.ptp(pixels, axis=3).any()


def test_nih_follows_its_official_lists_but_never_into_a_leak(tmp_path):
    names = [f"{patient:08}_{visit:03}.png" for patient in range(6) for visit in range(2)]
    data = images_at(tmp_path / "raw/nih", [f"images_001/images/{name}" for name in names])
    (data / "train_val_list.txt").write_text("\r\n".join(names[:9]))
    (data / "test_list.txt").write_text("\n".join(names[9:]))
    folder = write("nih", root=tmp_path, short_side=16)
    assert sorted(key[-16:] for key in keys(folder, "val")) == names[9:]
    assert sorted(key[-16:] for key in keys(folder, "train")) == names[:8]
    assert Manifest.load(folder).skips == {"patient_in_validation": 1}


@pytest.mark.parametrize("with_table", [True, False])
def test_chexpert_in_stanfords_batch_folders_keeps_frontal_views(tmp_path, with_table):
    with gzip.open(real("xray/chexpert_train.csv.gz"), "rt") as file:
        lines = [next(file) for _ in range(41)]
    listed = list(csv.DictReader(lines))
    names = [f"CheXpert-v1.0 batch 2 (train 1)/{row['Path'].split('/', 2)[2]}" for row in listed]
    tables = "CheXpert-v1.0 batch 1 (validate & csv)"
    data = images_at(
        tmp_path / "raw/chexpert", [*names, f"{tables}/valid/patient64541/study1/view1_frontal.jpg"]
    )
    if with_table:
        (data / tables / "train.csv").write_text("".join(lines))
    frontal = [
        n for n, row in zip(names, listed, strict=True) if row["Frontal/Lateral"] == "Frontal"
    ]
    folder = write("chexpert", root=tmp_path, short_side=16)
    assert_split_by_patient(folder, {name: name.split("/")[1] for name in frontal})
    assert len(rows(folder)) == len(frontal) and 0 < len(rows(folder, "val")) <= 12


def test_mimic_leaves_out_unknown_views_and_its_other_splits(tmp_path):
    views = ["PA", "AP"] * 5 + ["LATERAL", "", "PA"]
    names = [f"files/p10/p10{i // 2}/s5{i}/ab-{i}.jpg" for i in range(13)]
    data = images_at(tmp_path / "raw/mimic", names)
    with pytest.raises(DsbError, match=r"mimic-cxr-\*-metadata.*--table"):
        write("mimic", root=tmp_path)
    lines = [f"ab-{i},10{i // 2},{view}" for i, view in enumerate([*views, "PA"])]
    text = "\n".join(["dicom_id,subject_id,ViewPosition", *lines])
    (data / "mimic-cxr-2.0.0-metadata.csv.gz").write_bytes(gzip.compress(text.encode()))
    lines = [f"ab-{i},{'train' if i < 12 else 'validate'}" for i in range(13)]
    (data / "mimic-cxr-2.0.0-split.csv").write_text("\n".join(["dicom_id,split", *lines]))
    folder = write("mimic", root=tmp_path, short_side=16)
    assert_split_by_patient(folder, {name: name.split("/")[2][1:] for name in names[:10]})
    assert Manifest.load(folder).origin["left_out"] == {"filtered": 2, "other_split": 1}


def test_padchest_keeps_all_38_digits_of_patients_who_span_its_shards(tmp_path):
    (data := tmp_path / "raw/padchest").mkdir(parents=True)
    ids, views = [str(10**37 + i % 7) for i in range(20)], ["PA", "AP_horizontal", "AP", "L"] * 5
    for shard in (0, 1):
        members = {f"{i}.png": jpeg_of(picture(i)) for i in range(shard, 20, 2)}
        (data / f"{shard}.tar").write_bytes(tar_of(members))
    lines = [
        ",ImageID,PatientID,Projection",
        *(f"{i},{i}.png,{ids[i]},{views[i]}" for i in range(20)),
    ]
    (data / "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv").write_text("\n".join(lines))
    expected = {f"{i % 2}.tar/{i}.png": ids[i] for i in range(20) if views[i] != "L"}
    folder = write("padchest", root=tmp_path, short_side=16)
    assert_split_by_patient(folder, expected)
    again = write("b", path=folder, root=tmp_path)
    assert patients(again, "val") <= {as_stored(patient, folder) for patient in ids}
    assert not patients(again, "train") & patients(again, "val")


def test_a_users_own_real_table_works_through_column_names(tmp_path):
    data = real("xray/hannover")
    present = {path.stem for path in (data / "images").iterdir()}
    listed = [
        row for row in csv.DictReader((data / "data.csv").open()) if row["image_id"] in present
    ]
    columns = {"file_column": "image_id", "patient_column": "patient_id", "filter": "projection=AP"}
    folder = write(
        "mine", path=data, root=tmp_path, table=data / "data.csv", short_side=32, **columns
    )
    expected = {
        f"images/{r['image_id']}.png": r["patient_id"] for r in listed if r["projection"] == "ap"
    }
    assert_split_by_patient(folder, expected)


CLEAN = "file,patient,view\nscans/a.png,007,PA\nscans/b.png,8,L\nc.png,,PA\n"


def labels(tmp_path, text, **columns):
    (tmp_path / "table.csv").write_bytes(text.encode())
    named = {"file": "file", "patient": "patient", "filters": parse_filters("view=PA"), **columns}
    contents = open_source(
        tmp_path / "workspace", "a", tmp_path, tmp_path / "table.csv", Columns(**named), Limits()
    )
    found = (
        contents.admit(Item(k, k)) for k in ("scans/a.png", "scans/b.png", "c.png", "masks/a.png")
    )
    return [entry.group if isinstance(entry, Item) else entry.reason for entry in found]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffOur scans;;\r\n\r\n" + CLEAN.upper().replace(",", ";").replace("\n", "\r\n;;\r\n"),
        CLEAN.replace("scans/", "D:\\study\\scans\\").replace(",", " ,\t"),
        CLEAN.replace(".png", "").replace("scans", "./scans").replace("\n", ",,\n"),
    ],
)
def test_a_table_of_patients_however_it_was_saved(tmp_path, text):
    assert labels(tmp_path, text) == ["007", "filtered", "no_patient", "not_in_table"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("007", "1.23457E+37"), "line 2.*rounded by a spreadsheet"),
        (CLEAN + "scans/a.png,9,PA", "line 5, gives scans/a.png to the patient 9"),
        (CLEAN + "d,e.png,9,PA", "line 5, has 4 cells"),
        (CLEAN.replace("patient", "patients"), "Did you mean patients"),
        (CLEAN.replace("file", "name"), "no column 'file'.*'name', 'patient', 'view'"),
        ("PK\3\4", "is damaged"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_explained(tmp_path, text, message):
    with pytest.raises(DsbError, match=message):
        labels(tmp_path, text)


NIH = [f"{patient:08}_000.png" for patient in range(6)]
NIH_LISTS = {
    "meta/train_val_list.txt": "\n".join(NIH[:4]).encode(),
    "meta/test_list.txt": "\n".join(NIH[4:]).encode(),
}


@pytest.mark.parametrize("name", ["all.zip", "all.tar.gz"])
def test_the_official_lists_and_the_table_are_found_inside_an_archive(tmp_path, name):
    lines = [f"{image},{i},{'PA' if i else 'LL'}" for i, image in enumerate(NIH)]
    table = "\n".join(["Image Index,Patient ID,View Position", *lines]).encode()
    members = {**pictures(NIH), **NIH_LISTS, "Data_Entry_2017.csv": table}
    archive = zip_of(members) if name.endswith("zip") else tar_of(members, "gz")
    folder, _ = write_small(put(tmp_path / "d/d", {name: archive}), tmp_path, "nih", short_side=8)
    assert sorted(key[-16:] for key in keys(folder, "train")) == NIH[1:4]
    assert sorted(key[-16:] for key in keys(folder, "val")) == NIH[4:]


def test_lists_that_lie_too_deep_to_be_found_stop_the_job(tmp_path):
    data = put(tmp_path / "d/d", {**pictures(NIH), "a.zip": zip_of({"b.zip": zip_of(NIH_LISTS)})})
    with pytest.raises(DsbError, match=r"b\.zip/meta/.*_list\.txt decides"):
        write_small(data, tmp_path, "nih")


def test_a_table_may_lie_in_an_archive_and_name_another_extension_but_takes_no_masks(tmp_path):
    table = "file,who\n" + "".join(f"{i}.jpg,{i}\n" for i in range(5))
    put(tmp_path, {"t.zip": zip_of({"in/t.csv": table.encode()})})
    options = {"table": tmp_path / "t.zip/in/t.csv", "file_column": "file", "patient_column": "who"}
    data = put(tmp_path / "data", pictures(f"{i}.png" for i in range(6)))
    folder, first = write_small(data, tmp_path, **options)
    assert {row["key"]: row["group"] for row in rows(folder)} == {
        f"{i}.png": as_stored(str(i), folder) for i in range(5)
    }
    assert "another extension" in first.origin["warnings"][0]
    put(data, pictures(f"{i}.jpg" for i in range(5)))
    folder, second = write_small(data, tmp_path, **options)
    assert sorted(keys(folder)) == [f"{i}.jpg" for i in range(5)]
    assert first.origin["patient_table"] == second.origin["patient_table"] is not None


def test_a_filter_shows_the_values_that_it_rules_out(tmp_path):
    views = ["PA.", "\uff30\uff21", "PA", "PA", "L"]
    table = "file,view\n" + "".join(f"{i}.jpg,{view}\n" for i, view in enumerate(views))
    data = put(tmp_path / "d", {**pictures(f"{i}.jpg" for i in range(5)), "t.csv": table.encode()})
    options = {"table": data / "t.csv", "file_column": "file"}
    _, manifest = write_small(data, tmp_path, filter="view=PA", **options)
    assert manifest.counts["found"] == 3
    assert manifest.origin["examples"] == {"filtered": ["view=L", "view=PA."]}
    with pytest.raises(DsbError, match=r"The rows have 'L', 'PA', 'PA\.'"):
        write_small(data, tmp_path, filter="view=frontal", **options)
    with pytest.raises(DsbError, match="--filter has no table"):
        write_small(data, tmp_path, filter="view=PA")
    with pytest.raises(DsbError, match="no list of URLs is read"):
        write_small(data, tmp_path, url_column="file")


def test_yfcc_leaves_out_the_frames_of_its_videos(tmp_path):
    names = ["images/0.jpg", "images/1.jpg", "videos/keyframes/0.jpg"]
    folder, manifest = write_small(put(tmp_path / "data", pictures(names)), tmp_path, "yfcc")
    assert sorted(keys(folder)) == names[:2] and manifest.origin["left_out"] == {"not_in_recipe": 1}


def test_a_workspace_may_hold_its_own_recipe_or_change_a_shipped_one(tmp_path):
    recipes = {"mine.yaml": b"split: train\ngrey_square: True\n", "imagenet.yaml": b"split: all\n"}
    put(tmp_path / "writers", recipes)
    data = put(tmp_path / "data", pictures(["train/0.jpg", "train/1.jpg", "val/0.jpg"]))
    _, mine = write_small(data, tmp_path, "mine", short_side=8)
    assert mine.counts["found"] == 2 and mine.settings["grey_square"]
    _, imagenet = write_small(data, tmp_path, "imagenet")
    assert (imagenet.counts["found"], imagenet.label) == (3, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("titel: Mine", "Did you mean title"),
        ("id: ninety", "id must be a whole number"),
        ("grey_square: maybe", "grey_square must be true or false"),
        ("split: [train]", "split must be one of train, val"),
        ("title: [a]", "title must be text"),
        ("variants: [{name: a}]", "variants: pattern is missing"),
        ("patients: t.csv", "patients must be `key: value` lines"),
        ("patients: {in_path: '('}", "is not a regular expression"),
        ("patients: {in_path: 'p\\d+'}", "needs parentheses"),
        ("patients: {lists: {train: a.txt}}", "patients: lists: val is missing"),
        ("patients: {filter: age>old}", "patients: filter: 'age>old' needs one number"),
    ],
)
def test_a_mistake_in_a_recipe_is_a_message(tmp_path, capsys, text, message):
    put(tmp_path, {"writers/mine.yaml": text.encode()})
    with pytest.raises(DsbError, match=rf"mine\.yaml.*{message}"):
        write("mine", root=tmp_path)
    assert dsb("write", "--list", "--root", tmp_path) == 0 and message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "key"),
    [("cc", "cc12m-train-0000.tar/1.jpg"), ("imagenet", "winter21/n01440764_1.jpg")],
)
def test_the_papers_own_files_are_found_to_be_the_papers_variant(name, key):
    recipe = load_recipe(name)
    assert recipe.variant_of([key]) == recipe.paper_variant
    assert "paper_variant" not in repr(recipe)  # which names the scan of an unfinished write
