"""A shard that is repacked after it was listed gives an error, and never other images."""

import base64
import hashlib
import io
import os

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.readers import versions
from ffcv_dsbias.readers.formats import archive
from ffcv_dsbias.writer.fetch.fetcher import Fetcher

from servers import serve_bucket
from support import decoded, jpeg_of, picture, rows, tar_of, tree, zip_of

IMAGES = {f"{n}.jpg": jpeg_of(picture(n, 16, 16)).ljust(1000, b"\1") for n in range(6)}
REPACKED = dict(reversed(IMAGES.items()))  # which has the same length
CHANGED = "has changed or gone since it was listed"


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def arrow_of(files):
    table = pa.table({"image": list(files.values())})
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def base64_of(files):
    return b"".join(b"http://a.example/\t%s\n" % base64.b64encode(data) for data in files.values())


PACKERS = {
    "0.tar": tar_of,
    "0.tar.gz": lambda files: tar_of(files, "gz"),
    "0.zip": zip_of,
    "0.parquet": lambda files: saved(
        lambda file: pq.write_table(pa.table({"image": list(files.values())}), file)
    ),
    "0.arrow": arrow_of,
    "0.npy": lambda files: saved(lambda file: np.save(file, list(map(decoded, files.values())))),
    "0.tsv": base64_of,
    "table.zip": lambda files: zip_of({"0.tsv": base64_of(files)}),
}


def replace(path, data):
    before = path.stat().st_mtime_ns if path.exists() else 0
    path.write_bytes(data)
    os.utime(path, ns=(0, before + 10**9))


def refused_and_then_right(path, root, monkeypatch, repack):
    """Repack a shard just before the fetching. Returns the source that a second try writes."""
    fetch = Fetcher.fetch
    with monkeypatch.context() as patch, pytest.raises(DsbError, match=CHANGED):
        patch.setattr(Fetcher, "fetch", lambda *arguments: (repack(), fetch(*arguments)))
        write("x", path=path, root=root, workers=1)
    return write("x", path=path, root=root, workers=1)


def assert_keys_hold_their_images(folder):
    found = {row["key"].rpartition("/")[2]: row["sha256"] for row in rows(folder)}
    assert found == {name: hashlib.sha256(data).hexdigest() for name, data in IMAGES.items()}


@pytest.mark.parametrize("name", PACKERS)
def test_every_container_is_read_only_as_it_was_listed(tmp_path, monkeypatch, name):
    path = tmp_path / name
    replace(path, PACKERS[name](IMAGES))
    folder = refused_and_then_right(
        path, tmp_path / "used", monkeypatch, lambda: replace(path, PACKERS[name](REPACKED))
    )
    assert tree(folder) == tree(write("x", path=path, root=tmp_path / "new", workers=1))


def test_a_beton_file_is_read_only_as_it_was_listed(root, tmp_path, monkeypatch):
    path = tmp_path / "0.beton"
    first, second = ((root / f"beton/{name}/val.beton").read_bytes() for name in "ba")
    replace(path, first)
    folder = refused_and_then_right(
        path, tmp_path / "w", monkeypatch, lambda: replace(path, second)
    )
    assert len(rows(folder)) == 7


@pytest.mark.parametrize("place", ["http", "http without a suffix", "s3", "memory"])
def test_a_remote_shard_is_read_only_as_it_was_listed(tmp_path, server, monkeypatch, place):
    pytest.importorskip("s3fs")
    url = {
        "http": f"{server.url}/bucket/0.tar",
        "http without a suffix": f"{server.url}/bucket/0.tar?download=1",
        "s3": "s3://bucket/0.tar",
        "memory": f"memory://{tmp_path.name}/0.tar",
    }[place]

    def publish(files):
        serve_bucket(server, monkeypatch, "bucket", {"0.tar": tar_of(files)})
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/0.tar", tar_of(files))

    publish(IMAGES)
    folder = refused_and_then_right(url, tmp_path, monkeypatch, lambda: publish(REPACKED))
    assert_keys_hold_their_images(folder)


@pytest.mark.parametrize("digests", [True, False])
def test_a_commit_to_the_hub_is_noticed_when_a_kept_listing_is_used(
    tmp_path, hub, monkeypatch, digests
):
    hub.gives_digests = digests
    url = "hf://datasets/lab/set"
    hub.publish("lab/set", {"0.tar": tar_of(IMAGES)})
    write("earlier", path=url, root=tmp_path, workers=1)
    folder = refused_and_then_right(
        url, tmp_path, monkeypatch, lambda: hub.publish("lab/set", {"0.tar": tar_of(REPACKED)})
    )
    assert_keys_hold_their_images(folder)


@pytest.mark.parametrize("stage", ["list_images", "read_images"])
def test_a_shard_that_is_rewritten_while_it_is_open_is_noticed(tmp_path, monkeypatch, stage):
    path = tmp_path / "0.tar"
    replace(path, tar_of(IMAGES))
    original = getattr(archive, stage)

    def disturbed(*arguments):
        entries = original(*arguments)
        yield next(entries)
        yield next(entries)
        replace(path, tar_of(REPACKED))
        yield from entries

    monkeypatch.setattr(versions, "_BYTES_HELD", 2000)
    with monkeypatch.context() as patch, pytest.raises(DsbError, match=CHANGED):
        patch.setattr(archive, stage, disturbed)
        write("x", path=path, root=tmp_path / "w", workers=1)
    assert len(list(tmp_path.glob("w/listings/*/*"))) == (stage == "read_images")
    assert_keys_hold_their_images(write("x", path=path, root=tmp_path / "w", workers=1))
