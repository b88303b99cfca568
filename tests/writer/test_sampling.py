import shutil
from collections import Counter

import pytest
from scipy import stats

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.readers.items import Item
from ffcv_dsbias.store.manifest import Manifest
from ffcv_dsbias.writer.scan.ranking import End, Ranking, items_of, rank_of

from support import fill_folder, keys, picture, rows


@pytest.fixture
def images(tmp_path):
    return fill_folder(tmp_path / "images", 36)


def ranked(batches, seed, keep):
    ranking = Ranking(seed, {"train": End(keep), "val": End(keep)})
    for batch in batches:
        ranking.add([Item(key) for key in batch])
        ranking.ends["train"].table()
    return [[item.key for item in items_of(end.table())] for end in ranking.ends.values()]


def test_every_key_is_as_likely_to_be_drawn():
    names = [f"n{i // 10}/{i}.jpg" for i in range(50)]
    drawn = Counter()
    for seed in range(2000):
        drawn.update(sorted(names, key=lambda name: rank_of(seed, name))[:5])
    assert stats.chisquare([drawn[name] for name in names]).pvalue > 0.01


@pytest.mark.parametrize("keep", [1, 7, 400, None])
def test_a_ranking_that_keeps_only_its_ends_equals_a_full_sort(keep):
    names = [str(i) for i in range(500)]
    expected = sorted(names, key=lambda name: rank_of(3, name))
    overlapping = [names[start : start + 80] for start in range(0, 500, 50)]
    assert ranked(overlapping, 3, keep) == [expected[:keep], expected[::-1][:keep]]


def test_the_bytes_depend_on_neither_the_workers_nor_the_place(images, tmp_path):
    shutil.copy(images / "part0/000.jpg", images / "copy.jpg")
    (images / "broken.jpg").write_bytes(b"no")
    elsewhere = shutil.copytree(images, tmp_path / "else where/é")
    one = write("a", path=images, root=tmp_path / "1", workers=1, short_side=60)
    five = write("a", path=elsewhere, root=tmp_path / "5", workers=5, short_side=60)
    assert len(list(one.iterdir())) == 4
    for path in one.iterdir():
        assert path.read_bytes() == (five / path.name).read_bytes()


def test_a_larger_sample_extends_a_smaller_one_and_a_seed_changes_it(images, tmp_path):
    small, large, other = (
        write("a", path=images, root=tmp_path / f"{n}-{seed}", n=n, seed=seed)
        for n, seed in ((10, 0), (25, 0), (10, 1))
    )
    assert keys(large, "train")[:10] == keys(small, "train")
    assert keys(large, "val")[:2] == keys(small, "val")
    assert len(set(keys(large))) == 30
    assert keys(other) != keys(small)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, (30, 6)), ({"n": 20}, (20, 4)), ({"n_val": 10}, (26, 10)), ({"n": 3}, (3, 1))],
)
def test_default_split_sizes(images, tmp_path, options, expected):
    folder = write("a", path=images, root=tmp_path, **options)
    assert (len(rows(folder, "train")), len(rows(folder, "val"))) == expected


def test_bad_images_and_duplicates_are_counted_and_replaced_by_the_next(images, tmp_path):
    order = keys(write("clean", path=images, root=tmp_path, n=30, n_val=4))
    (images / order[1]).write_bytes(b"")
    (images / order[2]).write_bytes((images / order[2]).read_bytes()[:-300])
    shutil.copy(images / order[0], images / order[3])
    shutil.copy(images / order[30], images / order[4])  # of a validation image
    folder = write("a", path=images, root=tmp_path, n=10, n_val=4)
    assert keys(folder, "train") == [order[0], *order[5:14]]
    assert Manifest.load(folder).skips == {"duplicate": 2, "unreadable": 2}


def test_too_few_images_says_how_many_there_are_and_writes_nothing(images, tmp_path):
    with pytest.raises(DsbError, match="only 36 images, and 48 are needed"):
        write("a", path=images, root=tmp_path, n=40)
    (images / "part0/000.jpg").write_bytes(b"no")
    with pytest.raises(DsbError, match=r"only 35 usable images \(skipped: 1 unreadable\)"):
        write("a", path=images, root=tmp_path, n=30, n_val=6)
    assert [path.name for path in (tmp_path / "beton").iterdir() if path.is_dir()] == []


def test_what_counts_as_an_image_in_a_folder(tmp_path):
    (folder := tmp_path / "raw/a").mkdir(parents=True)
    wanted = ["UPPER.JPEG", "no extension", "odd.bin", "it's a png.jpg"]
    for seed, name in enumerate([*wanted, "._fork.jpg", "bad\udcffname.jpg"]):
        picture(seed).save(folder / name, "PNG")
    for name in ("notes.txt", "README", ".DS_Store", "Thumbs.db"):
        (folder / name).write_text("text")
    (folder / "loop").symlink_to(folder)
    (folder / "dangling.jpg").symlink_to("nowhere")
    written = write("a", root=tmp_path, n_val=0)
    assert sorted(keys(written)) == sorted([*wanted, "bad\\xffname.jpg"])
    assert Manifest.load(written).skips == {"unreadable": 1}


def test_images_are_looked_for_in_sources_yaml_and_then_in_raw(images, tmp_path, monkeypatch):
    monkeypatch.setenv("DSB_ROOT", str(tmp_path))
    with pytest.raises(DsbError, match=r"raw/no .*--path"):
        write("no")
    (tmp_path / "sources.yaml").write_bytes("\ufeffno: images\r\n".encode())
    assert len(rows(write("no"))) == 36


def test_a_workspace_inside_the_source_adds_none_of_its_own_pictures(images):
    for seed, folder in enumerate(["sheets", "demo/raw", "reports/a+b/plots", "games/a+b/plots"]):
        fill_folder(images / "dsb-data" / folder, 2, seed=8 + seed)
    assert len(rows(write("a", path=images, root=images / "dsb-data"))) == 36
    assert len(rows(write("b", path=images / "**/*.*", root=images / "dsb-data"))) == 36
    named = images / "dsb-data/sheets/*"
    assert len(rows(write("c", path=named, root=images / "dsb-data"))) == 2


def test_a_source_that_is_the_workspace_is_refused_rather_than_lose_a_folder(images):
    fill_folder(images / "games", 2, seed=8)
    for path in (images, images / "*", images / "**/*.*"):
        with pytest.raises(DsbError, match=r"both the source and the workspace.*--root"):
            write("a", path=path, root=images)
