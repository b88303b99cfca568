"""Links, pipes and disks that go away."""

import os

import pytest

from ffcv_dsbias import DsbError
from ffcv_dsbias.readers.places.local import Local

from support import keys, pictures, put, tar_of, tree, write_small

CATS = [f"{i}.jpg" for i in range(4)]


@pytest.fixture
def cats(tmp_path):
    put(tmp_path / "data/dogs", pictures(["dog0.jpg", "dog1.jpg"]))
    return put(tmp_path / "data/cats", pictures(CATS))


# Of the names of one file, the first is kept: by depth, and then by the alphabet.
@pytest.mark.parametrize(
    ("pattern", "kept"), [("", "a/4.jpg"), ("/*", "a/4.jpg"), ("/**/*.jpg", "c.jpg")]
)
def test_links_lead_neither_above_the_source_nor_to_a_file_twice(cats, tmp_path, pattern, kept):
    (cats / "up").symlink_to("..")
    (cats / "again.jpg").symlink_to("0.jpg")
    outside = put(tmp_path / "outside", pictures(["4.jpg"]))
    for name in ("a", "b"):
        (cats / name).symlink_to(outside)
    (cats / "c.jpg").symlink_to(outside / "4.jpg")
    os.mkfifo(cats / "pipe.jpg")
    (cats / "piped.jpg").symlink_to("pipe.jpg")
    folder, manifest = write_small(f"{cats}{pattern}", tmp_path / "ws")
    assert sorted(keys(folder)) == [*CATS, kept]
    assert manifest.counts["found"] == 5 and not manifest.skips


def test_links_into_a_hidden_store_are_the_images(tmp_path):
    data = put(tmp_path / "data", pictures(f".git/annex/{name}" for name in CATS))
    for name in CATS:
        (data / name).symlink_to(f".git/annex/{name}")
    assert sorted(keys(write_small(data, tmp_path)[0])) == CATS


def test_splits_may_be_made_of_links_to_one_folder(tmp_path):
    data = put(tmp_path / "data", pictures(f"all/{name}" for name in CATS))
    links = ["train/a/0.jpg", "train/b/1.jpg", "val/a/2.jpg", "val/b/3.jpg"]
    for link in links:
        (data / link).parent.mkdir(parents=True)
        (data / link).symlink_to(data / "all" / link[-5:])
    folder, _ = write_small(data, tmp_path, classes=True)
    assert sorted(keys(folder, "train")) + sorted(keys(folder, "val")) == links


def test_the_hubs_cache_gives_its_current_revision_by_the_files_names(tmp_path):
    shards = {
        "main/x-train-00.tar": "a",
        "main/x-validation-00.tar": "b",
        "old/x-train-00.tar": "c",
    }
    cache = put(tmp_path / "datasets--me--x", {"refs/main": b"main"})
    for name, blob in shards.items():
        put(cache, {f"blobs/{blob}": tar_of(pictures(f"{blob}{i}.jpg" for i in range(2)))})
        (cache / "snapshots" / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / "snapshots" / name).symlink_to(f"../../blobs/{blob}")
    folder, _ = write_small(cache, tmp_path, "imagenet")
    assert sorted(keys(folder)) == [f"snapshots/main/x-train-00.tar/a{i}.jpg" for i in range(2)]


@pytest.mark.parametrize("names", [["0.tar"], [f"gone{i}.jpg" for i in range(30)]])
def test_links_to_a_disk_that_is_not_there_stop_the_job(cats, tmp_path, names):
    for name in names:
        (cats / name).symlink_to(tmp_path / "disk" / name)
    with pytest.raises(DsbError, match=r"leads nowhere.*Mount its disk"):
        write_small(cats, tmp_path)


@pytest.mark.parametrize("linked", [False, True])
def test_a_disk_that_goes_away_stops_the_job_until_it_is_back(tmp_path, monkeypatch, linked):
    data = disk = put(tmp_path / "disk", pictures(f"{i}.jpg" for i in range(40)))
    if linked:
        (data := tmp_path / "links").mkdir()
        for path in disk.iterdir():
            (data / path.name).symlink_to(path)
    expected = tree(write_small(data, tmp_path / "unbroken")[0])
    real, calls = Local.read, iter(range(1000))

    def read(*arguments):
        if next(calls) == 30:
            disk.rename(tmp_path / "unmounted")
        return real(*arguments)

    monkeypatch.setattr(Local, "read", read)
    monkeypatch.setattr("ffcv_dsbias.writer.staging._WORTH_KEEPING", 0)
    with pytest.raises(DsbError, match=r"Cannot read .* run this again"):
        write_small(data, tmp_path)
    (tmp_path / "unmounted").rename(disk)
    assert tree(write_small(data, tmp_path)[0]) == expected
