"""A shard is listed once, and then only its drawn members are read."""

import os
import threading
import zipfile

import numpy as np
import pytest

from ffcv_dsbias import write
from ffcv_dsbias.readers.formats import archive
from ffcv_dsbias.readers.places import ranges
from ffcv_dsbias.readers.places.ranges import RangedFile

from support import flip_bit, jpeg_of, picture, put, rows, tar_of, tree, zip_of

IMAGE_BYTES = 20_000
SMALL = {"n": 4, "n_val": 1, "overwrite": True}


def written(path, root, **options):
    return write("x", path=path, root=root, workers=1, **options)


def members(first, count):
    """Images that are padded to one length, each with a caption."""
    files = {}
    for number in range(first, first + count):
        files[f"{number}.jpg"] = jpeg_of(picture(number, 24, 16)).ljust(IMAGE_BYTES, b"\1")
        files[f"{number}.txt"] = b"a caption"
    return files


@pytest.fixture
def listed(monkeypatch):
    """The shards that are opened to be listed."""
    files = []
    list_images = archive.list_images

    def spy(contents, file, cursor):
        files.append(file)
        return list_images(contents, file, cursor)

    monkeypatch.setattr(archive, "list_images", spy)
    return files


def test_another_seed_lists_nothing_and_gives_what_a_new_workspace_gives(tmp_path, listed):
    odd = {"é\udcff.jpg": jpeg_of(picture(99)), ".hidden.jpg": b"", "more.7z": b"7z"}
    shards = {"0.tar": tar_of(members(0, 6) | odd), "1.zip": zip_of(members(6, 6))}
    shards |= {
        "2.tar": tar_of({"in.tar": tar_of(members(12, 6))}),
        "3.tar": shards["0.tar"][:30_000],
    }
    data = put(tmp_path / "data", shards)
    written(data, tmp_path / "used", **SMALL)
    listed.clear()
    again = written(data, tmp_path / "used", seed=1, overwrite=True)
    assert listed == []
    assert tree(again) == tree(written(data, tmp_path / "new", seed=1))


def test_a_shard_is_listed_again_if_it_or_its_listing_has_changed(tmp_path, listed):
    data = put(tmp_path / "data", {f"{i}.tar": tar_of(members(5 * i, 5)) for i in range(2)})
    written(data, tmp_path, **SMALL)
    before = (data / "1.tar").stat()
    (data / "1.tar").write_bytes(tar_of(members(50, 5)))
    os.utime(data / "1.tar", ns=(0, before.st_mtime_ns + 1))
    assert (data / "1.tar").stat().st_size == before.st_size
    listed.clear()
    folder = written(data, tmp_path, overwrite=True)
    assert listed == ["1.tar"] and "1.tar/50.jpg" in {row["key"] for row in rows(folder)}

    expected = tree(folder)
    for number, path in enumerate(tmp_path.glob("listings/*/*")):
        flip_bit(path, 60) if number else path.write_bytes(b"")
    listed.clear()
    assert tree(written(data, tmp_path, overwrite=True)) == expected
    assert listed == ["0.tar", "1.tar"]


PACKERS = {
    "tar": tar_of,
    "zip": zip_of,
    "stored.zip": lambda files: zip_of(files, zipfile.ZIP_STORED),
    "nested.tar": lambda files: tar_of({"inner.tar": tar_of(files)}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_remote_shard_is_read_once_and_then_only_by_range(tmp_path, server, suffix):
    pytest.importorskip("aiohttp")
    noise = np.random.default_rng(0).bytes(IMAGE_BYTES)  # which no zip can compress
    one = (jpeg_of(picture(0, 24, 16)) + noise)[:IMAGE_BYTES]
    files = {f"{number}.jpg": one + b"%d" % number for number in range(600)}
    shard = PACKERS[suffix](files)
    server.files = {f"/0.{suffix}": shard}
    url = f"{server.url}/0.{suffix}"
    options = {"n": 4, "n_val": 0, "overwrite": True}
    written(url, tmp_path / "remote", **options)
    assert sum(server.bytes_sent) < 1.1 * len(shard)

    server.bytes_sent.clear()
    again = written(url, tmp_path / "remote", seed=1, **options)
    assert sum(server.bytes_sent) < 0.06 * len(shard)  # 25 members with the spares
    local = put(tmp_path / "data", {f"0.{suffix}": shard})
    assert tree(again) == tree(written(local, tmp_path / "local", seed=1, **options))


def test_a_remote_listing_is_trusted_only_as_far_as_an_etag_vouches(
    tmp_path, server, listed, notices
):
    pytest.importorskip("aiohttp")

    def keys_after_serving(first):
        server.files = {"/0.tar": tar_of(members(first, 5))}
        return {row["key"] for row in rows(written(f"{server.url}/0.tar", tmp_path, **SMALL))}

    assert keys_after_serving(10) == keys_after_serving(10) and len(listed) == 1
    assert "0.tar/20.jpg" in keys_after_serving(20)
    server.gives_etags = False
    assert "0.tar/30.jpg" in keys_after_serving(30) and "0.tar/40.jpg" in keys_after_serving(40)
    assert "neither a time nor an ETag" in notices.text


def test_a_ranged_file_reads_like_the_bytes_whatever_it_was_told_to_expect(monkeypatch):
    monkeypatch.setattr(ranges, "_LONGEST_REQUEST", 3000)
    monkeypatch.setattr(ranges, "_LONGEST_GAP", 100)
    monkeypatch.setattr(ranges, "_FIRST_BLOCK", 2000)
    rng = np.random.default_rng(0)
    content = rng.bytes(50_000)
    for reads_ahead in [False, True] * 15:
        with RangedFile(lambda a, b: content[a:b], len(content), reads_ahead) as file:
            starts = np.sort(rng.integers(0, 52_000, 12)).tolist()
            for start in starts + starts[::-1][:3]:
                file.expect((at, at + rng.integers(9000)) for at in rng.integers(0, 52_000, 2))
                size = int(rng.integers(9000))
                file.seek(start)
                assert file.read(size) == content[start : start + size]


def test_expected_spans_are_requested_together():
    together = threading.Barrier(8, timeout=60)

    def read_range(start, stop):
        together.wait()
        return bytes(stop - start)

    with RangedFile(read_range, 10**6) as file:
        file.expect((at, at + 10) for at in range(0, 800_000, 100_000))
        assert file.read(10) == bytes(10)
