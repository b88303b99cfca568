"""A table's row matches one file or is counted, and an instruction is carried out or refused."""

import csv
import unicodedata

import openpyxl
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.writer.request import AlreadyWritten

from support import as_stored, keys, pictures, put, rows, write_small

NAMES = ["Müller.jpg", "095.jpg", "7.jpg", "a.jpg"]
HEADER = ["file", "Patient ID", "finding", "age"]
ROWS = [
    ["Müller.jpg", "1", "Ödem", "44,5"],
    [95, "2", "ödem", "17,5"],
    [7, "3", "-1", "NA"],
    ["a", "NA", "-1", "50"],
    ["gone.jpg", "5", "NA", "60"],
]


@pytest.fixture
def with_table(tmp_path):
    data = put(tmp_path / "data", pictures(unicodedata.normalize("NFD", name) for name in NAMES))

    def with_table(cells=ROWS, encoding="utf-8", **options):
        table = tmp_path / "t.csv"
        if encoding == "xlsx":
            table = tmp_path / "t.xlsx"
            book = openpyxl.Workbook()
            book.active.append(["Notes"])
            sheet = book.create_sheet()
            for row in [["Our films"], [], HEADER, *cells]:
                sheet.append(row)
            book.save(table)
        else:
            with table.open("w", encoding=encoding, newline="") as file:
                csv.writer(file, delimiter=";").writerows([HEADER, *cells])
        return write_small(data, tmp_path, table=table, file_column="file", n_val=0, **options)

    return with_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "xlsx"])
def test_every_row_meets_its_file_or_is_counted(with_table, encoding):
    folder, manifest = with_table(encoding=encoding, label_column="finding")
    found = {unicodedata.normalize("NFC", r["key"]): (r["group"], r["label"]) for r in rows(folder)}
    one, two, three = (as_stored(patient, folder) for patient in "123")
    assert found == {"Müller.jpg": (one, "Ödem"), "095.jpg": (two, "Ödem"), "7.jpg": (three, "-1")}
    assert manifest.origin["left_out"] == {"no_patient": 1}
    assert manifest.origin["rows_without_file"] == 1


def test_a_table_in_an_unknown_encoding_is_refused_with_the_remedy(with_table):
    with pytest.raises(DsbError, match=r"line 2, is not in UTF-8.*CSV UTF-8"):
        with_table(encoding="cp1252")


def test_a_long_cell_is_read(with_table):
    folder, _ = with_table([["7.jpg", "1", "1;2" * 100_000, "3"]])
    assert keys(folder) == ["7.jpg"]


def test_a_row_that_matches_two_files_is_refused_each_time(with_table, tmp_path):
    put(tmp_path / "data", pictures(["other/7.jpg"]))
    for _ in range(2):  # the second goes on from the saved scan
        with pytest.raises(DsbError, match=r"as 7\.jpg and other/7\.jpg do"):
            with_table()


def test_a_decimal_comma_is_a_number(with_table):
    folder, _ = with_table(filter="age<18")
    assert keys(folder) == ["095.jpg"]


@pytest.mark.parametrize(
    ("condition", "words"),
    [("finding!=Odem", "'Odem', which no row has"), ("finding>3", "some cells are none")],
)
def test_a_filter_that_cannot_do_what_was_meant_is_refused(with_table, condition, words):
    with pytest.raises(DsbError, match=words):
        with_table(filter=condition)


def test_a_table_or_an_idle_filter_beside_urls_is_refused(tmp_path):
    (tmp_path / "urls.csv").write_text("url,consent\nhttp://127.0.0.1:9/1.jpg,withdrawn\n")
    (tmp_path / "t.csv").write_text("file\n1.jpg\n")
    with pytest.raises(DsbError, match="cannot be applied to a list of URLs"):
        write_small(tmp_path / "urls.csv", tmp_path, table=tmp_path / "t.csv", file_column="file")
    with pytest.raises(DsbError, match="no row has consent=withdrew"):
        write_small(tmp_path / "urls.csv", tmp_path, filter="consent!=withdrew")


@pytest.mark.parametrize("change", ["add", "remove", "replace"])
def test_a_source_is_already_written_only_while_its_files_are_the_same(tmp_path, change):
    data = put(tmp_path / "data", pictures(["a/1.jpg", "a/2.jpg", "3.jpg"]))
    write("x", path=data, root=tmp_path, workers=1)
    put(data, {"write.log": b"done", "notes.txt": b""})
    with pytest.raises(AlreadyWritten):
        write("x", path=data, root=tmp_path)
    if change == "remove":
        (data / "a/1.jpg").unlink()
    else:
        put(data, {"a/1.jpg" if change == "replace" else "a/4.jpg": b"other"})
    with pytest.raises(DsbError, match="have changed since"):
        write("x", path=data, root=tmp_path)
