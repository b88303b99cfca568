"""Classes from a table, and the conditions on its rows."""

import csv

import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.readers.tables.filters import parse_filters
from ffcv_dsbias.store.source import Source

from support import keys, pictures, put, real, rows, write_small

CELLS = ["PA", "ap", "Mass|Edema", "17", "18.0", "1e2", ""]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a=pa,18", ["PA", "18.0"]),
        ("a != PA,AP,", ["Mass|Edema", "17", "18.0", "1e2"]),
        ("a~mass,7", ["Mass|Edema", "17"]),
        ("a contains edema", ["Mass|Edema"]),
        ("a<18", ["17"]),
        ("a<=18", ["17", "18.0"]),
        ("a > 18", ["1e2"]),
        ("a>=18", ["18.0", "1e2"]),
    ],
)
def test_each_relation_keeps_its_cells(text, kept):
    (rule,) = parse_filters(text)
    assert rule.column == "a" and list(filter(rule.test(), CELLS)) == kept


def test_the_first_equals_sign_decides_and_a_bound_must_be_a_number():
    assert parse_filters(["age>65=yes", "age=<18"]) == (
        ("age>65", ("yes",), "="),
        ("age", ("<18",), "="),
    )
    for text in ("age>old", "age<1,5", "finding~", "age"):
        with pytest.raises(DsbError, match="as in"):
            parse_filters(text)


def classes_by_key(root, name="x"):
    source = Source(root, name)
    return {
        key: source.manifest.classes[label]
        for split in ("train", "val")
        for key, label in zip(keys(source.folder, split), source.open(split).labels(), strict=True)
    }


def test_a_real_table_gives_classes_and_patients(tmp_path):
    data = real("xray/hannover")
    present = {path.stem for path in (data / "images").iterdir()}
    listed = csv.DictReader((data / "data.csv").open())
    expected = {f"images/{r['image_id']}.png": r["sex"] for r in listed if r["image_id"] in present}
    columns = {"file_column": "image_id", "patient_column": "patient_id", "label_column": "sex"}
    folder, _ = write_small(data, tmp_path, table=data / "data.csv", short_side=16, **columns)
    written = classes_by_key(tmp_path)
    assert written.items() <= expected.items() and len(written) > 0.8 * len(expected)
    train, val = ({row["group"] for row in rows(folder, split)} for split in ("train", "val"))
    assert val and not train & val


@pytest.mark.parametrize("splits", [("train", "val"), ("train", "train")])
def test_a_table_labels_flat_splits_and_a_missing_validation_split_is_drawn(tmp_path, splits):
    labels = ["0.0", "1", "1.0", "0", "NA", "", "0", "1"]
    names = [f"{splits[i >= 6]}/{i}.jpg" for i in range(8)]
    table = "file,ill\n" + "".join(f"{i}.jpg,{label}\n" for i, label in enumerate(labels))
    data = put(tmp_path / "data", {**pictures(names), "t.csv": table.encode()})
    options = {"table": data / "t.csv", "file_column": "file", "label_column": "ill"}
    folder, manifest = write_small(data, tmp_path, **options)
    assert classes_by_key(tmp_path) == {names[i]: labels[i][0] for i in (0, 1, 2, 3, 6, 7)}
    assert manifest.origin["left_out"] == {"no_class": 2}
    assert sorted(keys(folder, "val")) == names[6:] if "val" in splits else keys(folder, "val")
    (data / "t.csv").write_text(table + "0.jpg,1\n")
    with pytest.raises(DsbError, match=r"line 10, gives 0\.jpg the class '1'"):
        write_small(data, tmp_path, **options)


def test_a_list_of_urls_has_its_classes_and_folders_never_stand_in_for_a_column(tmp_path, server):
    server.files = {f"/{name}": data for name, data in pictures("abcd").items()}
    expected = {f"{server.url}/{name}": "xy"[name > "b"] for name in "abcd"}
    table = "url,kind\n" + "".join(f"{url},{kind}\n" for url, kind in expected.items())
    data = put(tmp_path / "data", {"u.csv": table.encode()})
    write_small(data, tmp_path, label_column="kind", allow_private=True)
    assert classes_by_key(tmp_path) == expected
    put(data, pictures(["cat/0.jpg", "dog/0.jpg"]))
    with pytest.raises(DsbError, match="--label-column"):
        write_small(data, tmp_path, label_column="kind")


@pytest.fixture
def scans(tmp_path):
    """The folder and the options for six images and their table."""
    ages = ["058Y", "17", "30", "", "45", "70"]
    findings = ["Mass", "mass", "NA", "Mass", "mass", "NA"]
    table = "file,sex,age,finding,split\n" + "".join(
        f"{i}.jpg,{'FM'[i % 2]},{ages[i]},{findings[i]},{'train' if i < 4 else 'test'}\n"
        for i in range(6)
    )
    data = put(tmp_path, {**pictures(f"d/{i}.jpg" for i in range(6)), "d/t.csv": table.encode()})
    return data / "d", {"table": data / "d/t.csv", "file_column": "file"}


def test_a_table_that_keeps_nothing_is_not_taken_for_a_list_of_urls(tmp_path, scans):
    data, options = scans
    with pytest.raises(DsbError, match=r"\(left out: 6 filtered\)"):
        write_small(data, tmp_path, filter="sex!=F,M", **options)


def test_json_lines_give_classes_and_an_edited_table_is_another_request(tmp_path):
    lines = [f'{{"file_name": "{i}.jpg", "tags": ["a", {i % 2}]}}\n' for i in range(4)]
    data = put(tmp_path / "data", pictures(f"{i}.jpg" for i in range(4)))
    table = data / "metadata.jsonl"
    table.write_text("".join(lines))
    options = {"table": table, "file_column": "file_name", "label_column": "tags"}
    write_small(data, tmp_path, **options)
    assert classes_by_key(tmp_path) == {f"{i}.jpg": f"a|{i % 2}" for i in range(4)}
    table.write_text("".join(lines[1:]))
    with pytest.raises(DsbError, match="differs in --table"):
        write_small(data, tmp_path, overwrite=False, **options)


def test_one_row_does_not_give_its_class_to_namesakes_in_two_splits(tmp_path):
    images = pictures(f"{split}/{i}.jpg" for split in ("train", "val") for i in range(2))
    data = put(tmp_path / "data", {**images, "t.csv": b"file,y\n0.jpg,a\n1.jpg,b\n"})
    with pytest.raises(DsbError, match="Several files match one row"):
        write_small(data, tmp_path, table=data / "t.csv", file_column="file", label_column="y")
