"""A folder's images go straight to their places, and the bytes are those that copying gives."""

import errno
import itertools
import shutil
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.readers.contents import Contents
from ffcv_dsbias.store import writer
from ffcv_dsbias.store.reader import BetonFile
from ffcv_dsbias.store.source import Source
from ffcv_dsbias.writer import job, space, staging
from ffcv_dsbias.writer.assemble import assembly
from ffcv_dsbias.writer.fetch import draw, fetcher, in_place, journal

from support import fill_folder, flip_bit, keys, put_one_key, tree

OPTIONS = {"n": 40, "n_val": 6, "workers": 1}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(writer, "_SMALLEST_PAGE", 8192)
    monkeypatch.setattr(fetcher, "_FILES_AT_ONCE", 4)
    monkeypatch.setattr(journal, "SECONDS_BETWEEN_COMMITS", 0)
    monkeypatch.setattr(staging, "_WORTH_KEEPING", 0)


@pytest.fixture
def folder(tmp_path):
    """With copies and broken files, so that candidates are passed over."""
    folder = fill_folder(tmp_path / "images", 54)
    for number, path in enumerate(sorted(folder.rglob("*.jpg"))[:8]):
        shutil.copy(path, folder / f"copy{number}.jpg")
        (folder / f"broken{number}.jpg").write_bytes(path.read_bytes()[:300])
    return folder


@pytest.fixture
def check(folder, tmp_path, monkeypatch):
    """Writes, compares with a fresh write that copies all, and counts the images copied."""

    put_one_key(tmp_path, tmp_path / "copied")

    def check(**changes):
        options, put, copied = OPTIONS | changes, writer.BetonWriter.put, []
        with monkeypatch.context() as patch:
            patch.setattr(writer.BetonWriter, "put", lambda *a: copied.append(1) or put(*a))
            found = tree(write("a", path=folder, root=tmp_path, **options))
            count = len(copied) - options["n_val"]
            patch.setattr(draw, "is_loose", lambda _: False)
            assert found == tree(write("a", path=folder, root=tmp_path / "copied", **options))
        return count

    return check


def interrupt(monkeypatch, folder, owner, name, call=1, **changes):
    real, calls = getattr(owner, name), itertools.count(1)

    def failing(*arguments, **_):
        if next(calls) >= call:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, failing)
        patch.setattr(fetcher, "until_one_fails", lambda work, *_: work(0))  # at a set point
        write("a", path=folder, root=folder.parent, **OPTIONS | changes)


@pytest.mark.parametrize("changes", [{}, {"n": None}, {"workers": 3, "quality": "raw"}])
def test_no_training_image_is_copied(check, changes):
    assert check(**changes) == 0


def test_a_slow_file_holds_the_others_back_only_so_far(check, folder, tmp_path, monkeypatch):
    slow = keys(write("b", path=folder, root=tmp_path, **OPTIONS), "train")[10]
    read, let_go, passed = Contents._read_whole, in_place.InPlace.let_go, threading.Event()

    def slowly(self, file):
        assert file != slow or passed.wait(60)
        return read(self, file)

    monkeypatch.setattr(Contents, "_read_whole", slowly)
    monkeypatch.setattr(in_place.InPlace, "let_go", lambda self: (let_go(self), passed.set())[0])
    monkeypatch.setattr(in_place, "_MOST_HELD_BYTES", 1)
    assert check() >= 30


@pytest.mark.parametrize(
    ("owner", "name", "call", "all_in_place"),
    [
        (journal.Journal, "_put", 30, False),
        (assembly.Assembly, "_save_state", 1, True),
        (Path, "rename", 1, True),
        (writer.BetonWriter, "finish", 1, True),
    ],
)
def test_an_interrupted_write_keeps_what_is_in_place(
    check, folder, monkeypatch, owner, name, call, all_in_place
):
    interrupt(monkeypatch, folder, owner, name, call)
    copied = check()
    assert copied == 0 if all_in_place else 0 < copied < 30


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("changes", [{"n": 35}, {"n": 20}, {"n": 46}, {"n_val": 12}])
def test_a_changed_command_is_not_mixed_with_the_placed_images(
    check, folder, monkeypatch, renamed, changes
):
    interrupt(
        monkeypatch, folder, *((writer.BetonWriter, "finish") if renamed else (Path, "rename"))
    )
    check(**changes)


def test_an_image_that_is_no_longer_drawn_leaves_no_trace(check, folder, tmp_path, monkeypatch):
    """It was the last of its page, so the images after it are where they belong without it."""
    whole = write("b", path=folder, root=tmp_path, **OPTIONS)
    entries = Source.at(whole).open("train").entries[["offset", "size"]].tolist()
    last = next(
        index
        for index, ((start, _), (offset, size)) in enumerate(itertools.pairwise(entries))
        if writer.next_place(start, size) == offset
    )
    interrupt(monkeypatch, folder, assembly.Assembly, "_take_over")
    (folder / keys(whole, "train")[last]).write_bytes(b"spoilt")
    assert check() == 1


def test_damage_while_no_process_ran_is_found(check, folder, tmp_path, monkeypatch):
    interrupt(monkeypatch, folder, assembly.Assembly, "_take_over")
    path = max(tmp_path.glob("beton/.a.work/*/*.segment"), key=lambda path: path.stat().st_size)
    flip_bit(path, path.stat().st_size - 9)
    with pytest.raises(DsbError, match="damaged on the disk"):
        check()
    assert check() == 1


