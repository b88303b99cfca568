"""`--like` writes another's sample again, from whatever layout holds its images."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.store.digest import checksums_of
from ffcv_dsbias.store.manifest import MANIFEST, SAMPLES, Manifest

from support import dsb, jpeg_of, picture, put, rows, tar_of, tree, zip_of

IMAGES = {f"{'ab'[i % 2]}/{i // 2}.jpg": jpeg_of(picture(i, 50, 40)) for i in range(24)}
RENAMED = {f"{i:03}.jpg": data for i, data in enumerate(reversed(IMAGES.values()))}


def share(source, folder):
    """Copy what an owner would send."""
    folder.mkdir()
    for name in (MANIFEST, SAMPLES):
        shutil.copy(source / name, folder)
    return folder


def betons(folder):
    return [(folder / name).read_bytes() for name in ("train.beton", "val.beton")]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A source with unusual settings and with patients, and the part of it that is shared."""
    root = tmp_path_factory.mktemp("theirs")
    table = "file,who\n" + "".join(f"{key},p{i // 2}\n" for i, key in enumerate(IMAGES))
    (root / "t.csv").write_text(table)
    options = {"table": root / "t.csv", "file_column": "file", "patient_column": "who"}
    options |= {"n": 10, "n_val": 4, "seed": 3, "quality": 70, "short_side": 32}
    source = write("photos", path=put(root / "data", IMAGES), root=root, workers=1, **options)
    return source, share(source, root / "shared")


def parquet_of(files):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"image": list(files.values())}), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("files", "found_by"),
    [
        ({f"deeper/{key}": data for key, data in IMAGES.items()}, "key"),
        ({"all.tar.gz": tar_of(IMAGES, "gz")}, "key"),
        ({"all.zip": zip_of(RENAMED)}, "SHA-256"),
        ({"all.parquet": parquet_of(RENAMED)}, "SHA-256"),
        (dict(zip(IMAGES, reversed(IMAGES.values()), strict=True)), "SHA-256"),
    ],
    ids=["deeper", "packed", "renamed", "parquet", "names swapped"],
)
def test_any_layout_gives_the_same_files(theirs, tmp_path, files, found_by):
    source, shared = theirs
    ours = write("mine", path=put(tmp_path / "data", files), root=tmp_path, like=shared, workers=1)
    assert betons(ours) == betons(source) and rows(ours) == rows(source)
    manifest = Manifest.load(ours)
    assert manifest.settings == Manifest.load(source).settings and manifest.name == "mine"
    assert manifest.origin["like"] == {
        "name": "photos",
        "found_by": {found_by: 14},
        "stored_otherwise": 0,
    }


def test_missing_and_altered_images_are_listed_and_the_write_ends_once_they_are_back(
    theirs, tmp_path, capsys
):
    source, shared = theirs
    gone, altered = rows(source)[0]["key"], rows(source)[-1]["key"]
    data = put(tmp_path / "data", IMAGES | {altered: IMAGES[altered][:-3] + b"\0\xff\xd9"})
    (data / gone).unlink()
    words = ["write", "--like", shared, "--path", data, "--root", tmp_path, "--workers", 1]
    assert dsb(*words) == 2 and "2 of the 14 images" in capsys.readouterr().err
    missing = json.loads((tmp_path / "beton/photos.missing.json").read_text())["missing"]
    listed = [(row["split"], row["key"]) for row in missing]
    assert listed == [("train", gone), ("val", altered)]
    assert not (tmp_path / "beton/photos").exists()

    (data / altered).write_bytes(IMAGES[altered])
    (data / "new name.jpg").write_bytes(IMAGES[gone])
    assert dsb(*words) == 0 and "13 by key and 1 by SHA-256" in capsys.readouterr().out
    assert betons(tmp_path / "beton/photos") == betons(source)
    assert not (tmp_path / "beton/photos.missing.json").exists()
    assert dsb(*words) == 2 and "is already written" in capsys.readouterr().err
    with pytest.raises(DsbError, match="another sample, which differs in --like"):
        write("photos", path=data, root=tmp_path)


def rewrite_table(folder, table):
    pq.write_table(table, folder / SAMPLES)
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["checksums"][SAMPLES] = checksums_of(folder / SAMPLES)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def test_classes_come_from_the_table_or_for_the_first_release_from_the_keys(tmp_path):
    options = {"root": tmp_path, "workers": 1}
    source = write("a", path=put(tmp_path / "in", IMAGES), classes=True, **options)
    shared = share(source, tmp_path / "shared")
    options |= {"path": put(tmp_path / "flat", RENAMED), "like": shared, "overwrite": True}
    assert betons(write("b", **options)) == betons(source)

    unlabelled = pq.read_table(shared / SAMPLES).drop_columns("label")
    rewrite_table(shared, unlabelled)
    ours = write("b", **options)
    assert betons(ours) == betons(source) and rows(ours) == rows(source)

    misleading = pa.array([f"a/{number}.jpg" for number in range(len(unlabelled))])
    rewrite_table(shared, unlabelled.set_column(2, "key", misleading))
    with pytest.raises(DsbError, match="does not record its images' classes"):
        write("b", **options)


def test_a_download_is_repeated_from_the_table_alone_and_asks_for_no_other_url(tmp_path, server):
    server.files = {f"/{key}": data for key, data in IMAGES.items()}
    (tmp_path / "urls.txt").write_text("".join(f"{server.url}/{key}\n" for key in IMAGES))
    options = {"root": tmp_path, "allow_private": True, "workers": 1}
    source = write("a", path=tmp_path / "urls.txt", n=5, n_val=2, **options)
    for path, more in [(tmp_path / "urls.txt", {}), (source / SAMPLES, {"url_column": "key"})]:
        server.requests.clear()
        ours = write("b", path=path, like=source, overwrite=True, **options, **more)
        assert betons(ours) == betons(source) and len(server.requests) == 7


def test_other_stored_bytes_are_reported(theirs, tmp_path, notices):
    shared = share(theirs[0], tmp_path / "shared")
    table = pq.read_table(shared / SAMPLES)
    rewrite_table(shared, table.set_column(10, "crc", pa.array([1, *table["crc"][1:].to_pylist()])))
    ours = write("a", path=put(tmp_path / "in", IMAGES), root=tmp_path, like=shared, workers=1)
    assert "1 are stored with other bytes" in notices.text and rows(ours) == rows(theirs[0])


def test_what_like_cannot_honour_is_refused(theirs, tmp_path, capsys):
    shared = share(theirs[0], tmp_path / "shared")
    assert dsb("write", "--like", shared, "--root", tmp_path, "--seed", 0, "--quality", 90) == 2
    assert "Drop --seed and --quality" in capsys.readouterr().err
    with pytest.raises(DsbError, match=r"^like takes .* Drop n_val"):
        write("a", root=tmp_path, like=shared, n_val=0)
    pq.write_table(pq.read_table(shared / SAMPLES).slice(1), shared / SAMPLES)
    with pytest.raises(DsbError, match="is not the one that"):
        write("a", root=tmp_path, like=shared)
    with pytest.raises(DsbError, match="has no manifest"):
        write("a", root=tmp_path, like=tmp_path)
    assert {path.parts[0] for path in tree(tmp_path)} == {"shared"}
