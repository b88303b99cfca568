"""The same images come out of every container."""

import base64
import gzip
import hashlib
import io
import tarfile
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.readers.containers import CONTAINERS
from ffcv_dsbias.readers.formats.load import container_module
from ffcv_dsbias.store.manifest import Manifest

from servers import serve_bucket
from support import (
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

IMAGES = {f"{i:02}.jpg": jpeg_of(picture(i, 24, 20 + i)) for i in range(12)}
FIRST, SECOND = dict(list(IMAGES.items())[:5]), dict(list(IMAGES.items())[5:])
CLUTTER = {"00.txt": b"a caption", "._00.jpg": b"a fork", "__MACOSX/01.jpg": b"", "README": b"hi"}


def parquet_of(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=3)
    return file.getvalue()


def written(tmp_path, path, name="a", **options):
    return write(
        name, path=path, root=tmp_path / "ws", **{"n_val": 2, "overwrite": True, **options}
    )


def digests(folder):
    return sorted(row["sha256"] for row in rows(folder))


def digests_of(images):
    return sorted(hashlib.sha256(data).hexdigest() for data in images.values())


BASE64 = "".join(
    f"https://x.example/{n}\t{base64.b64encode(d).decode()}\tm\n" for n, d in IMAGES.items()
)
LAYOUTS = {
    "tar": {"0.tar": tar_of({**CLUTTER, **FIRST}), "deep/1.TAR": tar_of(SECOND)},
    "compressed": {"0.tar.gz": tar_of(FIRST, "gz"), "1.tar.xz": tar_of(SECOND, "xz")},
    "misnamed": {
        "0.tar": tar_of(FIRST, "bz2"),
        "one": zip_of({n[:2]: d for n, d in SECOND.items()}),
    },
    "zip": {
        "00/000.zip": zip_of({**CLUTTER, **FIRST}),
        "1.zip": zip_of(SECOND, zipfile.ZIP_STORED),
    },
    "tar of tars": {"all.tar": tar_of({"n01.tar": tar_of(FIRST), "n02.tar": tar_of(SECOND)})},
    "tgz of both": {"all.tgz": tar_of({"w/a.tar": tar_of(FIRST), "b.zip": zip_of(SECOND)}, "gz")},
    "zip of tgz": {"all.zip": zip_of({"a.tar.gz": tar_of(FIRST, "gz"), **SECOND})},
    "loose and packed": {
        **FIRST,
        "rest.tar": tar_of(SECOND),
        "labels.csv": b"url\nhttp://a.example/",
    },
    "parquet": {
        "0.parquet": parquet_of(md5=[b"x"] * 5, payload=list(FIRST.values())),
        "1.parquet": parquet_of(image=[{"path": n, "bytes": d} for n, d in SECOND.items()]),
        ".0.parquet.crc": b"crc",
    },
    "base64": {"image_pixels/part-0.csv.gz": gzip.compress(BASE64.encode())},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_every_image_once(tmp_path, layout):
    folder = written(tmp_path, put(tmp_path / "data", LAYOUTS[layout]))
    assert digests(folder) == digests_of(IMAGES) and len(set(keys(folder))) == 12
    assert Manifest.load(folder).skips == {} and Manifest.load(folder).origin["warnings"] == []
    heights = [image.height for image in stored(folder)]
    assert heights == [row["height"] for row in rows(folder, "train")]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_kind_of_container_has_its_module(kind):
    module = container_module(kind)
    assert callable(module.list_images) and callable(module.read_images)


def test_a_key_is_the_shard_and_the_member(tmp_path):
    data = put(tmp_path / "data", LAYOUTS["tar of tars"])
    assert min(keys(written(tmp_path, data / "all.tar"))) == "all.tar/n01.tar/00.jpg"


@pytest.mark.parametrize("form", ["files", "webdataset", "parquet"])
def test_img2datasets_own_output_is_read_without_its_sidecars(tmp_path, form):
    """img2dataset 1.47 made these from nine URLs of generated images, two of which failed."""
    with tarfile.open(Path(__file__).with_name("img2dataset.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = written(tmp_path, tmp_path / form)
    expected = {path: path.read_bytes() for path in tmp_path.glob("files/*/*.jpg")}
    assert digests(folder) == digests_of(expected) and len(expected) == 7
    assert Manifest.load(folder).counts["found"] == 7


def test_what_the_datasets_package_writes_is_read(tmp_path):
    datasets = pytest.importorskip("datasets")
    columns = {
        "label": list(range(12)),
        "image": [{"bytes": d, "path": n} for n, d in IMAGES.items()],
    }
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    (tmp_path / "data").mkdir()
    dataset.select(range(5)).to_parquet(tmp_path / "data/validation-00000-of-00014.parquet")
    dataset.select(range(5, 12)).to_parquet(tmp_path / "data/train-00000-of-00294.parquet")
    assert digests(written(tmp_path, tmp_path / "data", "imagenet")) == digests_of(SECOND)
    assert digests(written(tmp_path, tmp_path / "data", "imagenet_val")) == digests_of(FIRST)


def test_real_webdataset_shards_are_read(tmp_path):
    expected = set()
    for path in real("formats/webdataset").iterdir():
        with tarfile.open(path) as archive:
            images = [m for m in archive if m.name.endswith((".jpg", ".png"))]
            expected |= {hashlib.sha256(archive.extractfile(m).read()).hexdigest() for m in images}
    assert digests(written(tmp_path, real("formats/webdataset"), short_side=32)) == sorted(expected)


@pytest.mark.parametrize("quality", ["raw", "keep"])
def test_a_beton_is_a_source(tmp_path, quality):
    first = written(tmp_path, put(tmp_path / "data", IMAGES), quality=quality)
    again = written(tmp_path, first / "train.beton", "b", quality="raw", n_val=0)
    for key, image in zip(keys(again), stored(again), strict=True):
        np.testing.assert_array_equal(image, stored(first)[int(key.removeprefix("train.beton/"))])


@pytest.fixture
def shards(tmp_path):
    members = list(IMAGES.items())
    return put(
        tmp_path / "data",
        {f"s/{i:03}.tar": tar_of(dict(members[2 * i : 2 * i + 2])) for i in range(6)},
    )


def shards_in(folder):
    return sorted({key.split(".tar")[0] for key in keys(folder)})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("s/{001..003}.tar", ["001", "002", "003"]),
        ("s/00[15].tar", ["001", "005"]),
        ("*/{000,00[04]}.tar", ["s/000", "s/004"]),
        ("**", [f"s/00{i}" for i in range(6)]),
    ],
)
def test_globs_and_braces_choose_shards(tmp_path, shards, pattern, expected):
    folder = written(tmp_path, f"{shards}/{pattern}")
    assert shards_in(folder) == expected
    assert Manifest.load(folder).counts["found"] == 2 * len(expected)


def test_a_range_with_a_gap_is_an_error(tmp_path, shards):
    with pytest.raises(DsbError, match=r"006\.tar does not exist"):
        written(tmp_path, f"{shards}/s/{{000..006}}.tar")


def test_a_subset_of_the_shards_is_seeded_and_recorded(tmp_path, shards):
    put(shards, {f"metadata/{i}.parquet": parquet_of(url=["http://a.example/"]) for i in range(9)})
    chosen = [shards_in(folder := written(tmp_path, shards, shards=2, seed=s)) for s in (0, 0, 1)]
    assert len(chosen[0]) == 2 and chosen[0] == chosen[1] != chosen[2]
    assert Manifest.load(folder).origin["shards"] == {"used": 2, "of": 6}


def test_remote_paths_give_the_local_bytes(tmp_path, server):
    files = {**LAYOUTS["parquet"], "2.zip": zip_of({"x.jpg": jpeg_of(picture(77))})}
    files |= {"sub/3.tar": tar_of({"y.jpg": jpeg_of(picture(78))}), "z.jpg": jpeg_of(picture(79))}
    expected = (written(tmp_path, put(tmp_path / "data", files)) / "train.beton").read_bytes()
    fsspec.filesystem("memory").pipe({f"/{tmp_path.name}/{n}": d for n, d in files.items()})
    paths = [f"memory://{tmp_path.name}", f"memory://{tmp_path.name}/**"]
    pytest.importorskip("aiohttp")
    server.files = {f"/d/{name}": data for name, data in files.items()}
    for path in [*paths, f"{server.url}/d/{{{{0..1}}.parquet,2.zip,sub/3.tar,z.jpg}}"]:
        assert (written(tmp_path, path) / "train.beton").read_bytes() == expected
    with pytest.raises(DsbError, match=r"Cannot read http.*9\.tar.*run this again"):
        written(tmp_path, f"{server.url}/d/9.tar")


def test_damaged_shards_are_named_and_their_whole_members_kept(tmp_path, notices):
    whole = tar_of(FIRST)
    cut = whole[: whole.index(FIRST["03.jpg"]) + 99]
    files = {
        "cut.tar": cut,
        "cut.zip": zip_of(FIRST)[:-30],
        "cut.tar.gz": tar_of(SECOND, "gz")[:30],
    }
    files |= {"footless.parquet": LAYOUTS["parquet"]["0.parquet"][:-9], "good.tar": tar_of(SECOND)}
    folder = written(tmp_path, put(tmp_path / "data", files))
    assert digests(folder) == digests_of({**SECOND, **dict(list(FIRST.items())[:3])})
    assert all(f"{name} is truncated" in notices.text for name in list(files)[:4])
    assert Manifest.load(folder).origin["left_out"] == {"damaged_shard": 4}


def test_repeated_and_dotted_member_names_are_all_images(tmp_path):
    names = ["same.jpg", "same.jpg", "k.input.jpg", "../../up.jpg", "k.jpg.json"]
    data = put(tmp_path / "data", {"0.tar": tar_of(zip(names, IMAGES.values(), strict=False))})
    assert digests(written(tmp_path, data)) == digests_of(dict(list(IMAGES.items())[:4]))


def test_bombs_are_refused_from_their_headers(tmp_path, notices):
    deep = {"x.jpg": jpeg_of(picture(50))}
    for level in range(4):
        deep = {f"{level}.zip": zip_of(deep)}
    long_name = tarfile.TarInfo("././@LongLink")
    long_name.type, long_name.size = tarfile.GNUTYPE_LONGNAME, 7 << 30
    files = {**FIRST, **deep, "big.zip": zip_of({"big.jpg": bytes(3 << 20)})}
    folder = written(
        tmp_path,
        put(tmp_path / "data", {**files, "name.tar": long_name.tobuf()}),
        max_bytes=1 << 20,
    )
    manifest = Manifest.load(folder)
    assert digests(folder) == digests_of(FIRST) and manifest.skips == {"too_large": 1}
    assert manifest.origin["left_out"] == {"damaged_shard": 1, "nested_too_deep": 1}


@pytest.mark.parametrize(
    ("roles", "used"), [(["jpg", "json", "seg.png"], ["jpg"]), (["l.jpg", "r.jpg"], None)]
)
def test_several_images_in_a_sample_are_never_taken_in_silence(tmp_path, roles, used):
    members = pictures(f"{i:03}.{role}" for i in range(4) for role in roles)
    folder = written(tmp_path, put(tmp_path / "data", {"0.tar": tar_of(members)}))
    expected = [f"0.tar/{i:03}.{role}" for i in range(4) for role in used or roles]
    assert sorted(keys(folder)) == expected
    assert "several images" in Manifest.load(folder).origin["warnings"][0]


def test_tables_of_pixels_come_before_the_lists_of_urls_beside_them(tmp_path):
    embeddings = "".join(f"https://x.example/{name}\t0.1,0.2\n" for name in IMAGES).encode()
    files = {**LAYOUTS["base64"], "embeddings/part-0.csv": embeddings}
    folder = written(tmp_path, put(tmp_path / "data", files))
    assert digests(folder) == digests_of(IMAGES)
    assert Manifest.load(folder).origin["passed_over"] == {"table": 1}


def test_a_list_of_urls_may_lie_in_an_archive(tmp_path, server):
    server.files = {f"/{name}": data for name, data in IMAGES.items()}
    listing = "url\n" + "".join(f"{server.url}/{name}\n" for name in [*IMAGES, "00.jpg"])
    data = put(tmp_path / "data", {"a.zip": zip_of({"b.tgz": tar_of({"u.tsv": listing.encode()})})})
    folder = written(tmp_path, data, allow_private=True)
    assert digests(folder) == digests_of(IMAGES)
    assert Manifest.load(folder).skips == {"listed_twice": 1}


def test_parquet_rows_without_bytes_are_explained(tmp_path):
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    cells = pa.array([{"bytes": None, "path": name} for name in IMAGES], kind)
    with pytest.raises(DsbError, match="paths and no bytes") as caught:
        written(tmp_path, put(tmp_path / "data", {"0.parquet": parquet_of(image=cells)}))
    assert "Lower --n" not in str(caught.value)


def test_containers_that_are_not_read_are_named(tmp_path):
    files = {**FIRST, "more.7z": b"7z", "a.zip": zip_of({"0.parquet": b"PAR1"})}
    origin = write_small(put(tmp_path / "data", files), tmp_path)[1].origin
    assert origin["examples"] == {"unopened": ["a.zip/0.parquet", "more.7z"]}
    assert len(origin["warnings"]) == 2


def test_a_public_bucket_is_read_without_credentials(tmp_path, server, monkeypatch):
    pytest.importorskip("s3fs")
    serve_bucket(server, monkeypatch, "bucket", {"0.tar": tar_of(IMAGES)})
    assert digests(written(tmp_path, "s3://bucket/{0..0}.tar")) == digests_of(IMAGES)