@pytest.mark.parametrize(("n", "moved"), [(40, False), (20, True)])
def test_the_room_for_a_copy_is_checked_first(folder, tmp_path, monkeypatch, n, moved):
    """There is room for the validation images, which are always copied, and for no more."""
    whole = Source.at(write("b", path=folder, root=tmp_path, **OPTIONS))
    room = SimpleNamespace(free=int(whole.open("val").entries["size"].sum()))
    interrupt(monkeypatch, folder, assembly.Assembly, "_take_over")
    with monkeypatch.context() as patch:
        patch.setattr(space, "INDEX_BYTES", 0)
        patch.setattr(shutil, "disk_usage", lambda _: room)
        patch.setattr(fetcher.Fetcher, "fetch", lambda *_, **__: pytest.fail("prepared again"))
        with pytest.raises(DsbError, match="Make room") if moved else nullcontext():
            write("a", path=folder, root=tmp_path, **OPTIONS | {"n": n})
        if moved:
            room.free = int(whole.open("train").entries["size"][:n].sum())
            write("a", path=folder, root=tmp_path, **OPTIONS | {"n": n})
    assert keys(tmp_path / "beton/a", "train") == keys(whole.folder, "train")[:n]


def test_a_folder_needs_little_more_room_than_its_source_takes(folder, tmp_path, monkeypatch):
    whole = Source.at(write("b", path=folder, root=tmp_path, **OPTIONS))
    size = sum(int(whole.open(split).entries["size"].sum()) for split in ("train", "val"))
    monkeypatch.setattr(space, "_on_disk", lambda _: 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=int(1.5 * size)))
    assert keys(write("a", path=folder, root=tmp_path, **OPTIONS)) == keys(whole.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=size))
    with pytest.raises(DsbError, match=r"beton has .* free\. Make room for .* more"):
        write("c", path=folder, root=tmp_path, **OPTIONS)


def test_the_gaps_between_pages_take_no_more_room_than_after_copying(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_SMALLEST_PAGE", 1 << 18)
    folder = fill_folder(tmp_path / "large", 12, width=220, height=210)  # 53% of a page each
    blocks = []
    for name in "ab":
        path = write(name, path=folder, root=tmp_path, quality="raw", workers=1) / "train.beton"
        blocks.append(space._on_disk(path))
        monkeypatch.setattr(draw, "is_loose", lambda _: False)
    assert blocks[0] < 1.1 * blocks[1]


@pytest.mark.parametrize("split", ["train", "val"])
def test_damage_to_an_assembled_file_is_not_vouched_for(
    check, folder, tmp_path, monkeypatch, notices, split
):
    interrupt(monkeypatch, folder, job, "save_table")
    path = tmp_path / f"beton/.a.partial/{split}.beton"
    flip_bit(path, int(BetonFile(path).entries["offset"][-1]) + 99)
    check()
    assert f"{split}.beton was damaged on the disk" in notices.text


@pytest.mark.parametrize("changes", [{"n": 35}, {"seed": 1}, {"quality": 80}])
def test_another_samples_files_go_before_their_room_is_needed(
    check, folder, tmp_path, monkeypatch, changes
):
    interrupt(monkeypatch, folder, job, "save_table")
    assert len(list(tmp_path.glob("beton/.a.partial/*.beton"))) == 2
    interrupt(monkeypatch, folder, fetcher.Fetcher, "fetch", **changes)
    assert not list(tmp_path.glob("beton/.a.partial/*.beton"))
    check(**changes)


def test_images_cut_off_for_a_smaller_sample_are_prepared_again(check, folder, monkeypatch):
    interrupt(monkeypatch, folder, assembly.Assembly, "_take_over")
    interrupt(monkeypatch, folder, assembly.Assembly, "_save_state", n=35)
    assert check() == 5


def test_nothing_is_placed_after_images_that_could_not_be_written(check, folder, monkeypatch):
    put, calls = journal.Journal._put, itertools.count(1)

    def once_full(*arguments):
        if next(calls) == 36:
            raise OSError(errno.ENOSPC, "No space left on device")
        return put(*arguments)

    def with_a_straggler(work, *_):
        """Another thread has not yet heard of the failure."""
        try:
            work(0)
        except OSError:
            work(0)
            raise

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(journal.Journal, "_put", once_full)
        patch.setattr(fetcher, "until_one_fails", with_a_straggler)
        write("a", path=folder, root=folder.parent, **OPTIONS)
    assert 0 < check() < 20


def test_an_image_of_a_validation_patient_moves_no_other(check, folder, tmp_path):
    lines = ["file,patient"]
    for number, path in enumerate(sorted(folder.glob("part*/*.jpg"))):
        name = f"{'val' if number < 6 else 'train'}/a/{path.name}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.rename(folder / name)
        lines.append(f"{path.name},{number % 50}")
    (table := tmp_path / "patients.csv").write_text("\n".join(lines))
    assert check(n=None, table=table, file_column="file", patient_column="patient") == 0
    assert Source(tmp_path, "a").manifest.skips == {"patient_in_validation": 4}
