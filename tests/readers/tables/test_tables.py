"""Tables as people save them give the clean file's rows, or say what is wrong."""

import bz2
import csv
import gzip
import io
import sqlite3
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.readers.items import Columns, Item, Limits
from ffcv_dsbias.readers.locate import open_source
from ffcv_dsbias.readers.tables import text
from ffcv_dsbias.readers.tables.filters import parse_filters

URLS = ["http://a.example/1.jpg", "https://b.example/w_20,h_9/é.jpg", "http://c.example/3?x=1;y"]
CAPTIONS = ['"An open quote', "two\nlines, and\ta tab", 'a shut one"']


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def urls_in(tmp_path, content, name="list.tsv", **columns):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    contents = open_source(tmp_path, "a", tmp_path / name, None, Columns(**columns), Limits())
    entries = [entry for entry, _ in contents.list(name, "table", 0)]
    left_out = Counter(entry.reason for entry in entries if not isinstance(entry, Item))
    return [entry.key for entry in entries if isinstance(entry, Item)], left_out


CC = "".join(f"{url}\t{' '.join(text.split())}\n" for url, text in zip(URLS, CAPTIONS, strict=True))
SAVED = [("Caption", "URL"), *zip(CAPTIONS, URLS, strict=True)]
LISTS = {
    "bare": "\n".join(URLS),
    "cc12m": CC,
    "cc12m with a header": f"url\tcaption\n{CC}",
    "bzip2": bz2.compress(CC.encode()),
    "gzip with a BOM": gzip.compress(delimited(SAVED).encode("utf-8-sig")),
    "wit": delimited(
        [("page_url", "text", "image_url"), *(("http://p.example", *r) for r in SAVED[1:])],
        delimiter="\t",
    ),
    "excel": "sep=;\r\nMy list;\r\n;\r\n"
    + delimited([*SAVED[:2], ("", ""), (), *SAVED[2:]], delimiter=";"),
    "unicode text": delimited(SAVED, delimiter="\t", quoting=csv.QUOTE_ALL).encode("utf-16"),
    "big-endian UTF-16": f"\ufeff{CC}".encode("utf-16-be"),
    "two files with BOMs, joined": "".join(f"\ufeff{url}\n" for url in URLS),
    "no-break spaces around the cells": "".join(f"\u00a0{url}\u00a0\n" for url in URLS),
    "old mac": CC.replace("\n", "\r"),
    "unquoted commas, URL last": "id, Image URL\n" + "".join(f"1, {url}\n" for url in URLS),
    "unquoted commas, URL first": "url,caption\n" + "".join(f"{url}, a, b\n" for url in URLS),
    "a caption in Latin-1": CC.encode().replace(b"shut", b"\xe9"),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_of_urls_however_it_was_saved(tmp_path, form):
    assert urls_in(tmp_path, LISTS[form]) == (URLS, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("chunk", [1, 5, 1000])
def test_lines_are_those_of_pythons_reader_wherever_the_chunks_end(monkeypatch, encoding, chunk):
    monkeypatch.setattr(text, "_CHUNK_BYTES", chunk)
    data = "é,\U0001f600\r\n\nold\rone\u2028line\x0c\r\nno end".encode(encoding)
    lines = text.text_lines(io.BufferedReader(io.BytesIO(data)), "list")
    assert list(lines) == list(io.TextIOWrapper(io.BytesIO(data), encoding))


@pytest.mark.parametrize(("width", "column"), [(23, 14), (25, 16)])
def test_yfccs_tsv_gives_its_photographs(tmp_path, width, column):
    def row(url, marker):
        cells = ["1", "http://in.a.title.example", *["x"] * (width - 3), marker]
        cells[column - 1 : column + 1] = "http://page.example", url
        return "\t".join(cells)

    text = "\n".join([*(row(url, "0") for url in URLS), row("http://video.example", "1")])
    assert urls_in(tmp_path, text, "yfcc100m_dataset") == (URLS, {"filtered": 1})


def test_yfccs_sqlite_file_gives_its_photographs(tmp_path):
    with sqlite3.connect(tmp_path / "it's ?.sql") as database:
        database.execute("CREATE TABLE other (x)")
        database.execute("CREATE TABLE yfcc100m_dataset (pageurl, downloadurl, marker INTEGER)")
        rows = [*((url, 0) for url in URLS), ("http://video.example", 1), (None, 0)]
        database.executemany(
            "INSERT INTO yfcc100m_dataset VALUES ('http://page.example', ?, ?)", rows
        )
    database.close()
    assert urls_in(tmp_path, None, "it's ?.sql") == (URLS, {"filtered": 1, "not_http": 1})


def test_parquet_lists_are_filtered_and_only_http_is_taken(tmp_path):
    urls = [*URLS, "ftp://x.example/1", None, "http://failed.example", "http://nsfw.example"]
    status, nsfw = ["success"] * 5 + ["failed_to_download", "success"], [0] * 6 + [1]
    columns = {"URL": urls, "status": status, "error_message": [None] * 7, "NSFW": nsfw}
    pq.write_table(pa.table(columns), tmp_path / "0.parquet")
    found = urls_in(tmp_path, None, "0.parquet", filters=parse_filters("nsfw=0"))
    assert found == (URLS, {"filtered": 2, "not_http": 2, "value_met": 1})


def test_an_unusual_column_is_named_and_a_wrong_name_is_explained(tmp_path):
    text = delimited([("page", "Picture"), *(("http://page.example", url) for url in URLS)])
    assert urls_in(tmp_path, text, url="picture")[0] == URLS
    assert urls_in(tmp_path, text) == ([], {"table_without_urls": 1})
    with pytest.raises(DsbError, match=r"no column 'pictur'.*'page', 'Picture'"):
        urls_in(tmp_path, text, url="pictur")


def test_a_row_whose_url_may_end_at_either_comma_is_not_guessed(tmp_path):
    assert urls_in(tmp_path, "url,caption\nhttp://a.example/1,2,3\n") == ([], {"ambiguous_row": 1})
